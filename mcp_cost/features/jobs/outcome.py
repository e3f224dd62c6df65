"""How a run went: what it spent, whether it was stopped, and whether it was guarded at all."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mcp_cost.core import binding
from mcp_cost.core.limits import LIMITS
from mcp_cost.features.jobs import queries
from mcp_cost.guard import saving
from mcp_cost.ledger import decisions, guards
from mcp_cost.ledger.db import Db
from mcp_cost.money import dollars

NO_HOOKS = (
    "Claude Code ran without the guard. Look for --bare, --safe-mode, a disableAllHooks or "
    "allowManagedHooksOnly setting, or an old Claude Code."
)


class Stop(NamedTuple):
    limit: str
    text: str

    @property
    def cause(self) -> str:
        """The first sentence. The rest tells a person in Claude Code what to type."""
        return "".join(self.text.replace("\n", " ").partition(". ")[:2]).strip()


class Outcome(NamedTuple):
    session: str
    spent: int
    stop: Stop | None
    unguarded: str | None  # Why, if it was.

    def to_json(self) -> dict[str, object]:
        return {"session": self.session, "usd": dollars(self.spent), **verdict([self])}


def of_session(db: Db, session: str, since_ms: int) -> Outcome:
    """Any stop since then counts, even if the session went on afterwards."""
    logged = [e for e in decisions.recent(db, decisions.MOST_KEPT, session) if e.at_ms >= since_ms]
    stop = next((Stop(e.key, e.text) for e in logged if e.kind == "stop"), None)
    failure = next((e.text for e in logged if (e.kind, e.key) == ("error", "failure")), None)
    unguarded = _why_unguarded(db, session, since_ms) or failure
    return Outcome(session, queries.spent(db, session, since_ms), stop, unguarded)


def _why_unguarded(db: Db, session: str, since_ms: int) -> str | None:
    state = saving.loads(guards.state(db, session))
    if state is None or state.seen_ms < since_ms:
        return NO_HOOKS if queries.main_requests(db, session, since_ms) else None
    # A session that is running, or was killed, may have one response that its guard has not seen.
    if queries.main_requests(db, session, state.seen_ms + 1) > (0 if state.ended else 1):
        return NO_HOOKS
    mode = state.settings["mode"]
    if mode == binding.ENFORCE or any(binding.managed_bound(state, key) for key in LIMITS):
        return None
    return f'"mode" was "{mode}", so no limit was enforced.'


def verdict(outcomes: Sequence[Outcome]) -> dict[str, object]:
    """The JSON fields that one run and several have in common."""
    stop = next((outcome.stop for outcome in outcomes if outcome.stop), None)
    unguarded = next((outcome.unguarded for outcome in outcomes if outcome.unguarded), None)
    return {
        "stopped": bool(stop),
        "limit": stop and stop.limit,
        "reason": stop and stop.text,
        "guarded": bool(outcomes) and not unguarded,
        "unguarded_reason": unguarded,
    }
