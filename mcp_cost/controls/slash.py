"""The slash commands. The guard answers them itself, so they cost nothing and work at the wall."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from mcp_cost import clock, manifest, processes
from mcp_cost.config import edit, layers
from mcp_cost.config.keys import REMOVE
from mcp_cost.config.settings import show_change, show_value
from mcp_cost.controls import editing, status
from mcp_cost.core import binding, job, origins, wording
from mcp_cost.core.decide import breaches
from mcp_cost.core.events import Command
from mcp_cost.core.limits import LIMITS, SPAWNS, WEEK_SHARE
from mcp_cost.errors import UserError
from mcp_cost.guard import asking, facts, starting
from mcp_cost.guard.check import Check
from mcp_cost.guard.starting import acknowledge
from mcp_cost.money import USD

DEFAULT_PAUSE_MS = clock.HOUR_MS
LONGEST_PAUSE_MS = 7 * clock.DAY_MS
# Claude Code's own commands that start another session's budget, or can unload the plugin.
_ESCAPES = ("clear", "resume", "branch", "fork", "plugin", "reload-plugins")
_PIPED = (
    "Text from a program or a pipe cannot loosen a limit, unless trust_piped_commands is true in "
    "the config. Nothing was changed."
)


def on_command(check: Check, command: Command) -> None:
    name, of_features = command.name, manifest.targets("slash")
    if (
        not command.plugin
        and name in _ESCAPES
        and command.origin == origins.MODEL
        and check.binds()
    ):
        check.answer.reply = f"/{name} could lift this session's limits, so only you may run it."
        check.log("denial", name, f"Refused /{name}: no person typed it.", "model")
    elif command.plugin == "mcp-cost" and name in _COMMANDS:
        _reply(check, _COMMANDS[name], command.arguments)
    elif command.plugin == "mcp-cost" and name in of_features:  # These can be slow.
        check.afterwards = partial(
            _reply, check, manifest.load(of_features[name]), command.arguments
        )


def _reply(check: Check, run: Callable[[Check, str], str], arguments: str) -> None:
    try:
        check.answer.reply = run(check, arguments)
    except UserError as error:
        check.answer.reply = str(error)


def pause_length(text: str) -> int:
    span_ms = clock.parse_duration(text) if text else DEFAULT_PAUSE_MS
    if not 0 < span_ms <= LONGEST_PAUSE_MS:
        raise UserError("A pause lasts up to 7 days. To stop enforcing for good, set mode to off.")
    return span_ms


def _by_user(check: Check) -> bool:
    event = check.event
    return (
        isinstance(event, Command)
        and check.state.is_user(event)
        and not _may_be_a_stranger(check, event)
    )


def _may_be_a_stranger(check: Check, command: Command) -> bool:
    """A program may pass on other people's text. Only its own command line is surely its own,
    and even that can hold a message: so it lifts no limit that came with the environment."""
    settings = check.settings
    if command.origin != origins.PROGRAM or check.state.can.attended:
        return False
    if settings["trust_piped_commands"]:
        return False
    given = processes.arguments(check.state.process)
    on_command_line = any(word.startswith(f"/mcp-cost:{command.name}") for word in given)
    variables = (job.VARIABLE, *(f"MCP_COST_{key.upper()}" for key in LIMITS))
    return not on_command_line or any(map(check.env.get, variables))


def require_user(check: Check, command: str) -> None:
    if not _by_user(check):
        check.log("denial", command, f"Refused /mcp-cost:{command}: no person typed it.", "model")
        piped = isinstance(check.event, Command) and check.state.is_user(check.event)
        raise UserError(_PIPED if piped else editing.NOT_THE_USER)


def _limit(check: Check, arguments: str) -> str:
    words = arguments.replace("=", " ").split(None, 1)
    if len(words) != 2:
        raise UserError(
            f"Usage: /mcp-cost:limit KEY VALUE, with a number or off. Keys: {', '.join(LIMITS)}."
        )
    name, value = edit.parse_setting(*words)
    state = check.state
    if not _by_user(check):
        held = state.settings.copy()
        held.tighten(name, value, "")
        if held[name] != value:
            require_user(check, "limit")
    before = layers.load(check.paths, check.env, state.project)
    editing.change(
        check.db,
        check.paths,
        {name: value},
        check.now_ms,
        by_user=_by_user(check),
        session=state.session,
    )
    # Only what this command changed: whatever else was written to the file waits for a reload.
    loaded = layers.load(check.paths, check.env, state.project)
    changed = {name, *(n for n in (*loaded.values, *before.values) if loaded[n] != before[n])}
    for each in changed if _by_user(check) else ():
        state.settings.set(each, loaded[each], loaded.source(each))
    state.settings.tighten_by(loaded)
    starting.forget_raises(check, name.removeprefix("limits."))
    if _by_user(check):
        state.step.go_on()
    key = name.removeprefix("limits.")
    text = f"{key} is now {show_value(name, value)}, for every session."
    held_at, source = state.settings[name], state.settings.source(name)
    if held_at == value:
        return text
    if _by_user(check) and key in LIMITS and value is not None and source != "managed":
        # What the user types outranks a project file or a variable, for as long as they are here.
        state.overrides.raise_to(key, LIMITS[key].to_units(value))
        return f"{text} New sessions here get {held_at:g}, from the {source} setting."
    return f"{text} Here the {source} setting keeps it at {show_value(name, held_at)}."


def _extend(check: Check, arguments: str) -> str:
    require_user(check, "extend")
    stop, found = check.stop, facts.standing_of(check)
    if stop and "loop" not in stop.keys and not any(key in LIMITS for key in stop.keys):
        return f"More dollars would not lift this stop, so nothing was changed.\n{stop.text}"
    keys = {g.key for g in breaches(found.gauges, found.estimate) if g.row.unit != SPAWNS}
    keys |= {key for key in (stop.keys if stop else ()) if key in LIMITS}
    if not keys:
        of_week = arguments.endswith("%") or check.limit("session_usd") is None
        keys = {WEEK_SHARE if of_week and check.limit(WEEK_SHARE) is not None else "session_usd"}
    if arguments:
        meant, amount = asking.read_amount(arguments, keys)
        keys = set(meant)
    else:
        in_the_way = [g for g in found.gauges if g.key in keys and g.limit is not None]
        amount = USD * wording.sensible_usd(in_the_way, (stop and stop.estimate) or found.estimate)
    lines = asking.extend(check, keys, amount)
    if stop and stop.managed:
        return "\n".join([*lines, "That does not lift the stop.", stop.text])
    check.state.step.go_on()
    check.answer.suggestion = "Carry on where you stopped." if stop else None
    if stop and not arguments:
        lines.append("To carry on, send a prompt such as: carry on.")
    return "\n".join(lines) or "No limit is in the way, so there is nothing to extend."


def _pause(check: Check, arguments: str) -> str:
    require_user(check, "pause")
    state = check.state
    state.overrides.pause(check.now_ms, check.now_ms + pause_length(arguments))
    state.step.go_on()
    until = clock.show_moment(state.overrides.paused_until_ms, check.now_ms, check.settings.zone)
    check.log("change", "pause", f"Limits switched off until {until}.", "user")
    text = f"Limits are off for this session until {until}. Work goes on, and is still counted."
    bounded = [key for key in LIMITS if binding.managed_bound(state, key) is not None]
    if any(binding.is_jobs_cap(state, key) for key in bounded):
        text += " The job's cap still holds."
    if not all(binding.is_jobs_cap(state, key) for key in bounded):
        text += " Your administrator's limits still hold."
    return text


def _resume(check: Check, _: str) -> str:
    check.state.overrides.resume()
    actor = "user" if _by_user(check) else "model"
    if layers.load(check.paths, {})["paused_until"]:
        changes = {"paused_until": REMOVE}
        editing.change(check.db, check.paths, changes, check.now_ms, by_user=_by_user(check))
    check.settings.set("paused_until", None, "default")
    check.log("change", "resume", "Resumed.", actor)
    mode = check.settings["mode"]
    return "Limits are enforced." if mode == "enforce" else f"No longer paused; the mode is {mode}."


def _reload(check: Check, _: str) -> str:
    require_user(check, "reload")
    state = check.state
    loaded = layers.load(check.paths, check.env, state.project)
    changes = [
        show_change(name, state.settings, loaded)
        for name in loaded.looser_than(state.settings)
        if loaded.source(name) != "the limit"
    ]
    state.settings = loaded
    state.step.go_on()
    acknowledge(check.db, layers.load(check.paths, {}))
    text = f"Reloaded. {'; '.join(changes)}." if changes else "Reloaded. Nothing is looser."
    check.log("change", "reload", text, "user")
    return "\n".join([text, *loaded.problems])


_COMMANDS: dict[str, Callable[[Check, str], str]] = {
    "status": lambda check, _: status.render(check),
    "limit": _limit,
    "extend": _extend,
    "pause": _pause,
    "resume": _resume,
    "reload": _reload,
}
