"""Word the status line, and fit it to the terminal."""

from __future__ import annotations

import os

from mcp_cost import clock
from mcp_cost.core import binding
from mcp_cost.core import windows as pace
from mcp_cost.core.limits import LIMITS
from mcp_cost.core.periods import WINDOW_MINUTES
from mcp_cost.core.standing import Gauge
from mcp_cost.core.windows import LENGTH_MS, SHORT, Window
from mcp_cost.errors import UserError
from mcp_cost.files import read_small
from mcp_cost.guard import parts
from mcp_cost.hints import NamedTuple
from mcp_cost.ledger import gauges
from mcp_cost.ledger.view import View
from mcp_cost.money import USD, show_usd
from mcp_cost.paths import Paths
from mcp_cost.store import sums
from mcp_cost.text import printable

PLAIN, GREEN, AMBER, RED = 0, 32, 33, 31  # As the terminal numbers them.
MARK = "# mcp-cost status line"  # A shell comment that ends the command we install.
_SEPARATOR = " | "
_MODE_COLOURS = dict(zip(pace.MODES, (GREEN, GREEN, AMBER, RED)))
_ALWAYS = ("session_usd", "rate_usd_per_min", "step_usd")
_LABELS = {
    **{key: row.title for key, row in LIMITS.items()},
    "project_month_usd": "project",
    "session_output_tokens": "output",
}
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
    """Whether the user's settings name the full line, even if they are broken otherwise."""
    try:
        return MARK.encode() in (read_small(settings_file(paths)) or b"")
    except UserError:
        return False


def compact(view: View) -> str:
    """Only what is worth a glance. The relay has neither colours nor a width."""
    windows = parts.windows(view)
    session = next(gauge for gauge in gauges.measure(view) if gauge.key == "session_usd")
    state, mode = _state(view), _mode(windows)
    texts = [state.text] if state.colour != GREEN else []
    texts.append(_spend(session).text)
    known = {window.key: window for window in windows if window.remaining is not None}
    texts += [_share(view, known[key]).text for key in ("context", SHORT) if key in known]
    return _SEPARATOR.join([*texts, mode.text] if mode.brief != pace.HEALTHY else texts)


def full(view: View, windows: list[Window], columns: int, *, colour: bool) -> str:
    measured = {gauge.key: gauge for gauge in gauges.measure(view, every=True)}
    pieces = [_state(view), *(_spend(measured[key]) for key in _ALWAYS)]
    others = [
        _spend(g) for key, g in measured.items() if key not in _ALWAYS and key.endswith("_usd")
    ]
    pieces += [piece for piece in others if piece.colour in (AMBER, RED)]
    known = {window.key: window for window in windows if window.remaining is not None}
    if "context" in known:
        pieces.append(_share(view, known["context"]))
    pieces.append(_mode(windows))
    if SHORT in known:
        pieces.append(_slot(view, known[SHORT]))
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
    state, stance = view.state, view.stance
    if stop := view.stop:
        key = stop.keys[0]
        reason = f"{LIMITS[key].title} limit" if key in LIMITS else key.replace("_usd", " limit")
        reason = "reserve" if key == "pace.reserve_percent" else printable(reason, 30)
        text = f"halted: {reason.replace('_', ' ')}"
        return Piece(text, text, RED, 99)
    if stance == "paused":
        lasts = clock.show_duration(binding.pause_ends_ms(state) - view.now_ms)
        return Piece(f"paused for {lasts}", "paused", AMBER, 99)
    if stance != "enforce":
        text = "observing" if stance == "observe" else "off"
        return Piece(text, text, AMBER, 99)
    if not state.way and gauges.samples(view, ""):
        return Piece("active, but no hook has run", "no hooks", AMBER, 99)
    return Piece("active", "active", GREEN, 99)


def _spend(gauge: Gauge) -> Piece:
    per, unit = (WINDOW_MINUTES, "/min") if gauge.key == "rate_usd_per_min" else (1, "")
    label, used = _LABELS[gauge.key], show_usd(gauge.used // per)
    worth = {"session_usd": 8, "step_usd": 3}.get(gauge.key, 2)
    if gauge.limit is None:
        text = f"{label} {used}{unit}"
        return Piece(text, text, PLAIN, worth if gauge.key == "session_usd" else 1)
    limit = show_usd(gauge.limit // per).removesuffix(".00")
    brief = f"{used}/{limit}" if gauge.key == "session_usd" else f"{label} {used}{unit}"
    shade = _colour(100 - pace.left(gauge.used, gauge.limit), 60, 90)
    return Piece(f"{label} {used} of {limit}{unit}", brief, shade, worth)


def _share(view: View, window: Window) -> Piece:
    used = 100 - (window.remaining or 0)
    share = f"{'' if window.quality == pace.MEASURED else '~'}{used:.0f}%"
    if window.key == SHORT:
        return Piece(f"5h {share}", f"5h {share}", _MODE_COLOURS[pace.mode_of(window)], 5)
    marks = (view.settings[f"context.{name}_percent"] for name in ("warn", "handoff"))
    return Piece(f"context {share}", f"ctx {share}", _colour(used, *marks), 6)


def _slot(view: View, window: Window) -> Piece:
    """The 5-hour window in dollars: what was spent in it, over the share that this took."""
    piece, used = _share(view, window), 100 - (window.remaining or 0)
    if window.quality != pace.MEASURED or not window.resets_ms:
        return piece
    spent = sums.cost_between(
        view.db, window.resets_ms - LENGTH_MS[SHORT], view.now_ms + clock.HOUR_MS
    )
    if used < _LEAST_SHARE or spent < _LEAST_SPEND:
        return piece._replace(text=f"5h calibrating, {used:.0f}%")
    whole = 100 * spent / used
    about = f"${whole / USD:,.0f}" if whole >= 10 * USD else show_usd(round(whole))
    return piece._replace(text=f"5h {show_usd(spent)} of about {about}, {round(used, 1):g}%")


def _mode(windows: list[Window]) -> Piece:
    mode = pace.mode_now(windows)
    return Piece(f"pace {mode}", mode, _MODE_COLOURS[mode], 7)


def _colour(used: float, amber_from: float | None, red_from: float | None) -> int:
    if red_from is not None and used >= red_from:
        return RED
    return AMBER if amber_from is not None and used >= amber_from else GREEN
