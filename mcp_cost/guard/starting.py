"""Start a session's state, and keep its limits from loosening while it runs."""

from __future__ import annotations

import json
from collections.abc import Mapping

from mcp_cost import processes
from mcp_cost.clock import DAY_MS
from mcp_cost.config import layers
from mcp_cost.config.known import KEYS
from mcp_cost.config.settings import Settings, is_secret, show_change
from mcp_cost.core import job, wording
from mcp_cost.core.periods import CALENDAR
from mcp_cost.core.session import Session
from mcp_cost.core.settle import limit_counted
from mcp_cost.guard import saving
from mcp_cost.guard.check import Check
from mcp_cost.ledger import guards, sessions
from mcp_cost.ledger.db import Db, get_meta, set_meta

PARENT_VARIABLE = "MCP_COST_PARENT"
SET_BY_USER = (
    "set_by_user"  # In the store: the last value that a person gave each key by a command.
)
# What a nested run takes over from its parent, besides the settings.
_INHERITED = (
    *("root", "forked_ms", "allowance", "conversation.subscriber", "tally.totals", "tally.burn"),
    *("step.step_ms", "step.spawns", "overrides"),
)
# What a session keeps from one process to the next.
_RESUMED = (
    *("forked_ms", "overrides", "allowance", "notices.said", "features"),
    *("conversation.cache_lifetime", "conversation.refreshed_ms"),
)


def for_nested_runs(state: Session, home: str) -> str:
    """The value of PARENT_VARIABLE: it reaches a nested run even if the ledger is wiped."""
    fields = saving.chosen(state, (*_INHERITED, "session", "process", "seen_ms"))
    return saving.as_text({**fields, "settings": state.settings.to_json(), "home": home})


def parent_in(env: Mapping[str, str], now_ms: int) -> Session | None:
    parent = saving.loads(env.get(PARENT_VARIABLE))
    # An editor or tmux server started from a session carries the variable long after it.
    return parent if parent and now_ms - parent.seen_ms < DAY_MS else None


def with_parent_home(env: Mapping[str, str], now_ms: int) -> Mapping[str, str]:
    """A nested run uses its parent's store, whichever home it was given."""
    home = parent_in(env, now_ms) and json.loads(env[PARENT_VARIABLE]).get("home")
    return {**env, "MCP_COST_HOME": home} if home else env


def ancestors(db: Db, env: Mapping[str, str], lineage: list[str], now_ms: int) -> list[Session]:
    """The sessions that these processes descend from or belong to, nearest first."""
    stored = [_session_of(db, env, name) for name in lineage]
    lead = _lead(db, lineage[0]) if lineage else None
    return [state for state in (parent_in(env, now_ms), *stored, lead) if state]


def begin(
    db: Db,
    env: Mapping[str, str],
    session: str,
    loaded: Settings,
    lineage: list[str],
    previous: Session | None,
    now_ms: int,
) -> Session:
    """The state of a session that this process has not handled. `previous` is its last one."""
    state = Session(session, loaded.copy())
    state.process = lineage[0] if lineage else ""
    state.conversation.bill_to(subscriber=get_meta(db, "subscriber", False))
    state.step.date(sessions.last_prompt(db, session))
    above = [e for e in ancestors(db, env, lineage, now_ms) if not _is_neighbour(e, state)]
    same_process = [e for e in (previous, *above) if e and e.process == state.process != ""]
    parents = [e for e in above if e.process != state.process]
    if previous and previous.nested:
        parents = [previous]

    if parents:
        # The variable can be forged and the store can be edited, so both must agree to loosen.
        saving.copy(parents[0], state, _INHERITED)
        state.settings, state.nested = parents[0].settings.copy(), True
        for other in parents[1:]:
            if other.root == state.root:
                state.settings.tighten_by(other.settings)
        state.settings.tighten_by(loaded)
        if any(parent.session == session for parent in parents):
            state.slot = side_slot(session, state.process.partition(":")[0])
        return state
    if own_job := job.parse(env.get(job.VARIABLE, "")):
        state.root = own_job.root
    state.guessed = bool(loaded.doubts)
    if earlier := saving.loads(guards.state(db, session)):
        saving.copy(earlier, state, _RESUMED)
    if before := previous or next(iter(same_process), None):  # After /clear or /resume.
        state.settings, state.guessed = before.settings.copy(), before.guessed
        state.queue.agreed = [key for key in before.queue.agreed if key != wording.CREDITS]
        for name, value in (
            get_meta(db, SET_BY_USER, {}).items() if before.session != session else ()
        ):
            if name in KEYS and loaded[name] == value:
                for each in (
                    name,
                    *(name.replace("limits.", f"{g}.") for g in ("ceilings", "subscriber")),
                ):
                    state.settings.set(each, loaded[each], loaded.source(each))
        state.settings.tighten_by(loaded)
        saving.copy(before, state, ("conversation.subscriber", "conversation.model", "allowance"))
        if before.session == session:
            saving.copy(before, state, ("tally.totals", "step.step_ms"))
        for key, total in before.tally.totals.items():
            if limit_counted(key).period in CALENDAR:
                state.tally.keep(key, *total)
    return state


def _session_of(db: Db, env: Mapping[str, str], process: str) -> Session | None:
    """If the process serves many, the one that the environment names; else its last."""
    last = saving.loads(guards.state_in_process(db, process))
    name = env.get(last.can.session_variable) if last and last.can.shares_process else None
    named = saving.loads(guards.state(db, name)) if name else None
    return named if named and named.process == process else last


def _is_neighbour(other: Session, state: Session) -> bool:
    return other.can.shares_process and other.process == state.process


def _lead(db: Db, process: str) -> Session | None:
    """A teammate in a pane of its own is no descendant of its lead, but is told who that is."""
    given = processes.arguments(process)
    named = [session for flag, session in zip(given, given[1:]) if flag == "--parent-session-id"]
    return saving.loads(guards.state(db, named[0])) if named else None


def side_slot(session: str, pid: object) -> str:
    """A nested run that continues its parent's session must not overwrite the parent's state."""
    return f"{session}@{pid}"


def announce_loosening(check: Check) -> None:
    """At the start of a session, say if the limits were loosened other than by a command."""
    own = layers.load(check.paths, {})
    if changes := loosened(check.db, own):
        text = f"Limits were loosened other than by a command: {'; '.join(changes[:5])}."
        check.tell_user(f"{text} If that was not you, check {check.paths.config}.")
        check.log("change", "config", text, "unknown")
    acknowledge(check.db, own)


def loosened(db: Db, own: Settings) -> list[str]:
    """How the user's own settings have loosened since they last saw them."""
    seen = get_meta(db, "acknowledged")
    if seen is None:
        return []
    before = Settings.from_json(seen)
    return [
        show_change(name, before, own)
        for name in own.looser_than(before)
        if not is_secret(name) and own.source(name) != "the limit"
        if not (name.startswith("ceilings.") and own[name] is None)
    ]


def acknowledge(db: Db, own: Settings) -> None:
    if get_meta(db, "acknowledged") != own.to_json():
        set_meta(db, "acknowledged", own.to_json())


def follow_files(check: Check, loaded: Settings) -> None:
    """A tighter file applies at once. A looser one waits for a typed command."""
    state = check.state
    state.settings.problems = loaded.problems
    state.guessed = state.guessed and bool(loaded.doubts)
    if loaded.values == state.settings.values and not loaded.problems:
        return
    before = state.settings.copy()
    state.settings.tighten_by(loaded)
    for name in before.looser_than(state.settings):
        if name.startswith("limits."):
            forget_raises(check, name.removeprefix("limits."))
    for key in before.budget_limits():
        if before[f"limits.{key}"] != state.settings[f"limits.{key}"]:
            forget_raises(check, key)
    if check.mode == "off":
        return
    for problem in loaded.problems:
        is_a_fault = state.guessed and problem in loaded.doubts
        if not is_a_fault and check.first_time(f"problem:{problem}"):
            check.tell_user(f"{problem} The last good limits stay in force.")
            check.log("error", "config", problem)
    waiting = [n for n in loaded.looser_than(state.settings) if not n.startswith("ceilings.")]
    if waiting and not state.nested and check.first_time(f"waiting:{','.join(waiting)}"):
        text = f"The config now has a looser {', '.join(waiting[:5])}; this session keeps its own."
        check.tell_user(text + " Type /mcp-cost:reload to take the change." * state.can.slash)
        check.log("change", waiting[0], text, "unknown")


def forget_raises(check: Check, key: str) -> None:
    check.state.overrides.forget(key)
    guards.drop_grant(check.db, check.state.session, key)
