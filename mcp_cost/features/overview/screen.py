"""Spend by app, the last 30 days, what binds first, who needs a person, and the next step."""

from __future__ import annotations

import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from mcp_cost import apps, clock
from mcp_cost.cli.workspace import Workspace
from mcp_cost.controls.sessions import view_of
from mcp_cost.core import windows
from mcp_cost.core.limits import LIMITS
from mcp_cost.core.windows import Window
from mcp_cost.errors import UserError
from mcp_cost.guard import listeners
from mcp_cost.guard.check import View
from mcp_cost.ledger.sums import SLOT_MS
from mcp_cost.money import USD, show_usd
from mcp_cost.spend import queries, summary, words
from mcp_cost.spend.scope import Calendar, Filters, Scope
from mcp_cost.spend.summary import Figures, Summary
from mcp_cost.text import printable

DAYS = 30
MOST_WAITING = 3
_CHART_ROWS, _EIGHTHS = 4, " ▁▂▃▄▅▆▇█"
_UNUSUAL_USD = 5 * USD  # A day is worth explaining from here, if it is also twice the usual.
_EVERYDAY = {
    "step_usd": "a prompt",
    "session_usd": "a session",
    "day_usd": "a day",
    "week_usd": "a week",
    "month_usd": "a month",
}


def render(here: Workspace) -> str:
    here.warn_of_config_problems()
    here.catch_up()
    view = view_of(here.db, here.paths, here.env, here.now_ms, "", here.project)
    calendar, width = Filters().calendar(view.settings), shutil.get_terminal_size().columns
    periods = ("today", "month", f"{DAYS}d")
    scopes = [Filters(period).times(calendar, here.now_ms) for period in periods]
    spent = [_by_app(view, scope) for scope in scopes]
    by_day = _by_day(view, scopes[-1], calendar)
    used = list(dict.fromkeys(app for one in spent[::-1] for (app,) in one.rows))
    guarded = [app.name for app in apps.having("setup") if _is_guarded(app, used, here)]

    figures = [*_table(used, guarded, spent), "", *_chart(by_day, width)] if used else []
    waiting = [line for some in listeners.gather("needs_person", view) for line in some]
    if len(waiting) > MOST_WAITING + 1:
        waiting[MOST_WAITING:] = [f"{len(waiting) - MOST_WAITING} more: see `mcp-cost watch`."]
    facts = [
        *([] if used else [("Spend", _nothing_lately(view, calendar))]),
        *(("This month", note) for note in _payers(spent[1].totals)),
        *([("Limits", _limits(view))] if guarded else []),
        *(("Tightest", line) for line in _tightest(here, used, guarded)),
        *(("Needs you", line) for line in waiting),
        ("Next", _next_step(view, used, guarded, list(by_day.values()))),
    ]
    lines = [_labelled(label, text, width) for label, text in facts]
    unpriced = summary.unpriced(view, spent[-1].totals)
    notes = [*words.price_notes(unpriced), "`mcp-cost --help` lists the commands."]
    footer = textwrap.fill(" ".join(notes if used else notes[-1:]), width, break_on_hyphens=False)
    return "\n".join([*figures, *[""] * bool(figures), *lines, "", footer])


def _is_guarded(app: apps.App, used: Sequence[str], here: Workspace) -> bool:
    """An app's set-up is slow to import, so one that is plainly not in use is not asked."""
    if app.name not in (apps.NAMES[0], *used) and not shutil.which(app.program):
        return False
    try:
        return app.setup(here.env).is_installed()
    except UserError:  # Its settings cannot be read. `install` and `doctor` say why.
        return False


def _by_app(view: View, scope: Scope) -> Summary:
    return summary.gather(["app"], queries.cells(view.db, ["app"], scope))


def _by_day(view: View, scope: Scope, calendar: Calendar) -> dict[str, int]:
    days, at_ms = {}, scope.since_ms
    while at_ms < scope.until_ms:
        days[calendar.name("day", at_ms)] = 0
        at_ms = calendar.bounds("day", at_ms)[1]
    for cell in queries.cells(view.db, ["slot"], scope):
        days[calendar.name("day", cell.group[0] * SLOT_MS)] += cell.cost
    return days


def _table(used: Sequence[str], guarded: Sequence[str], spent: Sequence[Summary]) -> Iterator[str]:
    rows = [["", "Today", "This month", f"{DAYS} days", ""]]
    for app in used:
        costs = (show_usd(one.rows.get((app,), Figures()).cost) for one in spent)
        mark = "not guarded" if app in apps.NAMES and app not in guarded else ""
        rows.append([words.app_title(app), *costs, mark])
    if len(used) > 1:
        rows.append(["Total", *(show_usd(one.totals.cost) for one in spent), ""])
    first, *widths, _ = (max(map(len, column)) for column in zip(*rows))
    for name, *amounts, mark in rows:
        yield "  ".join([name.ljust(first), *map(str.rjust, amounts, widths), mark]).rstrip()


def _chart(by_day: dict[str, int], width: int) -> Iterator[str]:
    """Drawn by hand, since importing a library would take longer than the rest of the screen."""
    top = max(1, *by_day.values())
    label = show_usd(top)
    thick = 2 if len(label) + 1 + 2 * DAYS <= width else 1
    heights = [-(-cost * 8 * _CHART_ROWS // top) for cost in by_day.values()]
    for row in reversed(range(_CHART_ROWS)):
        bars = "".join(_EIGHTHS[max(0, min(8, h - 8 * row))] * thick for h in heights)
        yield f"{label if row == _CHART_ROWS - 1 else '':>{len(label)}} {bars}".rstrip()
    yield " " * (len(label) + 1) + next(iter(by_day)).ljust(thick * DAYS - 5) + "today"


def _nothing_lately(view: View, calendar: Calendar) -> str:
    ever = _by_app(view, Scope()).totals
    if not ever.costs:
        return "No coding agent has any history yet. `mcp-cost report` says where it looks."
    before = f"{show_usd(ever.cost)} up to {calendar.name('day', ever.last_ms)}"
    return f"Nothing in the last {DAYS} days, and {before}: see `mcp-cost report`."


def _payers(month: Figures) -> list[str]:
    """Only where some of the figures above are known not to be a bill."""
    return words.payer_note(month) if month.cost != month.paid_by("unknown") else []


def _limits(view: View) -> str:
    if view.mode != "enforce":
        return f"None is enforced now: the mode is {view.mode}."
    limits = [
        f"{LIMITS[key].show(limit).removesuffix('.00')} {per}"
        for key, per in _EVERYDAY.items()
        if (limit := view.limit(key)) is not None
    ]
    return f"{', '.join(limits) or 'None by the day'}. `mcp-cost limit` lists and changes them."


def _tightest(here: Workspace, used: Sequence[str], guarded: Sequence[str]) -> list[str]:
    """Each app has its own allowance, and a limit binds only where something is guarded."""
    found: dict[Window, str] = {}
    for app in filter({*guarded, *used}.__contains__, apps.NAMES):
        view = view_of(here.db, here.paths, here.env, here.now_ms, "", here.project)
        view.state.app = app
        for window in listeners.windows(view):
            if window.key in windows.ALLOWANCES:
                found.setdefault(window, app)
            elif app in guarded and window.resets_ms:
                found[window] = ""
    if not (first := windows.tightest(found)) or first.remaining is None:
        return []
    about = "" if first.quality == windows.MEASURED else "About "
    if app := found[first]:
        text = f"{about}{int(first.remaining)}% of {words.app_title(app)}'s {first.name} is left."
    else:
        left = show_usd(round(first.size * first.remaining / 100))
        text = f"{left} of the {first.name} of {show_usd(first.size)} is left."
    if first.resets_ms:
        text += f" It resets in {clock.show_duration(first.resets_ms - here.now_ms)}."
    return [text + " At this pace it will not last." * (first.outlook == windows.TOO_FAST)]


def _next_step(view: View, used: Sequence[str], guarded: Sequence[str], days: Sequence[int]) -> str:
    # What `uvx` and `pipx run` make lies in a cache, which they mark as one.
    if not guarded and any((p / "CACHEDIR.TAG").exists() for p in Path(sys.prefix).parents):
        return (
            "To set limits, keep this temporary copy: give the same address to `uv tool install` "
            "or `pipx install`, then run its `install` command."
        )
    able = {app.name: app for app in apps.having("setup")}
    for name in used if guarded else dict.fromkeys([*used, *able]):
        if name in able and name not in guarded and able[name].setup(view.env).is_here():
            return f"Put {able[name].title} under limits with `{able[name].installer}`."
    if not guarded:
        return "Nothing is under limits yet. `mcp-cost install` sets that up."
    usual = sum(days[:-1]) / max(1, sum(map(bool, days[:-1])))
    if usual and days[-1] > max(_UNUSUAL_USD, 2 * usual):
        return "Today has cost over twice the usual. `mcp-cost why today` says what changed."
    if offered := listeners.gather("next_step", view):
        return str(offered[0])
    if used:
        return "`mcp-cost why month` shows what the money paid for."
    return "Start a session. mcp-cost is silent until a limit is near."


def _labelled(label: str, text: str, width: int) -> str:
    """A command is kept on one line, so that it can be copied."""
    pieces = printable(text, 600).split("`")
    joined = "`".join(
        piece.replace(" ", "\0") if n % 2 else piece for n, piece in enumerate(pieces)
    )
    head = label.ljust(12)
    return textwrap.fill(
        joined,
        max(30, width),
        initial_indent=head,
        subsequent_indent=" " * len(head),
        break_long_words=False,
        break_on_hyphens=False,
    ).replace("\0", " ")
