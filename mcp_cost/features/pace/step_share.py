"""How much of a subscriber's week this step has taken, and whether that can be told at all.

The week's figure is the whole account's. Each rise is shared among this machine's sessions by what
they spent. What is used elsewhere cannot be seen, so a session is charged no more than its own
spend could have taken. The session's memory holds `mark`, `moved` and `credits`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mcp_cost.clock import FOREVER_MS
from mcp_cost.core.events import Response
from mcp_cost.core.limits import LIMITS, MONEY, WEEK_SHARE
from mcp_cost.core.payers import CREDITS
from mcp_cost.core.step import Stop
from mcp_cost.core.windows import LENGTH_MS, WEEKLY
from mcp_cost.features.pace import queries, reserve, sizes
from mcp_cost.features.pace.allowance import AHEAD_MS, LIVE_MS, Reading
from mcp_cost.guard.check import Check, View
from mcp_cost.ledger import sums
from mcp_cost.money import USD, dollars

_MOST_PER_USD = 25  # Percent. The smallest plan's week is worth several times $4.
_OVERRIDES = 2  # Models and kinds of token do not take the allowance just as they are priced.
_FALL = 5  # Figures can come a little out of order. A fall of more points is a fresh start.
_STILL = 15 * USD  # This much work moves the 5-hour window of any plan.


class Mark(NamedTuple):
    """Where things stood when the week's figure last rose. Spend is in dollars."""

    step_ms: int
    since_ms: int  # From when `every` counts.
    seen_ms: int  # The last response.
    resets_ms: int
    level: float
    own: float = 0  # This step's spend, and that of every session on the account.
    every: float = 0
    last_own: float = 0  # What the step spent between that rise and the one before.
    rates: Sequence[float] = ()  # Percent for each dollar, in its last few rises.


def follow(check: Check, account: int, found: Sequence[Reading]) -> None:
    """`found` is what came with a response."""
    cost = check.booked.cost if check.booked else 0
    if check.booked and check.booked.payer == CREDITS:  # It took nothing of the allowance.
        check.memory("pace")["credits"] = [check.state.step.step_ms, _credits(check) + cost]
        cost = 0
    model, waited_for = check.event.model.lower(), reserve.waited_for(check)
    own = [r for r in found if r.window in LENGTH_MS and r.model in model and not r.is_absurd]
    week = next((reading for reading in own if reading.window == WEEKLY), None)
    full = (r for r in own if r.used >= 100 and r.window not in waited_for)
    check.state.allowance.follow(
        measured=bool(week) and _figures_move(check, own, cost),
        overage_until_ms=max((r.resets_ms or FOREVER_MS for r in full), default=0),
    )
    if week:
        _share_out(check, account, week)


def _credits(check: Check) -> int:
    step_ms, cost = check.memory("pace").get("credits", (0, 0))
    return int(cost) if step_ms == check.state.step.step_ms else 0


def _figures_move(check: Check, found: Sequence[Reading], cost: int) -> bool:
    """Claude Code repeats the last figures that it had, as when a proxy starts to drop them."""
    memory, figures = check.memory("pace"), [[r.used, r.resets_ms] for r in found]
    before, spent, due_ms = memory.get("moved", ([], 0, 0))
    spent += cost
    if figures != before:
        spent, due_ms = 0, 0
    elif spent > _STILL:
        due_ms = due_ms or check.now_ms
    memory["moved"] = [figures, spent, due_ms]
    # A response's figures are from before its own cost, so only a later request can show that.
    began_ms = check.event.began_ms if isinstance(check.event, Response) else None
    return not 0 < due_ms <= (began_ms or check.now_ms - 1)


def _share_out(check: Check, account: int, week: Reading) -> None:
    db, state, now_ms, memory = check.db, check.state, check.now_ms, check.memory("pace")
    step_ms, resets_ms = state.step.step_ms, week.resets_ms or 0
    mark = Mark(*memory["mark"]) if "mark" in memory else None
    if mark and mark.step_ms != step_ms:  # After a break, the rise is most likely others' work.
        recent = now_ms - mark.seen_ms <= LIVE_MS
        mark = Mark(step_ms, mark.seen_ms, *mark[2:5]) if recent else None
    if mark and (abs(mark.resets_ms - resets_ms) > LIVE_MS or week.used < mark.level - _FALL):
        mark = None
    if mark is None or week.used > mark.level:
        since_ms = mark.since_ms if mark else step_ms
        booked = sums.family_since(db, state.root, step_ms, FOREVER_MS)[0]
        kept = state.tally.used(LIMITS[WEEK_SHARE], step_ms, "", now_ms)
        own = dollars(max(0, max(booked, kept) - _credits(check)))
        every = dollars(queries.cost(db, account, since_ms, now_ms + AHEAD_MS))
        if mark:
            mark = _charge(check, mark, week.used, own, every)
        else:
            mark = Mark(step_ms, since_ms, now_ms, resets_ms, week.used, own, every)
    memory["mark"] = list(mark._replace(seen_ms=now_ms))


def _charge(check: Check, mark: Mark, level: float, own: float, every: float) -> Mark:
    spent = max(own - mark.own, 1e-6)
    share = (level - mark.level) * spent / max(spent, every - mark.every)
    week = sizes.implied_worth(check)
    most_per_usd = min(_MOST_PER_USD, _OVERRIDES * 100 / dollars(week) if week else _MOST_PER_USD)
    # A jump that is unlike the rises before it is work elsewhere. One that keeps up is counted.
    lately = min(most_per_usd, _OVERRIDES * max(mark.rates, default=most_per_usd))
    taken = dollars(check.state.allowance.of_step(mark.step_ms)[0])
    # A rise can show a response late, so it may be for the spend before the last one.
    taken += max(0, min(share, lately * max(spent, mark.last_own), most_per_usd * own - taken))
    per_cost = max(0, taken - 1) / own if own else 0  # The first point may be all rounding.
    check.state.allowance.take(mark.step_ms, LIMITS[WEEK_SHARE].to_units(taken), per_cost)
    rates = [*mark.rates[-2:], round(share / spent, 4)]
    return mark._replace(level=level, own=own, every=every, last_own=spent, rates=rates)


def why_dollars_apply(view: View, stop: Stop) -> str:
    """For a subscriber who is stopped by a preset's limit that had given way."""
    state, keys = view.state, (key for key in stop.keys if key in LIMITS)
    if "mark" not in state.features.get("pace", {}) or not any(
        LIMITS[key].unit == MONEY and view.settings[f"subscriber.{key}"] is None for key in keys
    ):
        return ""
    if view.now_ms < state.allowance.overage_until_ms:
        return "Your allowance is used up, so more work would be paid for and dollar limits apply."
    if not state.allowance.week_is_measured:
        return "Your allowance's figures have stopped coming, so dollar limits apply."
    return ""
