"""What sessions carry in their context, from Claude Code's breakdown, and how often it is used."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from mcp_cost.clock import DAY_MS
from mcp_cost.core.usage import count
from mcp_cost.fields import objects_of, text_of
from mcp_cost.guard.check import Check
from mcp_cost.ledger.db import Db

KEPT_MS = 90 * DAY_MS


class Item(NamedTuple):
    """One row of `context_items`; the schema explains the columns."""

    kind: str
    owner: str
    name: str
    tokens: int
    project: str = ""
    last_ms: int = 0


def _store(db: Db, project: str, items: Iterable[Item], now_ms: int) -> None:
    db.execute("INSERT OR REPLACE INTO context_readings VALUES (?, ?)", (project, now_ms))
    db.executemany(
        "INSERT OR REPLACE INTO context_items VALUES (?, ?, ?, ?, ?, ?)",
        [(project, *item[:4], now_ms) for item in items],
    )
    db.execute("DELETE FROM context_readings WHERE at_ms < ?", (now_ms - KEPT_MS,))
    db.execute("DELETE FROM context_items WHERE last_ms < ?", (now_ms - KEPT_MS,))


def last_reading(db: Db, project: str) -> tuple[str, int] | None:
    """Project and time of this project's reading, else of the latest anywhere."""
    row = db.execute(
        "SELECT project, at_ms FROM context_readings ORDER BY project = ? DESC, at_ms DESC LIMIT 1",
        (project,),
    ).fetchone()
    return (row[0], row[1]) if row else None


def everything(db: Db) -> list[Item]:
    rows = db.execute("SELECT kind, owner, name, tokens, project, last_ms FROM context_items")
    return [Item(*row) for row in rows]


def uses_since(db: Db, since_ms: int) -> dict[str, int]:
    """By the name of the tool, skill, command or agent."""
    rows = db.execute("SELECT name, count(*) FROM uses WHERE at_ms >= ? GROUP BY 1", (since_ms,))
    return dict(rows.fetchall())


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
    _store(check.db, check.state.project, items, check.now_ms)


def _listed(holder: object, field: str) -> list[dict[str, Any]]:
    return objects_of(holder, field)[:MOST_ITEMS]


def _item(kind: str, entry: dict[str, Any], name: str, owner: str) -> Item:
    tokens = count(entry.get("tokens"))
    return Item(kind, text_of(entry, owner, 200), text_of(entry, name, 1000), tokens)
