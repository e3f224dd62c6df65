"""Give the notices that are due."""

from __future__ import annotations

from mcp_cost.clock import HOUR_MS, MINUTE_MS
from mcp_cost.core import notices
from mcp_cost.core.decide import STOP, decide
from mcp_cost.core.estimate import Estimate
from mcp_cost.guard import parts
from mcp_cost.guard.turn import Turn
from mcp_cost.ledger import gauges
from mcp_cost.money import microcents, show_usd
from mcp_cost.store import sums


def give(turn: Turn) -> None:
    if turn.is_quiet:
        return
    found = gauges.standing_of(turn, turn.agent)
    if decide(turn.event, turn.state, found).verdict == STOP:
        return  # The stop that comes next says it all.
    since_ms = turn.now_ms - round(turn.settings["notices.burn_minutes"] * MINUTE_MS)
    output = sums.family_since(turn.db, turn.state.root, since_ms, turn.now_ms + HOUR_MS)[1]
    for notice in notices.due(turn.state, found.gauges, output, turn.now_ms):
        turn.notify(*notice)
    parts.ask(turn, lambda part: part.on_notices(turn))


def cold_cache(turn: Turn, estimate: Estimate) -> None:
    least = turn.settings["notices.cold_cache_usd"]
    if least is None or estimate.rewrite < max(1, microcents(least)):
        return
    last_ms = gauges.samples(turn, "")[-1].at_ms
    if not turn.is_quiet and turn.first_time(f"cold:{last_ms}"):
        text = (
            f"The prompt cache is cold, so this prompt rewrites it for about "
            f"{show_usd(estimate.certain)}."
        )
        turn.notify("cold_cache", f"{text} After a break, /clear is cheaper for a new task.")
