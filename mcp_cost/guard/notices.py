"""Give the notices that are due."""

from __future__ import annotations

from mcp_cost.clock import HOUR_MS, MINUTE_MS
from mcp_cost.core import notices
from mcp_cost.core.decide import ASK, STOP, decide
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.events import Prompt
from mcp_cost.guard import asking, facts, listeners
from mcp_cost.guard.check import Check
from mcp_cost.ledger import sums
from mcp_cost.money import microcents, show_usd


def give(check: Check) -> None:
    if check.is_quiet:
        return
    found = facts.standing_of(check, check.agent)
    if decide(check.event, check.state, found).verdict in (ASK, STOP):
        return  # The stop that comes next says it all.
    since_ms = check.now_ms - round(check.settings["notices.burn_minutes"] * MINUTE_MS)
    output = sums.family_since(check.db, check.state.root, since_ms, check.now_ms + HOUR_MS)[1]
    for notice in notices.due(check.state, found.gauges, output, check.now_ms):
        # A month that is on budget passes 60% and 90% as a matter of course.
        if not any(one.key == notice.key and one.lasts for one in listeners.windows(check)):
            check.notify(*notice)
    listeners.ask(check, lambda listener: listener.on_notices(check))


def cold_cache(check: Check, prompt: Prompt, estimate: Estimate) -> bool:
    """Returns whether the prompt goes on. A person who is there is asked first."""
    state, least = check.state, check.settings["notices.cold_cache_usd"]
    if least is None or estimate.rewrite < max(1, microcents(least)) or check.is_quiet:
        return True
    cost = show_usd(estimate.certain)
    text = f"The prompt cache is cold, so this prompt rewrites it for about {cost}."
    if state.can.steers and state.can.attended and state.is_user(prompt) and check.binds():
        if not asking.was_told_to_send(prompt):
            asking.about_cold_cache(check, prompt, text)
        return not check.answer.question
    if check.first_time(f"cold:{facts.samples(check, '')[-1].at_ms}"):
        check.notify("cold_cache", f"{text} After a break, /clear is cheaper for a new task.")
    return True
