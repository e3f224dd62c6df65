"""Get the last charges to the server before a run exits, as its machine may go with it."""

from __future__ import annotations

from mcp_cost.core import events
from mcp_cost.features.team import bookkeeping as books
from mcp_cost.features.team import courier, link, outbox, words
from mcp_cost.features.team.routes import Route
from mcp_cost.guard.turn import Turn

# Claude Code ends a SessionEnd hook after 1.5 seconds, whatever timeout a plugin asks for.
AT_EXIT_S = 0.8
_IN_A_TURN = (events.Prompt, events.Request, events.ToolResults)


def is_unattended(turn: Turn) -> bool:
    return turn.env.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")


def follow_turns(turn: Turn, route: Route) -> None:
    if (
        turn.at(events.TurnEnd, events.Prompt, events.Request, events.ToolResults)
        and not turn.agent
    ):
        books.memory(turn, route)["between_turns"] = turn.at(events.TurnEnd)


def is_done(turn: Turn, route: Route) -> bool:
    """With nobody there, a run may exit once a turn has ended. Stray events can still follow."""
    busy = turn.at(events.Spend) or turn.state.step.at_work(turn.now_ms)
    idle = books.memory(turn, route).get("between_turns") and not busy
    return is_unattended(turn) and bool(turn.at(events.TurnEnd) or idle)


def may_be_last(turn: Turn, route: Route) -> bool:
    """With nobody there, a run also exits as soon as it is refused."""
    refused = turn.stop and turn.answer.refuse and not turn.state.tally.flights
    return (
        turn.at(events.SessionEnd) or is_done(turn, route) or bool(refused and is_unattended(turn))
    )


def see_off(turn: Turn, route: Route, began_s: float) -> None:
    """With no lock held. The end of a turn has more time than the exit, so most is sent then."""
    exiting, known = turn.at(events.SessionEnd), link.load(turn.db, route.id)
    if not (known.stops or outbox.has_unsettled(turn.db, route.id) or courier.is_busy(turn, route)):
        if exiting:
            courier.start(turn, route)  # It charges any last response, and then leaves.
        return
    within_s = AT_EXIT_S if exiting else turn.state.can.patience_s
    courier.await_round(turn, route, began_s + within_s)
    unsent = outbox.unsent_amount(turn.db, route.id)
    if unsent and exiting:
        text = (
            f"{words.show(unsent, route.unit)} has not reached the {route.title}. It is kept on "
            "this machine; `mcp-cost team sync` sends it."
        )
        turn.tell_user(text)
        turn.log("error", "team", text)
