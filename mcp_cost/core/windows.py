"""From what is left in each window to a way of working."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from mcp_cost.clock import DAY_MS, HOUR_MS
from mcp_cost.core.limits import LIMITS

SHORT, WEEKLY, MODEL_WEEKLY = "short_window", "weekly", "model_weekly"
LENGTH_MS = {SHORT: 5 * HOUR_MS, WEEKLY: 7 * DAY_MS, MODEL_WEEKLY: 7 * DAY_MS}
SPEND_LIMIT = "spend_limit"  # A gateway's.
ALLOWANCES = (*LENGTH_MS, SPEND_LIMIT)
ON_TRACK, TOO_FAST, UNKNOWN = "on_track", "too_fast", "unknown"
HEALTHY, MODERATE, LOW, CRITICAL = MODES = ("healthy", "moderate", "low", "critical")
MEASURED, CALIBRATED = "measured", "estimated-calibrated"
PLAN_DEFAULT, NO_SIGNAL = "estimated-plan-default", "none"
ANOTHERS = "it may be another account's"  # The doubt that a session's first response clears up.
TASK_SIZES = ("small", "medium", "large", "open-ended")

_NAMES = {
    "short_window": "5-hour window",
    "weekly": "weekly window",
    "spend_limit": "gateway's spend limit",
    "context": "context window",
    **{key: f"{row.title} limit" for key, row in LIMITS.items()},
    "member_day_usd": "daily share for you",
    "member_week_usd": "weekly share for you",
    "member_month_usd": "monthly share for you",
    "repository_day_usd": "daily limit for this repository",
    "repository_week_usd": "weekly limit for this repository",
    "repository_month_usd": "monthly limit for this repository",
    "cycles_usd": "Cycles budget",
}


class Way(NamedTuple):
    exploration: str
    max_subagents: int
    validation: str
    broad_refactor: str
    checkpoint: str


WAYS = {
    HEALTHY: Way("normal", 4, "comprehensive", "yes", "no"),
    MODERATE: Way("focused", 2, "targeted, plus critical integration", "with strong reason", "no"),
    LOW: Way("targeted", 1, "targeted", "no", "after the next unit"),
    CRITICAL: Way(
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
    outlook: str = UNKNOWN
    runs_out_ms: int | None = None
    expiring: bool = False  # It resets before it can run out, so there is nothing to save.

    @property
    def name(self) -> str:
        if self.key == "model_weekly":
            return f"weekly {self.model or 'model'} window"
        own = _NAMES.get(self.key.removeprefix("team_"), self.key)
        return f"team's {own}" if own != self.key and self.key.startswith("team_") else own

    @property
    def enforceable(self) -> bool:
        return self.key in ALLOWANCES and self.quality in (MEASURED, CALIBRATED) and not self.stale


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
    remaining = 100 if window is None or window.remaining is None else window.remaining
    rank = (remaining <= 60) + (remaining < 30) + (remaining < 10)
    rank += task_size in ("large", "open-ended")
    return MODES[min(rank, MODES.index(LOW if window and window.doubt else CRITICAL))]


def tightest(windows: Iterable[Window], task_size: str = "medium") -> Window | None:
    """The window that governs. A doubtful one yields to a sure one in a tighter mode."""
    return min(
        (window for window in windows if window.applies and window.remaining is not None),
        key=lambda window: (-MODES.index(mode_of(window, task_size)), window.remaining),
        default=None,
    )


def mode_now(windows: Iterable[Window]) -> str:
    return mode_of(tightest(windows))


def pace_now(windows: Iterable[Window]) -> str:
    """The mode to show a person, for whom a full context is another matter."""
    return mode_now(window for window in windows if window.key != "context")


def outlook(windows: Iterable[Window]) -> tuple[str, Window | None]:
    """Whether the allowance will last, and the window that says so.

    The 5-hour window can spoil the outlook, but says too little to make it good.
    """
    known = [window for window in windows if window.applies and window.outlook != UNKNOWN]
    telling = [window for window in known if window.outlook == TOO_FAST or window.key != SHORT]
    window = max(telling, key=lambda w: (w.outlook == TOO_FAST, w.key != SHORT), default=None)
    return window.outlook if window else UNKNOWN, window


def way_for(mode: str, task_size: str = "medium") -> Way:
    way = WAYS[mode]
    if task_size == "small" and mode in (HEALTHY, MODERATE):
        return way._replace(validation=WAYS[LOW].validation)
    if task_size == "open-ended" and way.checkpoint == "no":
        return way._replace(checkpoint=WAYS[LOW].checkpoint)
    return way


def subagent_cap(windows: Iterable[Window]) -> tuple[int, Window] | None:
    """How many subagents may run at once, and the window that says so. None if it is advice."""
    window = tightest(window for window in windows if window.enforceable and not window.expiring)
    if window is None or mode_of(window) not in (LOW, CRITICAL):
        return None
    return WAYS[mode_of(window)].max_subagents, window


def within_reserve(windows: Iterable[Window], reserves: Mapping[str, float]) -> Window | None:
    """Of the windows that are down to the user's reserve, the last to reset."""
    sure = (w for w in windows if w.applies and w.enforceable and not w.doubt)
    reached = (
        w for w in sure if w.remaining is not None and w.remaining <= reserves.get(w.key, -1)
    )
    return max(reached, key=lambda window: window.resets_ms or 0, default=None)
