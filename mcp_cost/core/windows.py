"""From what is left in each window, and whether it will last, to advice on how to work."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from mcp_cost.clock import DAY_MS, HOUR_MS
from mcp_cost.core.limits import LIMITS

SHORT, WEEKLY, MODEL_WEEKLY = "short_window", "weekly", "model_weekly"
LENGTH_MS = {SHORT: 5 * HOUR_MS, WEEKLY: 7 * DAY_MS, MODEL_WEEKLY: 7 * DAY_MS}
SPEND_LIMIT = "spend_limit"  # A gateway's.
CONTEXT = "context"
ALLOWANCES = (*LENGTH_MS, SPEND_LIMIT)
ON_TRACK, TOO_FAST, UNKNOWN = "on_track", "too_fast", "unknown"
HEALTHY, MODERATE, LOW, CRITICAL = MODES = ("healthy", "moderate", "low", "critical")
MEASURED, CALIBRATED = "measured", "estimated-calibrated"
PLAN_DEFAULT, NO_SIGNAL = "estimated-plan-default", "none"
ANOTHERS = "it may be another account's"  # The doubt that a session's first response clears up.
TASK_SIZES = ("small", "medium", "large", "open-ended")
HEALTHY_ABOVE = 60  # Percent left.
_LARGE = TASK_SIZES[2:]

_NAMES = {
    "short_window": "5-hour window",
    "weekly": "weekly window",
    "spend_limit": "gateway's spend limit",
    "context": "context window",
    "member_day_usd": "daily share for you",
    "member_week_usd": "weekly share for you",
    "member_month_usd": "monthly share for you",
    "repository_day_usd": "daily limit for this repository",
    "repository_week_usd": "weekly limit for this repository",
    "repository_month_usd": "monthly limit for this repository",
    "cycles_usd": "Cycles budget",
}


class Advice(NamedTuple):
    exploration: str
    max_subagents: int
    validation: str
    broad_refactor: str
    checkpoint: str


ADVICE = {
    HEALTHY: Advice("normal", 4, "comprehensive", "yes", "no"),
    MODERATE: Advice(
        "focused", 2, "targeted, plus critical integration", "with strong reason", "no"
    ),
    LOW: Advice("targeted", 1, "targeted", "no", "after the next unit"),
    CRITICAL: Advice(
        "current task only", 0, "essential", "no", "now, with a continuation plan, then stop"
    ),
}


class Window(NamedTuple):
    key: str
    remaining: float | None  # Percent; None once use has passed the assumed budget.
    quality: str
    source: str
    resets_ms: int | None = None
    doubt: str = ""  # Why it may not reach `critical`.
    size: int = 0  # Weighted tokens, context tokens or microcents; 0 if unknown.
    model: str = ""
    applies: bool = True  # False for another model's window, or an ended session's context.
    stale: bool = False  # Its last figure is too old or too odd to act on.
    read_ms: int | None = None  # The date of that figure.
    reserve: float = 0  # The percentage at which the user has work stop.
    title: str = ""
    # The forecast. Mode, outlook, times and words all follow from these two.
    lasts: bool | None = None  # Until it resets. None if that cannot be told.
    runs_out_ms: int | None = None  # None while it lasts, if it will be too close to call.

    @property
    def name(self) -> str:
        if self.key == "model_weekly":
            return f"weekly {self.model or 'model'} window"
        if self.title:
            return self.title
        key = self.key.removeprefix("team_")
        own = f"{LIMITS[key].title} limit" if key in LIMITS else _NAMES.get(key, self.key)
        return f"team's {own}" if own != self.key and self.key.startswith("team_") else own

    @property
    def enforceable(self) -> bool:
        return self.key in ALLOWANCES and self.quality in (MEASURED, CALIBRATED) and not self.stale

    @property
    def outlook(self) -> str:
        if self.lasts is None or self.doubt or self.stale:
            return UNKNOWN
        return ON_TRACK if self.lasts else TOO_FAST

    @property
    def is_at_reserve(self) -> bool:
        return bool(self.reserve) and self.remaining is not None and self.remaining <= self.reserve


def left(used: float, size: float = 100) -> float:
    """The percentage that remains. Rounded, so that float error cannot cross a boundary."""
    return round(min(100, max(0, 100 - 100 * used / size)), 6) if size else 0.0


def in_dollars(
    key: str, limit: int | None, used: int, resets_ms: int | None, source: str
) -> Window:
    """A limit that nothing was spent against is no signal."""
    size = limit or 0
    applies = used > 0 or not size
    return Window(key, left(used, size), MEASURED, source, resets_ms, size=size, applies=applies)


def mode_of(window: Window | None, task_size: str = "medium") -> str:
    """A window that will last is healthy however little is left, and one that will not never is."""
    if window is None or window.remaining is None:
        return UNKNOWN
    remaining = 100 if window.lasts else window.remaining
    rank = (remaining <= HEALTHY_ABOVE or window.outlook == TOO_FAST) + (remaining < 30)
    rank += (remaining < 10) + (task_size in _LARGE)
    return MODES[min(rank, MODES.index(LOW if window.doubt else CRITICAL))]


def tightest(windows: Iterable[Window], task_size: str = "medium") -> Window | None:
    """The window that governs. A doubtful one yields to a sure one in a tighter mode."""
    return min(
        (window for window in windows if window.applies and window.remaining is not None),
        key=lambda w: (-MODES.index(mode_of(w, task_size)), w.outlook != TOO_FAST, w.remaining),
        default=None,
    )


def mode_now(windows: Iterable[Window]) -> str:
    return mode_of(tightest(windows))


def pace_now(windows: Iterable[Window]) -> str:
    """The mode to show a person, for whom a full context is another matter."""
    return mode_now(window for window in windows if window.key != CONTEXT)


def outlook(windows: Iterable[Window]) -> tuple[str, Window | None]:
    """Whether all of them will last, and the window that says so."""
    counted = [window for window in windows if window.applies and window.key != CONTEXT]
    if first := tightest(window for window in counted if window.outlook == TOO_FAST):
        return TOO_FAST, first
    # Neither the 5-hour window nor a dollar limit says that a subscriber's week will last.
    own = [window for window in counted if window.key in ALLOWANCES] or counted
    good = tightest(w for w in own if w.outlook == ON_TRACK and w.key != SHORT)
    return (ON_TRACK, good) if good and mode_now(counted) == HEALTHY else (UNKNOWN, None)


def advice_for(mode: str, task_size: str = "medium") -> Advice:
    if mode == UNKNOWN:
        mode = MODES[task_size in _LARGE]
    advice = ADVICE[mode]
    if task_size == "small" and mode in (HEALTHY, MODERATE):
        return advice._replace(validation=ADVICE[LOW].validation)
    if task_size == "open-ended" and advice.checkpoint == "no":
        return advice._replace(checkpoint=ADVICE[LOW].checkpoint)
    return advice


def subagent_cap(windows: Iterable[Window]) -> tuple[int, Window] | None:
    """How many subagents may run at once, and the window that says so. None if it is advice."""
    window = tightest(window for window in windows if window.enforceable)
    if window is None or mode_of(window) not in (LOW, CRITICAL):
        return None
    return ADVICE[mode_of(window)].max_subagents, window
