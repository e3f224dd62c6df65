"""The slash commands. The guard answers them itself, so they cost nothing and work at the wall."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from mcp_cost import clock, manifest, origins, processes
from mcp_cost.config import edit, layers
from mcp_cost.config.keys import REMOVE
from mcp_cost.core import binding, job, wording
from mcp_cost.core.decide import breaches
from mcp_cost.core.events import Command
from mcp_cost.core.limits import LIMITS, SPAWNS, WEEK_SHARE
from mcp_cost.errors import UserError
from mcp_cost.guard import controls, grants, pinning, status
from mcp_cost.guard.turn import Turn
from mcp_cost.ledger import gauges
from mcp_cost.money import USD

DEFAULT_PAUSE_MS = clock.HOUR_MS
LONGEST_PAUSE_MS = 7 * clock.DAY_MS
# Claude Code's own commands that start another session's budget, or can unload the plugin.
_ESCAPES = ("clear", "resume", "branch", "fork", "plugin", "reload-plugins")
_PIPED = (
    "Text from a program or a pipe cannot loosen a limit, unless trust_piped_commands is true in "
    "the config. Nothing was changed."
)


def on_command(turn: Turn, command: Command) -> None:
    name, of_features = command.name, manifest.targets("slash")
    if not command.plugin and name in _ESCAPES and command.origin == origins.MODEL and turn.binds():
        turn.answer.reply = f"/{name} could lift this session's limits, so only you may run it."
        turn.log("denial", name, f"Refused /{name}: no person typed it.", "model")
    elif command.plugin == "mcp-cost" and name in _COMMANDS:
        _reply(turn, _COMMANDS[name], command.arguments)
    elif command.plugin == "mcp-cost" and name in of_features:  # These can be slow.
        turn.afterwards = partial(_reply, turn, manifest.load(of_features[name]), command.arguments)


def _reply(turn: Turn, run: Callable[[Turn, str], str], arguments: str) -> None:
    try:
        turn.answer.reply = run(turn, arguments)
    except UserError as error:
        turn.answer.reply = str(error)


def pause_length(text: str) -> int:
    span_ms = clock.parse_duration(text) if text else DEFAULT_PAUSE_MS
    if not 0 < span_ms <= LONGEST_PAUSE_MS:
        raise UserError("A pause lasts up to 7 days. To stop enforcing for good, set mode to off.")
    return span_ms


def _by_user(turn: Turn) -> bool:
    event = turn.event
    return (
        isinstance(event, Command)
        and turn.state.is_user(event)
        and not _may_be_a_stranger(turn, event)
    )


def _may_be_a_stranger(turn: Turn, command: Command) -> bool:
    """A program may pass on other people's text. Only its own command line is surely its own,
    and even that can hold a message: so it lifts no limit that came with the environment."""
    settings = turn.settings
    if command.origin != origins.PROGRAM or turn.state.can.attended:
        return False
    if settings["trust_piped_commands"]:
        return False
    given = processes.arguments(turn.state.process)
    on_command_line = any(word.startswith(f"/mcp-cost:{command.name}") for word in given)
    variables = (job.VARIABLE, *(f"MCP_COST_{key.upper()}" for key in LIMITS))
    return not on_command_line or any(map(turn.env.get, variables))


def require_user(turn: Turn, command: str) -> None:
    if not _by_user(turn):
        turn.log("denial", command, f"Refused /mcp-cost:{command}: no person typed it.", "model")
        piped = isinstance(turn.event, Command) and turn.state.is_user(turn.event)
        raise UserError(_PIPED if piped else controls.NOT_THE_USER)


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
            require_user(turn, "limit")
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
        state.step.go_on()
    key = name.removeprefix("limits.")
    text = f"{key} is now {controls.show(name, value)}, for every session."
    held_at, source = state.settings[name], state.settings.source(name)
    if held_at == value:
        return text
    if _by_user(turn) and key in LIMITS and value is not None and source != "managed":
        # What the user types outranks a project file or a variable, for as long as they are here.
        state.leeway.raise_to(key, LIMITS[key].to_units(value))
        return f"{text} New sessions here get {held_at:g}, from the {source} setting."
    return f"{text} Here the {source} setting keeps it at {controls.show(name, held_at)}."


def _extend(turn: Turn, arguments: str) -> str:
    require_user(turn, "extend")
    stop, found = turn.stop, gauges.standing_of(turn)
    if stop and "loop" not in stop.keys and not set(stop.keys) & set(LIMITS):
        return f"More dollars would not lift this stop, so nothing was changed.\n{stop.text}"
    keys = {g.key for g in breaches(found.gauges, found.estimate) if g.row.unit != SPAWNS}
    keys = (keys | set(stop.keys if stop else ())) & set(LIMITS)
    if not keys:
        of_week = arguments.endswith("%") or turn.limit("session_usd") is None
        keys = {WEEK_SHARE if of_week and turn.limit(WEEK_SHARE) is not None else "session_usd"}
    if arguments:
        meant, amount = grants.read_amount(arguments, keys)
        keys = set(meant)
    else:
        in_the_way = [g for g in found.gauges if g.key in keys and g.limit is not None]
        amount = USD * wording.sensible_usd(in_the_way, (stop and stop.estimate) or found.estimate)
    lines = grants.extend(turn, keys, amount)
    if stop and stop.managed:
        return "\n".join([*lines, "That does not lift the stop.", stop.text])
    turn.state.step.go_on()
    turn.answer.suggestion = "Carry on where you stopped." if stop else None
    if stop and not arguments:
        lines.append("To carry on, send a prompt such as: carry on.")
    return "\n".join(lines) or "No limit is in the way, so there is nothing to extend."


def _pause(turn: Turn, arguments: str) -> str:
    require_user(turn, "pause")
    state = turn.state
    state.leeway.pause(turn.now_ms, turn.now_ms + pause_length(arguments))
    state.step.go_on()
    until = clock.show_moment(state.leeway.paused_until_ms, turn.now_ms, turn.settings.zone)
    turn.log("change", "pause", f"Paused until {until}.", "user")
    text = f"Limits are paused for this session until {until}. Spend is still counted."
    bounded = [key for key in LIMITS if binding.managed_bound(state, key) is not None]
    if any(binding.is_jobs_cap(state, key) for key in bounded):
        text += " The job's cap still holds."
    if not all(binding.is_jobs_cap(state, key) for key in bounded):
        text += " Your administrator's limits still hold."
    return text


def _resume(turn: Turn, _: str) -> str:
    turn.state.leeway.resume()
    actor = "user" if _by_user(turn) else "model"
    if layers.load(turn.paths, {})["paused_until"]:
        changes = {"paused_until": REMOVE}
        controls.change(turn.db, turn.paths, changes, turn.now_ms, by_user=_by_user(turn))
    turn.settings.set("paused_until", None, "default")
    turn.log("change", "resume", "Resumed.", actor)
    mode = turn.settings["mode"]
    return "Limits are enforced." if mode == "enforce" else f"No longer paused; the mode is {mode}."


def _reload(turn: Turn, _: str) -> str:
    require_user(turn, "reload")
    state = turn.state
    loaded = layers.load(turn.paths, turn.env, state.project)
    changes = [
        controls.show_change(name, state.settings, loaded)
        for name in loaded.looser_than(state.settings)
        if loaded.source(name) != "the limit"
    ]
    state.settings = loaded
    state.step.go_on()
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
