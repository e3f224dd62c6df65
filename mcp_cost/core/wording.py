"""What a stop says: which limit, spent and allowed, when it resets, and how to go on."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from datetime import tzinfo

from mcp_cost import clock
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.limits import AGENT, LIMITS, MONEY, SHARE, SPAWNS, WEEK_SHARE
from mcp_cost.core.periods import STEP, WINDOW
from mcp_cost.core.standing import Gauge, need
from mcp_cost.core.step import Stop
from mcp_cost.money import USD, show_usd
from mcp_cost.text import plural

WAS_CUT = "The last answer was cut short to keep within it."


def stop_for(
    breached: Sequence[Gauge], estimate: Estimate, now_ms: int, tz: tzinfo | None, cut: bool = False
) -> Stop:
    if breached[0].row.unit == SPAWNS:
        return _spawn_stop(breached[0])
    shared = [gauge for gauge in breached if gauge.row.scope != AGENT]
    if not shared:
        return _subagent_stop(breached[0], estimate)
    # The limit that takes longest to lift by itself is the one to act on.
    first, *others = sorted(shared, key=lambda g: (g.managed, _lifts_at(g, now_ms)), reverse=True)
    keys = tuple(gauge.key for gauge in (first, *others))
    lines = [f"{_heading(first, estimate)} {_reset(first, now_ms, tz)}"]
    lines += [f"Also at the {g.row.title} limit: {standing(g, estimate)}." for g in others]
    if cut:
        lines.append(WAS_CUT)
    if first.managed and not first.of_job:
        lines.append("Your administrator set this limit, so no command lifts it.")
    elif not first.managed:
        more = sensible_usd(shared, estimate)
        wanted = first.used + first.held + need(first, estimate)
        lasting = _round_up(first.row.from_units(max(2 * (first.limit or 0), wanted, 1)))
        lines.append(
            f"To go on, type /mcp-cost:extend {more} ({show_more(keys, more * USD)} more, "
            f"this session only) or /mcp-cost:limit {first.key} {lasting} (lasting)."
        )
    resets = [gauge.resets_ms or 0 for gauge in shared]
    resets_ms = max(resets) if all(resets) else None
    return Stop(keys, "\n".join(lines), resets_ms, managed=first.managed, estimate=estimate)


def restated(stop: Stop, gauges: Sequence[Gauge], now_ms: int, tz: tzinfo | None) -> Stop:
    """With the figures as they are now. Requests that were in flight at a stop settle after it."""
    for gauge in gauges:
        if gauge.key == stop.keys[0] and stop.estimate and gauge.row.period != WINDOW:
            now = gauge._replace(held=gauge.reserved)
            first_line = f"{_heading(now, stop.estimate)} {_reset(now, now_ms, tz)}"
            return stop._replace(text="\n".join([first_line, *stop.text.split("\n")[1:]]))
    return stop


def sensible_usd(gauges: Sequence[Gauge], estimate: Estimate, loops: int = 1) -> int:
    """A quarter of the limit more, or enough for each running loop's next two requests."""
    amounts = [gauge for gauge in gauges if not gauge.row.is_whole]
    quarter = max(((gauge.limit or 0) / 4 for gauge in amounts), default=0)
    likely = estimate.likely if _in_dollars([gauge.key for gauge in gauges]) else 0
    each = max([likely, *(need(gauge, estimate) for gauge in amounts)])
    return _round_up(max(2 * each * loops, quarter, USD) / USD)


def show_more(keys: Collection[str], amount: int) -> str:
    """One number is added to every limit in the way: dollars, or percent of the week."""
    shown = [show_usd(amount).removesuffix(".00")] if _in_dollars(keys) else []
    shown += [f"{LIMITS[WEEK_SHARE].show(amount)} of the week"] if WEEK_SHARE in keys else []
    return " and ".join(shown)


def unit_to_type(keys: Collection[str]) -> str:
    return "dollars" if _in_dollars(keys) else "percent"


def _in_dollars(keys: Collection[str]) -> bool:
    return set(keys) != {WEEK_SHARE}


def for_parent(stop: Stop, agent: str) -> str:
    """What a subagent that was cut short hands back in place of its result."""
    return (
        f"{stop.text.splitlines()[0]}\nThis subagent has not finished, and its work is kept. "
        f"Once the user goes on, resume it with SendMessage to {agent}; do not start it afresh."
    )


def waiting_for_holds(count: int) -> str:
    return f"Near a limit: waiting for {plural(count, 'request')} under way to finish"


def waiting_for_rate(gauge: Gauge, left_ms: int) -> str:
    seconds = math.ceil(left_ms / 1000)
    wait = f"{seconds}s" if seconds < 90 else clock.show_duration(left_ms)
    return f"At the rate limit of {gauge.row.show(gauge.limit or 0)}: waiting about {wait}"


def standing(gauge: Gauge, estimate: Estimate) -> str:
    row, limit, needed = gauge.row, gauge.limit or 0, need(gauge, estimate)
    text = f"{row.show(gauge.used)} of {row.show(limit)}"
    text += " spent" if row.unit == MONEY else " used"
    if row.unit == SHARE:
        text = f"{row.show(gauge.used)} of your week used, of {row.show(limit)} allowed"
    if gauge.used >= limit:
        return text
    if row.unit != MONEY:
        return f"{text}, and the next response would take about {row.show(needed)}"
    if gauge.held:
        text += f", {show_usd(gauge.held)} held for work under way"
    if row.period != WINDOW and gauge.used + gauge.held + estimate.likely <= limit:
        return f"{text}, and the next request could cost up to {show_usd(needed)}"
    return f"{text}, and the next request would cost about {show_usd(estimate.likely)}"


def _heading(gauge: Gauge, estimate: Estimate) -> str:
    title = "job's" if gauge.of_job else gauge.row.title
    return f"Stopped at the {title} limit: {standing(gauge, estimate)}."


def _spawn_stop(gauge: Gauge) -> Stop:
    text = (
        f"This step has started {gauge.used} subagents, and the limit is {gauge.limit}. "
        "Do the remaining work without new ones."
    )
    return Stop((gauge.key,), text, alone=True, managed=gauge.managed)


def _subagent_stop(gauge: Gauge, estimate: Estimate) -> Stop:
    text = (
        f"Stopped one subagent at the subagent limit: {standing(gauge, estimate)}. "
        "Its work is unfinished. Do the rest directly, or give a new subagent a smaller task."
    )
    if not gauge.managed:
        text += f" The user can allow more with /mcp-cost:limit {gauge.key} N."
    return Stop((gauge.key,), text, alone=True, managed=gauge.managed)


def _reset(gauge: Gauge, now_ms: int, tz: tzinfo | None) -> str:
    if gauge.of_job:
        return "Only a new job, with a higher --usd, can go further."
    if gauge.resets_ms:
        word = "by" if gauge.row.period == WINDOW else "at"
        return f"It resets {word} {clock.show_moment(gauge.resets_ms, now_ms, tz)}."
    if gauge.row.period == STEP:
        return "It resets with your next prompt."
    return "It resets with a new session (/clear)."


def _lifts_at(gauge: Gauge, now_ms: int) -> int:
    if gauge.row.period == STEP:
        return 0
    return gauge.resets_ms or now_ms + 5 * clock.MINUTE_MS + 1


def _round_up(amount: float) -> int:
    """To a figure a person would type: two significant digits at most."""
    step = 10 ** max(0, len(str(math.ceil(amount))) - 2)
    return int(math.ceil(amount / step) * step)
