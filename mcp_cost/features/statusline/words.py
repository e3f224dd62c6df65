"""Word the status line, and fit it to the terminal."""

from __future__ import annotations

import os
from functools import partial
from typing import NamedTuple

from mcp_cost import clock
from mcp_cost.apps.claude_code import APP
from mcp_cost.controls.sessions import is_running
from mcp_cost.core import binding
from mcp_cost.core import windows as pace
from mcp_cost.core.limits import LIMITS, WEEK_SHARE
from mcp_cost.core.periods import WINDOW_MINUTES
from mcp_cost.core.standing import Gauge
from mcp_cost.core.windows import LENGTH_MS, MODEL_WEEKLY, SHORT, SPEND_LIMIT, WEEKLY, Window
from mcp_cost.errors import UserError
from mcp_cost.files import read_small
from mcp_cost.guard import facts, listeners
from mcp_cost.guard.check import View
from mcp_cost.ledger import sums
from mcp_cost.money import USD, show_usd
from mcp_cost.paths import Paths
from mcp_cost.text import printable

PLAIN, GREEN, AMBER, RED = 0, 32, 33, 31  # As the terminal numbers them.
MARK = "# mcp-cost status line"  # A shell comment that ends the command we install.
RECORD_ONLY = ", recording only"  # After the mark, where the command draws nothing of ours.
_SEPARATOR = " | "
_MODE_COLOURS = dict(zip((pace.UNKNOWN, *pace.MODES), (PLAIN, GREEN, GREEN, AMBER, RED)))
_ALWAYS = ("session_usd", "rate_usd_per_min", "step_usd")
_ALLOWANCES = {WEEKLY: "week", MODEL_WEEKLY: "week", SPEND_LIMIT: "gateway", SHORT: "5h"}
_LABELS = {
    "project_month_usd": "project",
    "session_output_tokens": "output",
}
_REASONS = {"pace.reserve_percent": "reserve", "stop": "from a terminal"}
# Below these, dividing the one by the other says nothing.
_LEAST_SHARE, _LEAST_SPEND = 0.5, USD // 20


class Piece(NamedTuple):
    text: str
    brief: str
    colour: int
    worth: int  # The least goes first when there is no room.


def settings_file(paths: Paths) -> str:
    return os.path.join(paths.claude_dir, "settings.json")


def is_installed(paths: Paths) -> bool:
    """Whether the user's settings name our command, even if they are broken otherwise."""
    return MARK.encode() in _settings(paths)


def is_drawn(paths: Paths) -> bool:
    settings = _settings(paths)
    return MARK.encode() in settings and f"{MARK}{RECORD_ONLY}".encode() not in settings


def _settings(paths: Paths) -> bytes:
    try:
        return read_small(settings_file(paths)) or b""
    except UserError:
        return b""


def compact(view: View) -> str:
    """Only what is worth a glance. The relay has neither colours nor a width."""
    windows = listeners.windows(view)
    measured = {gauge.key: gauge for gauge in facts.measure(view)}
    session, state, mode = measured["session_usd"], _state(view), _mode(windows)
    pieces = [state] if state.colour != GREEN else []
    pieces += [*map(partial(_allowance, view), _allowances(windows)), _spend(session)]
    pieces += _step_share(measured[WEEK_SHARE]) if WEEK_SHARE in measured else []
    pieces += _context(view, windows)
    pieces += [mode] if mode.brief not in (pace.HEALTHY, pace.UNKNOWN) else []
    return _SEPARATOR.join(piece.text for piece in pieces)


def full(view: View, windows: list[Window], columns: int, *, colour: bool) -> str:
    measured = {gauge.key: gauge for gauge in facts.measure(view, every=True)}
    # The relay says why and for how long, on a line of its own.
    waits = view.state.queue.waiting and is_running(view.state)
    state = Piece("waiting", "waiting", AMBER, 99) if waits else _state(view)
    pieces = [state, *(_in_dollars(view, window) for window in _allowances(windows))]
    pieces += [_spend(measured[key]) for key in _ALWAYS]
    others = [
        _spend(g) for key, g in measured.items() if key not in _ALWAYS and key.endswith("_usd")
    ]
    pieces += [piece for piece in others if piece.colour in (AMBER, RED)]
    pieces += [*_step_share(measured[WEEK_SHARE]), *_context(view, windows), _mode(windows)]
    return _SEPARATOR.join(
        f"\033[{piece.colour}m{piece.text}\033[0m" if colour and piece.colour else piece.text
        for piece in _fit(pieces, columns)
    )


def _fit(pieces: list[Piece], columns: int) -> list[Piece]:
    """Shorten the pieces, then drop them, starting each time with the one least worth its room."""
    kept = dict(enumerate(pieces))
    order = sorted(kept, key=lambda n: kept[n].worth + 10 * (kept[n].colour in (AMBER, RED)))
    for index, drop in [*((n, False) for n in order), *((n, True) for n in order[:-1])]:
        if len(_SEPARATOR.join(piece.text for piece in kept.values())) <= columns:
            break
        piece = kept.pop(index)
        if not drop:
            kept[index] = piece._replace(text=piece.brief)
    return [kept[n]._replace(text=printable(kept[n].text, columns)) for n in sorted(kept)]


def _state(view: View) -> Piece:
    state, mode = view.state, view.mode
    if stop := view.stop:
        key = stop.keys[0]
        reason = f"{LIMITS[key].title} limit" if key in LIMITS else key.replace("_usd", " limit")
        reason = _REASONS.get(key) or printable(reason, 30)
        text = f"halted: {reason.replace('_', ' ')}"
        return Piece(text, text, RED, 99)
    if mode == "paused":
        lasts = clock.show_duration(binding.pause_ends_ms(state) - view.now_ms)
        return Piece(f"limits off for {lasts}", "limits off", AMBER, 99)
    if mode != "enforce":
        text = "observing" if mode == "observe" else "off"
        return Piece(text, text, AMBER, 99)
    if not state.way and facts.samples(view, ""):
        return Piece("active, but no hook has run", "no hooks", AMBER, 99)
    return Piece("active", "active", GREEN, 99)


def _spend(gauge: Gauge) -> Piece:
    per, unit = (WINDOW_MINUTES, "/min") if gauge.key == "rate_usd_per_min" else (1, "")
    label, used = _LABELS.get(gauge.key, gauge.row.title), show_usd(gauge.used // per)
    worth = {"session_usd": 8, "step_usd": 3}.get(gauge.key, 2)
    if gauge.limit is None:
        text = f"{label} {used}{unit}"
        return Piece(text, text, PLAIN, worth if gauge.key == "session_usd" else 1)
    limit = show_usd(gauge.limit // per).removesuffix(".00")
    brief = f"{used}/{limit}" if gauge.key == "session_usd" else f"{label} {used}{unit}"
    shade = _colour(100 - pace.left(gauge.used, gauge.limit), 60, 90)
    return Piece(f"{label} {used} of {limit}{unit}", brief, shade, worth)


def _step_share(gauge: Gauge) -> list[Piece]:
    """Only once it nears its limit."""
    if not gauge.limit:
        return []
    used, shade = gauge.row.show(gauge.used), _colour(100 * gauge.used / gauge.limit, 60, 90)
    text = f"step {used} of the week, of {gauge.row.show(gauge.limit)} allowed"
    return [] if shade == GREEN else [Piece(text, f"step {used}", shade, 3)]


def _context(view: View, windows: list[Window]) -> list[Piece]:
    marks = [view.settings[f"context.{name}_percent"] for name in ("warn", "handoff")]
    shares = [100 - (window.remaining or 0) for window in windows if window.key == "context"]
    return [Piece(f"context {n:.0f}%", f"ctx {n:.0f}%", _colour(n, *marks), 6) for n in shares]


def _allowances(windows: list[Window]) -> list[Window]:
    """The week first."""
    known = {
        window.key: window
        for window in windows
        if window.applies and window.remaining is not None and window.doubt != pace.ANOTHERS
    }
    return [known[key] for key in _ALLOWANCES if key in known]


def _allowance(view: View, window: Window) -> Piece:
    label = f"{window.model} {_ALLOWANCES[window.key]}".strip()
    about = "" if window.quality == pace.MEASURED else "~"
    text = f"{label} {about}{100 - (window.remaining or 0):.0f}%"
    colour, worth = _MODE_COLOURS[pace.mode_of(window)], 5 if window.key == SHORT else 9
    if window.outlook == pace.TOO_FAST and window.remaining and window.runs_out_ms:
        soon = window.runs_out_ms - view.now_ms < clock.DAY_MS
        then = (window.runs_out_ms, view.settings.zone)
        when = f"~{clock.show_roughly(*then)}" if soon else f"{clock.local(*then):%a}"
        colour = RED if colour == RED else AMBER
        ends = "at reserve" if window.reserve else "runs out"
        when = "now" if window.is_at_reserve else when
        return Piece(f"{text}, {ends} {when}", f"{text} too fast", colour, worth)
    on_track = window.outlook == pace.ON_TRACK and window.key != SHORT
    return Piece(f"{text}, on track" if on_track else text, text, colour, worth)


def _in_dollars(view: View, window: Window) -> Piece:
    """The 5-hour window in dollars: what was spent in it, over the share that this took."""
    piece, used = _allowance(view, window), 100 - (window.remaining or 0)
    if window.key != SHORT:
        return piece
    if window.quality != pace.MEASURED or not window.resets_ms:
        return piece
    spent = sums.cost_between(
        view.db, window.resets_ms - LENGTH_MS[SHORT], view.now_ms + clock.HOUR_MS, APP.name
    )
    warning = "".join(piece.text.partition(",")[1:])
    if used < _LEAST_SHARE or spent < _LEAST_SPEND:
        return piece._replace(text=f"5h calibrating, {used:.0f}%{warning}")
    whole = 100 * spent / used
    about = f"${whole / USD:,.0f}" if whole >= 10 * USD else show_usd(round(whole))
    text = f"5h {show_usd(spent)} of about {about}, {round(used, 1):g}%{warning}"
    return piece._replace(text=text)


def _mode(windows: list[Window]) -> Piece:
    mode = pace.pace_now(window for window in windows if window.doubt != pace.ANOTHERS)
    return Piece(f"pace {mode}", mode, _MODE_COLOURS[mode], 7)


def _colour(used: float, amber_from: float | None, red_from: float | None) -> int:
    if red_from is not None and used >= red_from:
        return RED
    return AMBER if amber_from is not None and used >= amber_from else GREEN
