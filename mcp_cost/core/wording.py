"""What a stop says: which limit, spent and allowed, when it resets, and how to go on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import tzinfo

from mcp_cost import clock
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.limits import AGENT, MONEY, SPAWNS
from mcp_cost.core.periods import STEP, WINDOW
from mcp_cost.core.standing import Gauge, need
from mcp_cost.core.step import Stop
from mcp_cost.money import USD, show_usd


def stop_for(breached: Sequence[Gauge], estimate: Estimate, now_ms: int, tz: tzinfo | None) -> Stop:
    if breached[0].row.unit == SPAWNS:
        return _spawn_stop(breached[0])
    shared = [gauge for gauge in breached if gauge.row.scope != AGENT]
    if not shared:
        return _subagent_stop(breached[0], estimate)
    # The limit that takes longest to lift by itself is the one to act on.
    first, *others = sorted(shared, key=lambda g: (g.managed, _lifts_at(g, now_ms)), reverse=True)
    lines = [f"Stopped at the {first.row.title} limit: {_standing(first, estimate)}."]
    lines[0] += f" {_reset(first, now_ms, tz)}"
    lines += [f"Also at the {g.row.title} limit: {_standing(g, estimate)}." for g in others]
    if first.managed:
        lines.append("Your administrator set this limit, so no command lifts it.")
    else:
        more = _round_up(max(2 * estimate.likely / USD, _limit_usd(first) / 4, 1))
        wanted = first.used + first.held + need(first, estimate)
        lasting = _round_up(first.row.from_units(max(2 * (first.limit or 0), wanted, 1)))
        lines.append(
            f"To go on, type /mcp-cost:extend {more} (${more} more, this session only) "
            f"or /mcp-cost:limit {first.key} {lasting} (lasting)."
        )
    resets = [gauge.resets_ms or 0 for gauge in shared]
    keys = tuple(gauge.key for gauge in (first, *others))
    return Stop(keys, "\n".join(lines), max(resets) if all(resets) else None, managed=first.managed)


def _spawn_stop(gauge: Gauge) -> Stop:
    text = (
        f"This step has started {gauge.used} subagents, and the limit is {gauge.limit}. "
        "Do the remaining work without new ones."
    )
    return Stop((gauge.key,), text, alone=True, managed=gauge.managed)


def _subagent_stop(gauge: Gauge, estimate: Estimate) -> Stop:
    text = (
        f"Stopped one subagent at the subagent limit (subagent_usd): {_standing(gauge, estimate)}. "
        "Its work is unfinished. Do the rest directly, or give a new subagent a smaller task."
    )
    return Stop((gauge.key,), text, alone=True, managed=gauge.managed)


def _standing(gauge: Gauge, estimate: Estimate) -> str:
    row, limit = gauge.row, gauge.limit or 0
    text = f"{row.show(gauge.used)} of {row.show(limit)}"
    text += " used" if row.unit != MONEY else " spent"
    if gauge.used >= limit:
        return text
    if row.unit != MONEY:
        return f"{text}, and the next response would take about {need(gauge, estimate):,}"
    if gauge.held:
        text += f", {show_usd(gauge.held)} held for work under way"
    return f"{text}, and the next request would cost about {show_usd(need(gauge, estimate))}"


def _reset(gauge: Gauge, now_ms: int, tz: tzinfo | None) -> str:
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


def _limit_usd(gauge: Gauge) -> float:
    return 0 if gauge.row.unit != MONEY else (gauge.limit or 0) / USD


def _round_up(amount: float) -> int:
    """To a figure a person would type: two significant digits at most."""
    step = 10 ** max(0, len(str(math.ceil(amount))) - 2)
    return int(math.ceil(amount / step) * step)
