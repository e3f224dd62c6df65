"""Keep the names and sizes from Claude Code's context breakdown."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from mcp_cost.core.usage import count
from mcp_cost.features.audit import queries
from mcp_cost.features.audit.queries import Item
from mcp_cost.fields import objects_of, text_of
from mcp_cost.guard.check import Check

MOST_ITEMS = 5000  # Of each kind.


def record(check: Check, found: Mapping[str, Any]) -> None:
    if not isinstance(found.get("mcpTools"), list):
        return  # Not a shape we know. The audit says "not measured", where this would say zero.
    items = [
        _item("tool" if tool.get("isLoaded") else "deferred", tool, "name", "serverName")
        for tool in _listed(found, "mcpTools")
    ]
    items += [_item("memory", file, "path", "type") for file in _listed(found, "memoryFiles")]
    for kind, entries, name in (
        ("skill", _listed(found.get("skills"), "skillFrontmatter"), "name"),
        ("agent", _listed(found, "agents"), "agentType"),
    ):
        for entry in entries:
            if entry.get("source") == "plugin":
                item = _item(kind, entry, name, "pluginName")
                items.append(item._replace(owner=item.owner or item.name.partition(":")[0]))
    queries.record(check.db, check.state.project, items, check.now_ms)


def _listed(holder: object, field: str) -> list[dict[str, Any]]:
    return objects_of(holder, field)[:MOST_ITEMS]


def _item(kind: str, entry: dict[str, Any], name: str, owner: str) -> Item:
    tokens = count(entry.get("tokens"))
    return Item(kind, text_of(entry, owner, 200), text_of(entry, name, 1000), tokens)
