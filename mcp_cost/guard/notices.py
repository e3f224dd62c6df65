"""Give the notices that are due."""

from __future__ import annotations

from mcp_cost.clock import HOUR_MS, MINUTE_MS
from mcp_cost.core import notices
from mcp_cost.core.decide import ASK, STOP, decide
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.events import Prompt
from mcp_cost.guard import asking, parts
from mcp_cost.guard.turn import Turn
from mcp_cost.ledger import estimates, gauges
from mcp_cost.money import microcents, show_usd
from mcp_cost.store import sums


def give(turn: Turn) -> None:
    if turn.is_quiet:
        return
    found = gauges.standing_of(turn, turn.agent)
    if decide(turn.event, turn.state, found).verdict in (ASK, STOP):
        return  # The stop that comes next says it all.
    since_ms = turn.now_ms - round(turn.settings["notices.burn_minutes"] * MINUTE_MS)
    output = sums.family_since(turn.db, turn.state.root, since_ms, turn.now_ms + HOUR_MS)[1]
    for notice in notices.due(turn.state, found.gauges, output, turn.now_ms):
        turn.notify(*notice)
    parts.ask(turn, lambda part: part.on_notices(turn))


def cold_cache(turn: Turn, prompt: Prompt, estimate: Estimate) -> bool:
    """Returns whether the prompt goes on. A person who is there is asked first."""
    state, least = turn.state, turn.settings["notices.cold_cache_usd"]
    if least is None or estimate.rewrite < max(1, microcents(least)) or turn.is_quiet:
        return True
    cost = show_usd(estimate.certain)
    text = f"The prompt cache is cold, so this prompt rewrites it for about {cost}."
    if state.can.steers and state.can.attended and state.is_user(prompt) and turn.binds():
        if not asking.was_told_to_send(prompt):
            asking.about_cold_cache(turn, prompt, text)
        return not turn.answer.question
    if turn.first_time(f"cold:{estimates.samples(turn, '')[-1].at_ms}"):
        turn.notify("cold_cache", f"{text} After a break, /clear is cheaper for a new task.")
    return True
