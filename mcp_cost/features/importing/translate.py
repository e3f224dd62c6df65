"""Translate the settings of cost-guard, governor and ContextGuard into ours."""

from __future__ import annotations

import glob
import os
import tomllib
from collections.abc import Callable, Iterator

from mcp_cost.config import document
from mcp_cost.config.keys import FREE, check, check_number, number, tighter
from mcp_cost.config.known import KEYS
from mcp_cost.errors import UserError
from mcp_cost.files import read_small
from mcp_cost.hints import Any, NamedTuple
from mcp_cost.money import parse_amount
from mcp_cost.paths import Paths
from mcp_cost.text import decode

USER, PROJECT = "user", "project"
_COST_GUARD = {
    "max_usd_per_session": "limits.session_usd",
    "max_usd_per_step": "limits.step_usd",
    "rate_per_min_usd": "limits.rate_usd_per_min",
    "max_subagent_spawns_per_step": "limits.subagents_per_step",
    "warn_at_usd": "notices.session_usd",
}
_GOVERNOR = {
    "ceiling": "ceilings.session_output_tokens",
    "burnTokens": "notices.burn_output_tokens",
    "burnMinutes": "notices.burn_minutes",
    "rewarnMinutes": "notices.repeat_minutes",
}
_CONTEXT_GUARD = {
    "warning_threshold": "context.warn_percent",
    "critical_threshold": "context.handoff_percent",
}
_NO_COUNTERPART = "mcp-cost has no such setting."
MOST_KEYS = 200


class Source(NamedTuple):
    tool: str
    path: str
    scope: str  # USER or PROJECT, which is also where its values go.
    values: dict[str, Any]


class Carried(NamedTuple):
    source: Source
    old_key: str
    key: str
    value: Any


class Left(NamedTuple):
    source: Source
    old_key: str
    reason: str


class Plan(NamedTuple):
    sources: list[Source]
    carried: list[Carried]
    left: list[Left]
    notes: list[str]


def plan(paths: Paths, project: str) -> Plan:
    sources = list(_find(paths, project))
    governors = [source for source in sources if source.tool == "governor"]
    # A project's governor.json is read on top of the user's.
    inherited = next((source.values for source in governors if source.scope == USER), {})
    offered: list[Carried] = []
    left: list[Left] = []
    for source in sources:
        for old_key in source.values:
            try:
                if found := _TOOLS[source.tool](source, old_key, inherited):
                    offered.append(Carried(source, old_key, found[0], _fit(*found)))
            except UserError as error:
                left.append(Left(source, old_key, str(error)))
    carried, outranked = _settle(offered, sources)
    notes = []
    budgeted = any(entry.key == "limits.session_output_tokens" for entry in carried)
    if budgeted and not any("weighted" in source.values for source in governors):
        notes.append(
            "governor's budget is taken as output tokens. From 0.6.0 on, governor weights it by "
            "default; if yours did, set session_usd instead."
        )
    return Plan(sources, carried, left + outranked, notes)


def _find(paths: Paths, project: str) -> Iterator[Source]:
    data = os.path.join(glob.escape(paths.claude_dir), "plugins", "data")
    # The data folder is named after the plugin and the marketplace it came from.
    overrides = sorted(glob.glob(os.path.join(data, "cost-guard*", "overrides.json")))
    places = [("cost-guard", path, USER) for path in overrides]
    folders = {USER: paths.claude_dir, PROJECT: os.path.join(project, ".claude")}
    if os.path.realpath(folders[PROJECT]) == os.path.realpath(folders[USER]):
        del folders[PROJECT]  # Run from the home folder.
    for tool, name in (("governor", "governor.json"), ("ContextGuard", "contextguard.toml")):
        places += [(tool, os.path.join(folder, name), scope) for scope, folder in folders.items()]
    for tool, path, scope in places:
        if path.endswith(".toml"):
            values = _load_toml(path)
        else:
            values = loaded[0] if (loaded := document.load_json(path)) else None
        if values is not None:
            if len(values) > MOST_KEYS:
                raise UserError(f"{path} has over {MOST_KEYS} keys, so it is not {tool}'s config.")
            yield Source(tool, path, scope, values)


def _load_toml(path: str) -> dict[str, Any] | None:
    """A key inside a table is named `table.key`."""
    data = read_small(path)
    if data is None:
        return None
    try:
        loaded = tomllib.loads(decode(data))
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from None
    values = {}
    for name, value in loaded.items():
        inner = value.items() if isinstance(value, dict) else [("", value)]
        values.update({f"{name}.{leaf}".rstrip("."): item for leaf, item in inner})
    return values


def _from_cost_guard(source: Source, key: str, _: dict[str, Any]) -> tuple[str, Any]:
    if key == "enabled":
        return _mode(source.values[key])
    if key not in _COST_GUARD:
        raise UserError(_NO_COUNTERPART)
    return _COST_GUARD[key], _number(source.values[key])


def _from_governor(source: Source, key: str, inherited: dict[str, Any]) -> tuple[str, Any] | None:
    value, merged = source.values[key], {**inherited, **source.values}
    if source.scope == PROJECT and key in ("enabled", "ceiling"):
        raise UserError("only your own config may set this, not a project's.")
    if key == "enabled":
        return _mode(value)
    if key in ("weighted", "budget", "ceiling", "burnTokens") and (
        _flag(inherited.get("weighted", False)) or _flag(merged.get("weighted", False))
    ):
        raise UserError(
            "weighted tokens stand for money, not output. Use the dollar limits; "
            "`mcp-cost suggest` proposes some."
        )
    if key in _GOVERNOR:
        return _GOVERNOR[key], _number(value)
    if key == "weighted" or (key == "hardRatio" and "budget" in source.values):
        return None  # Already so, or part of the budget.
    if key not in ("budget", "softRatio", "hardRatio"):
        raise UserError(_NO_COUNTERPART)
    hard = _number(merged.get("hardRatio", 1))
    if key == "hardRatio" or not hard:
        raise UserError("hardRatio needs a budget in the same file, and must be above 0.")
    if key == "softRatio":  # Ours is a share of the point at which work stops.
        return "notices.prioritise_percent", 100 * _fraction(value) / hard
    stop = round(_number(value) * hard)
    ceiling = _number(inherited["ceiling"]) if "ceiling" in inherited else stop
    return "limits.session_output_tokens", min(stop, ceiling)


def _from_context_guard(source: Source, key: str, _: dict[str, Any]) -> tuple[str, Any]:
    value, leaf = source.values[key], key.rpartition(".")[2]
    if leaf == "context_limit":
        return "context.limit", _number(value)
    if leaf not in _CONTEXT_GUARD:
        raise UserError(_NO_COUNTERPART)
    return _CONTEXT_GUARD[leaf], 100 * _fraction(value)


_TOOLS: dict[str, Callable[[Source, str, dict[str, Any]], tuple[str, Any] | None]] = {
    "cost-guard": _from_cost_guard,
    "governor": _from_governor,
    "ContextGuard": _from_context_guard,
}


def _settle(offered: list[Carried], sources: list[Source]) -> tuple[list[Carried], list[Left]]:
    """Where files disagree, the tighter value wins; and one tool that is on keeps the guard on."""
    active = [
        source
        for source in sources
        if source.scope == USER and source.tool != "ContextGuard" and "enabled" not in source.values
    ]
    chosen: dict[tuple[str, str], Carried] = {}
    left = []
    for entry in offered:
        if entry.value == "off" and active:
            left.append(Left(entry.source, entry.old_key, f"{active[0].path} is not switched off."))
            continue
        held = chosen.setdefault((entry.source.scope, entry.key), entry)
        if held.value != entry.value:
            key = KEYS[entry.key]
            best = held.value if key.rule == FREE else tighter(key, held.value, entry.value)
            winner, loser = (held, entry) if best == held.value else (entry, held)
            chosen[entry.source.scope, entry.key] = winner
            reason = f"{winner.source.path} sets {entry.key} to {winner.value}."
            left.append(Left(loser.source, loser.old_key, reason))
    return list(chosen.values()), left


def _mode(enabled: object) -> tuple[str, str]:
    return "mode", "enforce" if _flag(enabled) else "off"


def _flag(value: object) -> bool:
    word = str(value).lower()
    if word not in ("true", "false", "1", "0"):
        raise UserError(f"{word[:40]} is neither true nor false.")
    return word in ("true", "1")


def _number(value: object) -> float:
    """These tools also take a number in quotes."""
    if isinstance(value, str):
        return parse_amount(value)
    if not isinstance(value, (int, float)):
        raise UserError("this is not a number.")
    check_number(number(null=False), value)
    return value


def _fraction(value: object) -> float:
    share = _number(value)
    if share > 1:
        raise UserError(f"{share:g} is not a fraction. Write {share:g}% as {share / 100:g}.")
    return share


def _fit(key: str, value: Any) -> Any:
    if isinstance(value, float):
        value = round(value, 8)
        value = int(value) if value.is_integer() else value
    return check(KEYS[key], value)
