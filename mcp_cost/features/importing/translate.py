"""Translate the settings of cost-guard, governor and ContextGuard into ours."""

from __future__ import annotations

import glob
import os
import tomllib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from mcp_cost.config import document
from mcp_cost.config.keys import FREE, check, check_number, number, tighter
from mcp_cost.config.known import KEYS
from mcp_cost.config.settings import Settings
from mcp_cost.errors import UserError
from mcp_cost.files import read_small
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
    "burnTokens": "notices.burn_output_tokens",
    "burnMinutes": "notices.burn_minutes",
    "rewarnMinutes": "notices.repeat_minutes",
}
# What governor assumed for these while it counted output tokens.
_GOVERNOR_DEFAULTS = {"budget": 200_000, "ceiling": 350_000, "hardRatio": 1}
_OUTPUT_LIMIT, _OUTPUT_CEILING = "limits.session_output_tokens", "ceilings.session_output_tokens"
_CONTEXT_GUARD = {
    "warning_threshold": "context.warn_percent",
    "critical_threshold": "context.handoff_percent",
}
_NO_COUNTERPART = "mcp-cost has no such setting."
MOST_KEYS = 200

Setting = tuple[str, Any]  # One of our keys, and its value.


class OtherTool(NamedTuple):
    tool: str
    path: str
    scope: str  # USER or PROJECT, which is also where its values go.
    values: dict[str, Any]


class Carried(NamedTuple):
    source: OtherTool
    old_key: str
    key: str
    value: Any


class Left(NamedTuple):
    source: OtherTool
    old_key: str
    reason: str


class Plan(NamedTuple):
    sources: list[OtherTool]
    carried: list[Carried]
    left: list[Left]
    notes: list[str]


def plan(paths: Paths, project: str, in_force: Mapping[str, Settings]) -> Plan:
    """`in_force` is what applies today in each scope. Nothing looser than that is carried."""
    sources = list(_find(paths, project))
    governors = [source for source in sources if source.tool == "governor"]
    # A project's governor.json is read on top of the user's.
    inherited = next((source.values for source in governors if source.scope == USER), {})
    offered: list[Carried] = []
    left: list[Left] = []
    for source in sources:
        for old_key in source.values:
            try:
                for key, value in _TOOLS[source.tool](source, old_key, inherited):
                    entry = Carried(source, old_key, key, _fit(key, value))
                    _refuse_if_looser(entry, in_force[source.scope])
                    if key == _OUTPUT_CEILING:  # The model could raise a project's limit to it.
                        _refuse_if_looser(entry, in_force[PROJECT])
                    offered.append(entry)
            except UserError as error:
                left.append(Left(source, old_key, str(error)))
    carried, outranked = _settle(offered)
    notes = []
    budgeted = any(entry.key == _OUTPUT_LIMIT for entry in carried)
    if budgeted and not any("weighted" in source.values for source in governors):
        notes.append(
            "governor's budget is taken as output tokens. From 0.6.0 on, governor weights it by "
            "default; if yours did, set session_usd instead."
        )
    if governors and not budgeted:
        notes.append("No budget comes from governor, so only the dollar limits will apply.")
    return Plan(sources, carried, left + outranked, notes)


def _find(paths: Paths, project: str) -> Iterator[OtherTool]:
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
            yield OtherTool(tool, path, scope, values)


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


def _from_cost_guard(source: OtherTool, key: str, _: dict[str, Any]) -> Iterator[Setting]:
    if key == "enabled":
        yield _mode(source.values[key])
    elif key in _COST_GUARD:
        yield _COST_GUARD[key], _number(source.values[key])
    else:
        raise UserError(_NO_COUNTERPART)


def _from_governor(source: OtherTool, key: str, inherited: dict[str, Any]) -> Iterator[Setting]:
    value = source.values[key]
    if source.scope == PROJECT and key in ("enabled", "ceiling"):
        raise UserError("only your own config may set this, not a project's.")
    if key in ("weighted", "burnTokens", *_GOVERNOR_DEFAULTS) and any(
        _flag(values.get("weighted", False)) for values in (inherited, source.values)
    ):
        raise UserError(
            "weighted tokens stand for money, not output. Use the dollar limits; "
            "`mcp-cost suggest` proposes some."
        )
    if key == "enabled":
        yield _mode(value)
    elif key in _GOVERNOR:
        yield _GOVERNOR[key], _number(value)
    elif key == "softRatio":  # Ours is a share of the point at which work stops.
        yield "notices.prioritise_percent", 100 * _fraction(value) / _hard_ratio(source, inherited)
    elif key in _GOVERNOR_DEFAULTS:
        _number(value)
        limit, ceiling = _governor_stops(source, inherited)
        # The three make one limit, which is listed under the first that the file states.
        if key == next(name for name in _GOVERNOR_DEFAULTS if name in source.values):
            yield _OUTPUT_LIMIT, limit
        if key == "ceiling":
            yield _OUTPUT_CEILING, ceiling
    elif key != "weighted":
        raise UserError(_NO_COUNTERPART)


def _governor_stops(source: OtherTool, inherited: dict[str, Any]) -> tuple[int, int]:
    """Where work stopped, and how far the model could move that. Versions differ: the lowest."""
    users = {**_GOVERNOR_DEFAULTS, **inherited}
    ratio = _hard_ratio(source, inherited)
    ceiling = _number(users["ceiling"]) * min(ratio, 1)
    budget = _number(source.values.get("budget", users["budget"]))
    return round(min(budget * ratio, ceiling)), round(ceiling)


def _hard_ratio(source: OtherTool, inherited: dict[str, Any]) -> float:
    """A project's file can lower the user's, and not raise it."""
    users = _number({**_GOVERNOR_DEFAULTS, **inherited}["hardRatio"])
    ratio = min(users, _number(source.values.get("hardRatio", users)))
    if not ratio:
        raise UserError("hardRatio must be above 0.")
    return ratio


def _from_context_guard(source: OtherTool, key: str, _: dict[str, Any]) -> Iterator[Setting]:
    value, leaf = source.values[key], key.rpartition(".")[2]
    if leaf == "context_limit":
        yield "context.limit", _number(value)
    elif leaf in _CONTEXT_GUARD:
        yield _CONTEXT_GUARD[leaf], 100 * _fraction(value)
    else:
        raise UserError(_NO_COUNTERPART)


_TOOLS: dict[str, Callable[[OtherTool, str, dict[str, Any]], Iterator[Setting]]] = {
    "cost-guard": _from_cost_guard,
    "governor": _from_governor,
    "ContextGuard": _from_context_guard,
}


def _refuse_if_looser(entry: Carried, in_force: Settings) -> None:
    held = in_force[entry.key]
    if tighter(KEYS[entry.key], held, entry.value) != entry.value:
        how = f"`mcp-cost limit {entry.key.removeprefix('limits.')} {entry.value}` would."
        raise UserError(
            f"{entry.key} is {held} now, and an import never loosens."
            + (f" {how}" if entry.source.scope == USER else "")
        )


def _settle(offered: list[Carried]) -> tuple[list[Carried], list[Left]]:
    """Where files disagree, the tighter value wins."""
    chosen: dict[tuple[str, str], Carried] = {}
    left = []
    for entry in offered:
        held = chosen.setdefault((entry.source.scope, entry.key), entry)
        if held.value != entry.value:
            key = KEYS[entry.key]
            best = held.value if key.rule == FREE else tighter(key, held.value, entry.value)
            winner, loser = (held, entry) if best == held.value else (entry, held)
            chosen[entry.source.scope, entry.key] = winner
            reason = f"{winner.source.path} sets {entry.key} to {winner.value}."
            left.append(Left(loser.source, loser.old_key, reason))
    return list(chosen.values()), left


def _mode(enabled: object) -> Setting:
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
