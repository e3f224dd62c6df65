"""Draw the sessions: two lines each, and a third that says why, if one is held up."""

from __future__ import annotations

import textwrap

from rich.cells import cell_len
from rich.text import Text

from mcp_cost import clock
from mcp_cost.controls import sessions, status
from mcp_cost.core.limits import SHARE, WEEK_SHARE
from mcp_cost.core.standing import Gauge
from mcp_cost.core.windows import ANOTHERS, MEASURED, SHORT, WEEKLY
from mcp_cost.features.watch import live
from mcp_cost.features.watch.live import LiveSession
from mcp_cost.money import show_usd
from mcp_cost.spend import words
from mcp_cost.text import plural, printable

NOTHING = "No guarded session is running. `mcp-cost doctor` says why, if one should be."
_STYLES = dict(zip(live.ACTIVITIES, ("bold yellow", "bold red", "yellow", "green", "dim")))
_SHARED = {"day_usd": "today", "week_usd": "this week", "month_usd": "this month"}
_SHARES = {SHORT: "5 hours", WEEKLY: "week"}
_MODES = {"paused": "limits off", "off": "limits off", "observe": "observing"}
_WIDEST = 120


def blocks(
    found: list[LiveSession], width: int, chosen: LiveSession | None = None
) -> list[list[Text]]:
    width = min(width, _WIDEST)
    projects = words.short_names({one.view.state.project for one in found})
    spends = [_spend(one) for one in found]
    widest = max((cell_len(spend.plain) for spend in spends), default=0)
    drawn = []
    for one, spend in zip(found, spends):
        state, doing = one.view.state, one.activity
        title = Text(one.title or "(no title yet)", "bold" if one is chosen else "")
        title.truncate(max(8, width - widest - 13), overflow="ellipsis", pad=True)
        spend.align("right", widest)
        mark = "> " if one is chosen else "  "
        lines = [Text.assemble(mark, (f"{doing:9}", _STYLES[doing]), title, "  ", spend)]
        project = projects[state.project] + f" ({one.branch})" * bool(one.branch)
        about = [sessions.short_id(state.session), sessions.app_title(state.app), *_going(one)]
        room = width - 13 - cell_len(", ".join(about))
        about.insert(2, printable(project, max(12, room)))
        lines.append(Text(" " * 11 + ", ".join(about), "dim"))
        why = textwrap.wrap(printable(live.reason(one.view, doing), 300), max(10, width - 11))
        drawn.append([*lines, *(Text(" " * 11 + line) for line in why)])
    return drawn


def totals(found: list[LiveSession]) -> list[Text]:
    """What the sessions share: each app's allowance, and the machine's dollar limits."""
    lines: dict[tuple[str, str], Text] = {}
    for one in sorted(found, key=lambda one: -one.view.state.seen_ms):
        known = [
            w
            for w in one.windows
            if w.key in _SHARES and w.remaining is not None and w.doubt != ANOTHERS
        ]
        for window in known:
            about = "" if window.quality == MEASURED else "about "
            used = 100 - (window.remaining or 0)
            text = f"{sessions.app_title(one.view.state.app)}, {_SHARES[window.key]}: "
            text += f"{about}{used:.0f}% used"
            if window.resets_ms:
                when = clock.show_moment(window.resets_ms, one.view.now_ms, one.view.settings.zone)
                text += f", resets {when}"
            lines.setdefault((one.view.state.app, window.key), Text(text, _shade(used / 100)))
    shared = [
        Text.assemble(f"All sessions {_SHARED[key]}: ", _of(gauge.used, gauge.limit))
        for one in found[:1]
        for key, gauge in one.gauges.items()
        if key == "day_usd" or (key in _SHARED and gauge.limit is not None)
    ]
    return [*(lines[key] for key in sorted(lines)), *shared]


def _going(one: LiveSession) -> list[str]:
    view, said = one.view, [plural(one.agents, "agent")] * bool(one.agents)
    said += ["nested"] * view.state.nested
    if one.until_ms and "until" not in view.state.queue.waiting_for:
        said.append(f"until {clock.show_moment(one.until_ms, view.now_ms, view.settings.zone)}")
    elif view.mode in _MODES:
        said.append(_MODES[view.mode])
    elif one.runway:
        said.append(f"{clock.show_duration(one.runway[0])} left")
    return said


def _spend(one: LiveSession) -> Text:
    """Against the limit that is in its way, or else the one that binds first."""
    in_the_way = [one.gauges[key] for key in one.keys if key in one.gauges]
    if limited := [gauge for gauge in in_the_way if gauge.limit is not None]:
        return _against(limited[0])
    if first := status.tightest(one.view):
        return _of(first.used, first.limit).append(f" {first.name}")
    share = one.gauges[WEEK_SHARE]
    return _against(share) if share.limit else _of(one.gauges["session_usd"].used, None)


def _against(gauge: Gauge) -> Text:
    row, limit = gauge.row, gauge.limit or 0
    if row.is_total:
        return _of(gauge.used, limit).append(f" {row.title} limit")
    what = "of the week, this step" if row.unit == SHARE else f"{row.title} limit"
    text = f"{row.show(gauge.used).removesuffix('/min')} of {row.show(limit)} {what}"
    return Text(text, _shade(gauge.used / limit if limit else 1))


def _of(used: int, limit: int | None) -> Text:
    if limit is None:
        return Text(show_usd(used))
    text = f"{show_usd(used)} of {show_usd(limit).removesuffix('.00')}"
    return Text(text, _shade(used / limit if limit else 1))


def _shade(share: float) -> str:
    return "red" if share >= 0.9 else "yellow" if share >= 0.6 else ""
