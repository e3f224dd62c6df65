"""Join what is always in the context with what it cost and how often it was used."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from mcp_cost import clock
from mcp_cost.features.audit import costs, installed, recorded
from mcp_cost.features.audit.costs import Carrying
from mcp_cost.features.audit.findings import Audit, Cut, McpTokens, Plugin, Server, Weighed
from mcp_cost.features.audit.installed import Contents, Listed
from mcp_cost.features.audit.recorded import Item
from mcp_cost.ledger.db import Db
from mcp_cost.money import dollars
from mcp_cost.providers.prices import Prices
from mcp_cost.text import printable

PERIOD_MS = 30 * clock.DAY_MS
HEAVY_TOKENS = 500
CHARS_PER_TOKEN = 4
OWN_NAME = "mcp-cost"
SESSION_SCOPE = "session"  # Loaded without being installed, as by --plugin-dir.
_TOOLS = ("tool", "deferred")
W = TypeVar("W", bound=Weighed)


def audit(db: Db, prices: Prices, env: Mapping[str, str], project: str, now_ms: int) -> Audit:
    found = installed.plugins(env, project)
    scales = _Scales(db, prices, project, now_ms - PERIOD_MS)
    found += scales.not_installed([listed for listed, _ in found])
    plugins = _heaviest_first(scales.plugin(*pair) for pair in found)
    servers, files = _heaviest_first(scales.servers()), _heaviest_first(scales.memory_files())
    has_history = scales.carrying.cost(0)[0] > 0
    cuts = _cuts([*plugins, *servers]) if has_history else []
    if not has_history:
        summary = "There are no requests from the last 30 days, so used cannot be told from unused."
    elif cuts:
        tokens = sum(cut.always_on_tokens for cut in cuts)
        summary = f"Disabling what is heavy and unused would take {tokens:,} tokens off a request."
    else:
        summary = f"Nothing is worth cutting: nothing of {HEAVY_TOKENS} tokens or more went unused."
    reading = scales.reading
    return Audit(
        summary=summary,
        cuts=cuts,
        plugins=plugins,
        mcp_servers=servers if reading else None,
        memory_files=files if reading else None,
        measured_at=clock.iso(reading[1]) if reading else None,
        subagents=costs.reprice(db, prices, now_ms - PERIOD_MS),
        notes=_notes(plugins, reading, project),
    )


class _Scales:
    def __init__(self, db: Db, prices: Prices, project: str, since_ms: int) -> None:
        self.carrying = Carrying(db, prices, since_ms)
        self.uses = recorded.uses_since(db, since_ms)
        self.reading = recorded.last_reading(db, project)
        self.items = recorded.everything(db)
        self.current = [item for item in self.items if (item.project, item.last_ms) == self.reading]

    def plugin(self, listed: Listed, contents: Contents | str) -> Plugin:
        plugin = Plugin(
            name=printable(listed.name, 80),
            id=printable(listed.id),
            enabled=listed.enabled,
            scope=printable(listed.scope, 20),
            always_on_tokens=None,
            uses_30d=self._used(f"{listed.name}:"),
        )
        if isinstance(contents, str):
            return plugin.model_copy(update={"error": contents})
        owners = {name: _server_of(listed, name) for name in contents.servers}
        tools = {name: self._last_tools(owner) for name, owner in owners.items()}
        plugin.uses_30d += sum(self._used(f"mcp__{owner}__") for owner in owners.values())
        plugin.unmeasured_servers = _names(name for name in tools if not tools[name])
        plugin.hooks = _names(contents.hooks)
        plugin.language_servers = _names(contents.language_servers)
        plugin.skill_tokens, plugin.agent_tokens = contents.skill_tokens, contents.agent_tokens
        mcp = _sizes([tool for group in tools.values() for tool in group])
        plugin.mcp = mcp if mcp.tools or not tools else None
        tokens = plugin.always_on_tokens = sum(contents[:2]) + mcp.loaded_tokens + mcp.name_tokens
        # Nothing records when a plugin was disabled, or which sessions were given a folder.
        if listed.enabled and listed.scope != SESSION_SCOPE:
            since_ms = clock.parse_iso(listed.installed_at) or 0
            projects = [listed.project] if listed.project else None
            plugin.requests_30d, cost = self.carrying.cost(tokens, since_ms, projects)
            plugin.usd_30d = dollars(cost)
        return plugin

    def not_installed(self, known: list[Listed]) -> list[tuple[Listed, Contents | str]]:
        """The plugins that the measured session had, and `claude plugin list` does not."""
        parts = [item for item in self.current if item.kind in ("skill", "agent")]
        names = {item.owner for item in parts} - {listed.name for listed in known}
        servers = {item.owner for item in self.current if item.kind in _TOOLS}
        servers = {s for s in servers if not s.startswith(tuple(_server_of(p) for p in known))}
        named = tuple(_wire_name(f"plugin_{name}_") for name in names)
        unnamed = (s for s in servers if s.startswith("plugin_") and not s.startswith(named))
        found: list[tuple[Listed, Contents | str]] = []
        for name in sorted(names | {server.split("_")[1] for server in unnamed}):
            listed = Listed.model_construct(id=name, enabled=True, scope=SESSION_SCOPE)
            skills, agents = (
                sum(item.tokens for item in parts if (item.owner, item.kind) == (name, kind))
                for kind in ("skill", "agent")
            )
            prefix = _server_of(listed)
            own = [server.removeprefix(prefix) for server in servers if server.startswith(prefix)]
            found.append((listed, Contents(skills, agents, [], own, [])))
        return found

    def servers(self) -> Iterable[Server]:
        for owner in {item.owner for item in self.current if item.kind in _TOOLS}:
            if not owner.startswith("plugin_"):
                mcp = _sizes(self._last_tools(owner))
                sightings = [i for i in self.items if i.kind in _TOOLS and i.owner == owner]
                yield Server(
                    **self._weigh(owner, mcp.loaded_tokens + mcp.name_tokens, sightings),
                    mcp=mcp,
                    uses_30d=self._used(f"mcp__{_wire_name(owner)}__"),
                )

    def memory_files(self) -> Iterable[Weighed]:
        for file in self.current:
            if file.kind == "memory":
                sightings = [item for item in self.items if item[:3] == file[:3]]
                yield Weighed(**self._weigh(file.name, file.tokens, sightings))

    def _weigh(self, name: str, tokens: int, sightings: list[Item]) -> dict[str, Any]:
        """Over the projects in which it has been seen, as nothing says when it was added."""
        requests, cost = self.carrying.cost(tokens, 0, {item.project for item in sightings})
        figures = {"always_on_tokens": tokens, "requests_30d": requests, "usd_30d": dollars(cost)}
        return {"name": printable(name), **figures}

    def _last_tools(self, server: str) -> list[Item]:
        """A server's tools in the current reading, else in the last one that had it."""
        for items in (self.current, self.items):
            if tools := [i for i in items if i.kind in _TOOLS and i.owner == server]:
                last = max((tool.last_ms, tool.project) for tool in tools)
                return [tool for tool in tools if (tool.last_ms, tool.project) == last]
        return []

    def _used(self, prefix: str) -> int:
        return sum(count for name, count in self.uses.items() if name.startswith(prefix))


def _sizes(tools: list[Item]) -> McpTokens:
    deferred = [tool for tool in tools if tool.kind == "deferred"]
    return McpTokens(
        tools=len(tools),
        loaded_tokens=sum(tool.tokens for tool in tools if tool.kind == "tool"),
        deferred_tokens=sum(tool.tokens for tool in deferred),
        name_tokens=sum(len(tool.name) // CHARS_PER_TOKEN + 1 for tool in deferred),
    )


def _server_of(plugin: Listed, server: str = "") -> str:
    return _wire_name(f"plugin_{plugin.namespace or plugin.name}_{server}")


def _wire_name(name: str) -> str:
    """As Claude Code spells it inside a tool's name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def _names(names: Iterable[str]) -> list[str]:
    return [printable(name, 40) for name in names][:40]


def _heaviest_first(entries: Iterable[W]) -> list[W]:
    return sorted(entries, key=lambda entry: (-(entry.always_on_tokens or 0), entry.name))


def _cuts(entries: list[Plugin | Server]) -> list[Cut]:
    cuts = []
    for entry in entries:
        tokens = entry.always_on_tokens or 0
        if entry.uses_30d or tokens < HEAVY_TOKENS or entry.usd_30d is None:
            continue
        reason = f"Carried by {entry.requests_30d:,} requests in the last 30 days, and never used."
        if isinstance(entry, Server):
            reason = "Never used in the last 30 days. The cost assumes it was there throughout."
            # A connector's real name has spaces and dots, which the breakdown has replaced.
            connector = entry.name.startswith("claude_ai_")
            command = "/mcp" if connector else f"/mcp disable {entry.name}"
        elif entry.name == OWN_NAME or entry.scope not in ("user", "project", "local"):
            continue  # The limits work without being called, and a managed plugin cannot be cut.
        else:
            command = f"claude plugin disable {shlex.quote(entry.id)}"
            if entry.hooks or entry.language_servers:
                reason += " Its hooks or language servers may still be working for you."
        figures: dict[str, Any] = {"always_on_tokens": tokens, "usd_30d": entry.usd_30d}
        cuts.append(Cut(name=entry.name, reason=reason, command=command, **figures))
    return sorted(cuts, key=lambda cut: (-cut.usd_30d, -cut.always_on_tokens))


def _notes(plugins: list[Plugin], reading: tuple[str, int] | None, project: str) -> list[str]:
    notes = [f"{plugin.id} was not measured. {plugin.error}" for plugin in plugins if plugin.error]
    if not reading:
        notes.append(
            "MCP servers and memory files have not been measured. They are at the end of a new "
            "session's first turn, unless Claude Code is too old for that."
        )
    else:
        if reading[0] != project:
            notes.append(f"MCP servers and memory files are those of {printable(reading[0])}.")
        if partly := [plugin.name for plugin in plugins if plugin.unmeasured_servers]:
            notes.append(
                f"No measured session had tools from a server of {', '.join(partly[:10])}, "
                "so those are left out of the tokens."
            )
    return notes
