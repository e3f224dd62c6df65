"""Get the last charges to the server before a run exits, as its machine may go with it."""

from __future__ import annotations

from mcp_cost.core import events
from mcp_cost.features.team import bookkeeping as books
from mcp_cost.features.team import courier, link, outbox, words
from mcp_cost.features.team.routes import Route
from mcp_cost.guard.check import Check

# Claude Code ends a SessionEnd hook after 1.5 seconds, whatever timeout a plugin asks for.
AT_EXIT_S = 0.8
_IN_A_TURN = (events.Prompt, events.Request, events.ToolResults)


def is_unattended(check: Check) -> bool:
    return check.env.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")


def follow_turns(check: Check, route: Route) -> None:
    if (
        check.at(events.TurnEnd, events.Prompt, events.Request, events.ToolResults)
        and not check.agent
    ):
        books.memory(check, route)["between_turns"] = check.at(events.TurnEnd)


def is_done(check: Check, route: Route) -> bool:
    """With nobody there, a run may exit once a turn has ended. Stray events can still follow."""
    busy = check.at(events.Spend) or check.state.step.at_work(check.now_ms)
    idle = books.memory(check, route).get("between_turns") and not busy
    return is_unattended(check) and bool(check.at(events.TurnEnd) or idle)


def may_be_last(check: Check, route: Route) -> bool:
    """With nobody there, a run also exits as soon as it is refused."""
    refused = check.stop and check.answer.refuse and not check.state.tally.flights
    return (
        check.at(events.SessionEnd)
        or is_done(check, route)
        or bool(refused and is_unattended(check))
    )


def see_off(check: Check, route: Route, began_s: float) -> None:
    """With no lock held. The end of a turn has more time than the exit, so most is sent then."""
    exiting, known = check.at(events.SessionEnd), link.load(check.db, route.id)
    if not (
        known.stops or outbox.has_unsettled(check.db, route.id) or courier.is_busy(check, route)
    ):
        if exiting:
            courier.start(check, route)  # It charges any last response, and then leaves.
        return
    within_s = AT_EXIT_S if exiting else check.state.can.patience_s
    courier.await_round(check, route, began_s + within_s)
    unsent = outbox.unsent_amount(check.db, route.id)
    if unsent and exiting:
        text = (
            f"{words.show(unsent, route.unit)} has not reached the {route.title}. It is kept on "
            "this machine; `mcp-cost team sync` sends it."
        )
        check.tell_user(text)
        check.log("error", "team", text)
