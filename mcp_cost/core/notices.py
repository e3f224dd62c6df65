"""What to say, once, when a limit is near or money is going fast."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from mcp_cost.clock import MINUTE_MS
from mcp_cost.core.limits import SHARE, SPAWNS
from mcp_cost.core.periods import STEP, WINDOW
from mcp_cost.money import microcents, show_usd

if TYPE_CHECKING:
    from mcp_cost.core.estimate import Estimate
    from mcp_cost.core.session import Session
    from mcp_cost.core.standing import Gauge

MOST_SAID = 200
_STAGES = (
    ("notices.checkpoint_percent", "Finish the unit of work in hand, then checkpoint."),
    ("notices.prioritise_percent", "Prioritise: do what matters most first."),
)


class Notice(NamedTuple):
    key: str
    text: str
    advice: str = ""  # For the model alone.


class Notices:
    def __init__(self) -> None:
        self.said: dict[str, int] = {}
        self.for_model: list[str] = []  # Notes waiting for the main loop's next request.

    def first_time(self, notice: str, now_ms: int, again_after_ms: int | None = None) -> bool:
        last_ms = self.said.get(notice)
        if last_ms is not None and (again_after_ms is None or now_ms - last_ms < again_after_ms):
            return False
        self.said[notice] = now_ms
        if len(self.said) > MOST_SAID:
            del self.said[next(iter(self.said))]
        return True

    def keep_for_model(self, text: str) -> None:
        self.for_model = [*self.for_model[-7:], text]

    def take_for_model(self) -> list[str]:
        notes, self.for_model = self.for_model, []
        return notes


def due(session: Session, gauges: Iterable[Gauge], output: int, now_ms: int) -> Iterator[Notice]:
    """`output` is the tokens of the last `notices.burn_minutes`."""
    settings = session.settings
    for gauge in gauges:
        if gauge.row.period == WINDOW:
            percent = settings["notices.burn_rate_percent"]
            if gauge.limit and percent is not None and gauge.used * 100 >= gauge.limit * percent:
                used, limit = gauge.row.show(gauge.used), gauge.row.show(gauge.limit)
                yield from _burn(session, f"{used}, and the rate limit is {limit}", now_ms)
        elif gauge.row.unit != SPAWNS:
            yield from _nearing(session, gauge, now_ms)
        mark = settings["notices.session_usd"] if gauge.key == "session_usd" else None
        reached = mark is not None and gauge.used >= microcents(mark)
        if reached and session.notices.first_time(f"mark:{mark}", now_ms):
            yield Notice(gauge.key, f"This session has spent {show_usd(gauge.used)}.")
    most, minutes = settings["notices.burn_output_tokens"], settings["notices.burn_minutes"]
    if most is not None and output >= most:
        yield from _burn(session, f"{output:,} output tokens in {minutes:g} minutes", now_ms)


def _nearing(session: Session, gauge: Gauge, now_ms: int) -> Iterator[Notice]:
    if not gauge.limit:
        return
    period = session.step.step_ms if gauge.row.period == STEP else gauge.resets_ms
    reached = [
        (f"{gauge.key}:{period}:{gauge.limit}:{setting}", advice)
        for setting, advice in _STAGES
        if session.settings[setting] is not None
        and gauge.used * 100 >= gauge.limit * session.settings[setting]
    ]
    # A jump past both stages says only the later one.
    fresh = [session.notices.first_time(notice, now_ms) for notice, _ in reached]
    if fresh and fresh[0]:
        row, share = gauge.row, 100 * gauge.used // gauge.limit
        figures = f"{row.show(gauge.used)} of {row.show(gauge.limit)}"
        figures += " of the week" * (row.unit == SHARE)
        text = f"{share}% of the {row.title} limit is used ({figures})."
        yield Notice(gauge.key, text, reached[0][1])


def _burn(session: Session, figures: str, now_ms: int) -> Iterator[Notice]:
    again_ms = round(session.settings["notices.repeat_minutes"] * MINUTE_MS)
    if session.notices.first_time("burn", now_ms, again_ms):
        advice = "Check that the work is converging, and keep output short."
        yield Notice("burn", f"Fast burn: {figures}.", advice)


def is_dear_rewrite(session: Session, estimate: Estimate) -> bool:
    least = session.settings["notices.cold_cache_usd"]
    return least is not None and estimate.rewrite >= max(1, microcents(least))
