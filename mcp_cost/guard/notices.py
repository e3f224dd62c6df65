"""Say once, to user and model, that a limit is near or that money is going fast."""

from __future__ import annotations

from mcp_cost.clock import HOUR_MS, MINUTE_MS
from mcp_cost.core.decide import Estimate, Gauge, breaches
from mcp_cost.core.limits import LIMITS, show_units
from mcp_cost.guard import parts
from mcp_cost.guard.turn import Turn
from mcp_cost.ledger import gauges
from mcp_cost.money import microcents, show_usd
from mcp_cost.store import sums

_STAGES = (
    ("notices.checkpoint_percent", "Finish the unit of work in hand, then checkpoint."),
    ("notices.prioritise_percent", "Prioritise: do what matters most first."),
)


def give(turn: Turn) -> None:
    if turn.stance in ("off", "paused"):
        return
    measured = gauges.measure(turn)
    if turn.stance == "enforce" and breaches(measured, gauges.next_request(turn, turn.agent)):
        return  # The stop that comes next says it all.
    for gauge in measured:
        if gauge.key == "rate_usd_per_min":
            _fast_spend(turn, gauge)
        elif gauge.key != "subagents_per_step":
            _nearing(turn, gauge)
        mark = turn.settings["notices.session_usd"] if gauge.key == "session_usd" else None
        if mark is not None and gauge.used >= microcents(mark) and turn.first_time(f"mark:{mark}"):
            turn.notify(gauge.key, f"This session has spent {show_usd(gauge.used)}.")
    _fast_output(turn)
    parts.ask(turn, lambda part: part.on_notices(turn))


def cold_cache(turn: Turn, estimate: Estimate) -> None:
    least = turn.settings["notices.cold_cache_usd"]
    if least is None or estimate.rewrite < max(1, microcents(least)):
        return
    last_ms = gauges.samples(turn, "")[-1].at_ms
    if turn.stance not in ("off", "paused") and turn.first_time(f"cold:{last_ms}"):
        text = (
            f"The prompt cache is cold, so this prompt rewrites it for about "
            f"{show_usd(estimate.certain)}."
        )
        turn.notify("cold_cache", f"{text} After a break, /clear is cheaper for a new task.")


def _nearing(turn: Turn, gauge: Gauge) -> None:
    if not gauge.limit:
        return
    period = turn.state.step_ms if gauge.key == "step_usd" else gauge.resets_ms
    reached = [
        (f"{gauge.key}:{period}:{gauge.limit}:{setting}", advice)
        for setting, advice in _STAGES
        if turn.settings[setting] is not None
        and gauge.used * 100 >= gauge.limit * turn.settings[setting]
    ]
    # A jump past both stages says only the later one.
    fresh = [turn.first_time(notice) for notice, _ in reached]
    if fresh and fresh[0]:
        used, limit = show_units(gauge.key, gauge.used), show_units(gauge.key, gauge.limit)
        share = 100 * gauge.used // gauge.limit
        text = f"{share}% of the {LIMITS[gauge.key]} limit is used ({used} of {limit})."
        turn.notify(gauge.key, text, reached[0][1])


def _fast_spend(turn: Turn, gauge: Gauge) -> None:
    percent = turn.settings["notices.burn_rate_percent"]
    if gauge.limit and percent is not None and gauge.used * 100 >= gauge.limit * percent:
        used, limit = show_units(gauge.key, gauge.used), show_units(gauge.key, gauge.limit)
        _burn(turn, f"Fast burn: {used}, and the rate limit is {limit}.")


def _fast_output(turn: Turn) -> None:
    most, minutes = (turn.settings[f"notices.burn_{n}"] for n in ("output_tokens", "minutes"))
    if most is not None:
        since_ms = turn.now_ms - round(minutes * MINUTE_MS)
        output = sums.family_since(turn.db, turn.state.root, since_ms, turn.now_ms + HOUR_MS)[1]
        if output >= most:
            _burn(turn, f"Fast burn: {output:,} output tokens in {minutes:g} minutes.")


def _burn(turn: Turn, text: str) -> None:
    if turn.first_time("burn", round(turn.settings["notices.repeat_minutes"] * MINUTE_MS)):
        turn.notify("burn", text, "Check that the work is converging, and keep output short.")
