"""The slash commands. The guard answers them itself, so they cost nothing and work at the wall."""

from __future__ import annotations

from collections.abc import Callable

from mcp_cost import clock, manifest
from mcp_cost.config import edit, layers
from mcp_cost.config.keys import REMOVE
from mcp_cost.core import decide
from mcp_cost.core.limits import LIMITS, PERIODS, show_units, to_units
from mcp_cost.errors import UserError
from mcp_cost.guard import controls, grants, pinning, requests, status
from mcp_cost.guard.turn import Turn
from mcp_cost.ledger import gauges
from mcp_cost.money import microcents, parse_amount

DEFAULT_PAUSE_MS = clock.HOUR_MS
LONGEST_PAUSE_MS = 7 * clock.DAY_MS
# Claude Code's own commands that start another session's budget, or can unload the plugin.
_ESCAPES = ("clear", "resume", "branch", "fork", "plugin", "reload-plugins")
_MODEL_ORIGINS = ("scheduled-trigger", "task-notification", "peer", "peer-send-message")


def on_command(turn: Turn) -> None:
    plugin, _, name = turn.text("command_name").partition(":")
    if plugin == "btw":
        requests.on_side_call(turn)
    elif plugin in _ESCAPES and turn.text("origin") in _MODEL_ORIGINS and turn.stance == "enforce":
        turn.answer.reply = f"/{plugin} could lift this session's limits, so only you may run it."
        turn.log("denial", plugin, f"Refused /{plugin}: no person typed it.", "model")
    elif plugin == "mcp-cost" and name in (*_COMMANDS, *manifest.targets("slash")):
        command = _COMMANDS.get(name) or manifest.load(manifest.targets("slash")[name])
        try:
            turn.answer.reply = command(turn, turn.text("command_args").strip())
        except UserError as error:
            turn.answer.reply = str(error)


def pause_length(text: str) -> int:
    span_ms = clock.parse_duration(text) if text else DEFAULT_PAUSE_MS
    if not 0 < span_ms <= LONGEST_PAUSE_MS:
        raise UserError("A pause lasts up to 7 days. To stop enforcing for good, set mode to off.")
    return span_ms


def _by_user(turn: Turn) -> bool:
    """A command hook gets no origin, but only a typed command reaches it as an expansion."""
    origin = turn.text("origin")
    return not turn.state.nested and (not origin or origin in requests.HUMAN_ORIGINS)


def _require_user(turn: Turn, command: str) -> None:
    if not _by_user(turn):
        turn.log("denial", command, f"Refused /mcp-cost:{command}: no person typed it.", "model")
        raise UserError(controls.NOT_THE_USER)


def _limit(turn: Turn, arguments: str) -> str:
    words = arguments.replace("=", " ").split(None, 1)
    if len(words) != 2:
        raise UserError(
            f"Usage: /mcp-cost:limit KEY VALUE, with a number or off. Keys: {', '.join(LIMITS)}."
        )
    name, value = edit.parse_setting(*words)
    state = turn.state
    if not _by_user(turn):
        held = state.settings.copy()
        held.tighten(name, value, "")
        if held[name] != value:
            _require_user(turn, "limit")
    before = layers.load(turn.paths, turn.env, state.project)
    controls.change(
        turn.db,
        turn.paths,
        {name: value},
        turn.now_ms,
        by_user=_by_user(turn),
        session=state.session,
    )
    # Only what this command changed: whatever else was written to the file stays unpinned.
    loaded = layers.load(turn.paths, turn.env, state.project)
    changed = {name, *(n for n in (*loaded.values, *before.values) if loaded[n] != before[n])}
    for each in changed if _by_user(turn) else ():
        state.settings.set(each, loaded[each], loaded.source(each))
    state.settings.tighten_by(loaded)
    pinning.forget_raises(turn, name.removeprefix("limits."))
    if _by_user(turn):
        state.stopped = None
    key = name.removeprefix("limits.")
    text = f"{key} is now {controls.show(name, value)}, for every session."
    held_at, source = state.settings[name], state.settings.source(name)
    if held_at == value:
        return text
    if _by_user(turn) and key in LIMITS and value is not None and source != "managed":
        # What the user types outranks a project file or a variable, for as long as they are here.
        state.raised[key] = [to_units(key, value), clock.FOREVER_MS]
        return f"{text} New sessions here get {held_at:g}, from the {source} setting."
    return f"{text} Here the {source} setting keeps it at {controls.show(name, held_at)}."


def _extend(turn: Turn, arguments: str) -> str:
    _require_user(turn, "extend")
    if not arguments:
        raise UserError("Usage: /mcp-cost:extend USD, for example /mcp-cost:extend 5.")
    state, amount = turn.state, microcents(parse_amount(arguments))
    measured = gauges.measure(turn)
    keys = {gauge.key for gauge in decide.breaches(measured, gauges.next_request(turn))}
    keys = (keys | set(state.stop.keys if state.stop else ())) & set(LIMITS) or {"session_usd"}
    lines = []
    for gauge in measured:
        if gauge.key in keys and gauge.limit is not None and gauge.key != "subagents_per_step":
            raised = max(gauge.limit, gauge.used) + grants.in_units(turn, gauge.key, amount)
            until_ms = gauge.resets_ms if gauge.key in PERIODS else None
            state.raised[gauge.key] = [raised, until_ms or clock.FOREVER_MS]
            limit, managed = gauges.limit_of(state, gauge.key, turn.now_ms)
            lines.append(
                f"{gauge.key} is {show_units(gauge.key, limit or 0)} for this session"
                + (", the most your administrator allows." if managed else ".")
            )
            turn.log("grant", gauge.key, lines[-1], "user")
    state.stopped = None
    return "\n".join(lines) or "No limit is in the way, so there is nothing to extend."


def _pause(turn: Turn, arguments: str) -> str:
    _require_user(turn, "pause")
    state = turn.state
    state.paused_until_ms, state.stopped = turn.now_ms + pause_length(arguments), None
    state.paused_ms = turn.now_ms
    until = clock.show_moment(state.paused_until_ms, turn.now_ms, turn.settings.zone)
    turn.log("change", "pause", f"Paused until {until}.", "user")
    text = f"Limits are paused for this session until {until}. Spend is still counted."
    if any(gauges.managed_bound(state, key) is not None for key in LIMITS):
        text += " Your administrator's limits still hold."
    return text


def _resume(turn: Turn, _: str) -> str:
    turn.state.paused_until_ms = 0
    actor = "user" if _by_user(turn) else "model"
    if layers.load(turn.paths, {})["paused_until"]:
        changes = {"paused_until": REMOVE}
        controls.change(turn.db, turn.paths, changes, turn.now_ms, by_user=_by_user(turn))
    turn.settings.set("paused_until", None, "default")
    turn.log("change", "resume", "Resumed.", actor)
    mode = turn.settings["mode"]
    return "Limits are enforced." if mode == "enforce" else f"No longer paused; the mode is {mode}."


def _reload(turn: Turn, _: str) -> str:
    _require_user(turn, "reload")
    state = turn.state
    loaded = layers.load(turn.paths, turn.env, state.project)
    changes = [
        controls.show_change(name, state.settings, loaded)
        for name in loaded.looser_than(state.settings)
        if loaded.source(name) != "the limit"
    ]
    state.settings, state.stopped = loaded, None
    controls.acknowledge(turn.db, layers.load(turn.paths, {}))
    text = f"Reloaded. {'; '.join(changes)}." if changes else "Reloaded. Nothing is looser."
    turn.log("change", "reload", text, "user")
    return "\n".join([text, *loaded.problems])


_COMMANDS: dict[str, Callable[[Turn, str], str]] = {
    "status": lambda turn, _: status.render(turn),
    "limit": _limit,
    "extend": _extend,
    "pause": _pause,
    "resume": _resume,
    "reload": _reload,
}
