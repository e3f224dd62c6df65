"""`/mcp-cost:report` and `/mcp-cost:why`. The guard answers them: standard library only."""

from __future__ import annotations

import shlex
import time

from mcp_cost.apps.claude_code.history import transcripts
from mcp_cost.errors import UserError
from mcp_cost.features.reports import summary, week, words
from mcp_cost.features.reports.queries import Scope
from mcp_cost.features.reports.scope import Calendar, Filters
from mcp_cost.features.why import explanation, screen, splits
from mcp_cost.guard.check import Check
from mcp_cost.ledger import scan, sources
from mcp_cost.ledger.db import Snapshot
from mcp_cost.money import show_usd
from mcp_cost.text import plural, printable

# Claude Code waits about five seconds. What was done in time is kept for the next try.
READ_FOR_S, ANSWER_IN_S = 1.5, 3.0
MOST_ROWS = 14
WIDTH = 92
_UNFINISHED = "Not all of your history has been read yet. Run this again to read more."
_OPTIONS = ("by", *Filters._fields[1:])


def why(check: Check, arguments: str) -> str:
    """This session, unless a filter says otherwise."""
    deadline = time.monotonic() + ANSWER_IN_S
    filters, by = _parse(arguments, "/mcp-cost:why yesterday")
    if by:
        raise UserError("/mcp-cost:why has no --by. /mcp-cost:report does.")
    if not any(filters):
        filters = Filters(session="this")
    scope, calendar, paths, complete = _prepare(check, filters)
    parts = splits.within(deadline - time.monotonic(), check.db, check.prices, scope, paths)
    found = explanation.explain(check.db, check.prices, scope, parts)
    if found.sessions:
        text = screen.render(found, scope, calendar.tz, week.size(check), WIDTH)
    else:
        text = _nothing(check, filters, scope)
    return text if complete and parts.complete else f"{text}\n{_UNFINISHED}"


def report(check: Check, arguments: str) -> str:
    filters, by = _parse(arguments, "/mcp-cost:report 7d --by model")
    if by and by not in summary.GROUPINGS:
        raise UserError(f"--by takes one of {', '.join(summary.GROUPINGS)}.")
    scope, calendar, _, complete = _prepare(check, filters)
    found = summary.summarise(check.db, check.prices, by or "day", scope, calendar)
    text = _table(check, found, scope, calendar) if found.rows else _nothing(check, filters, scope)
    return text if complete else f"{text}\n{_UNFINISHED}"


def _parse(arguments: str, example: str) -> tuple[Filters, str]:
    """The terminal's filters, whose dashes may be left out; and what to group by."""
    lexer = shlex.shlex(arguments, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    try:
        typed = iter(list(lexer))
    except ValueError:
        raise UserError(f"A quote is not closed. Write it as in {example}.") from None
    given, period = {}, []
    for word in typed:
        name, equals, value = word.lstrip("-–—").partition("=")
        if name.lower() in _OPTIONS:
            given[name.lower()] = value = value if equals else next(typed, "")
            if not value:
                raise UserError(f"--{name} needs a value. Write it as in {example}.")
        elif word.startswith("-"):
            raise UserError(f"{printable(word, 40)} is not taken here. Write it as in {example}.")
        else:
            period.append(word)
    by = given.pop("by", "").lower()
    return Filters(" ".join(period), **given), by


def _prepare(check: Check, filters: Filters) -> tuple[Scope, Calendar, list[str], bool]:
    """Also the transcripts that bear on it, and whether the ledger now holds all of them."""
    calendar, state = filters.calendar(check.settings), check.state
    scope = filters.times(calendar, check.now_ms)
    if filters.session == "this":
        paths = transcripts.of_session(state.transcript) if state.transcript else []
        scope, filters = scope._replace(session=state.session), filters._replace(session=None)
    else:
        paths = list(sources.transcripts(check.paths))
    complete = _book(check, paths, time.monotonic() + READ_FOR_S)
    return filters.narrow(scope, check.db, check.env, state.project), calendar, paths, complete


def _book(check: Check, paths: list[str], deadline: float) -> bool:
    """Newest first, a stretch at a time, since one file can take longer than there is."""
    with Snapshot(check.db):
        changed = sorted(scan.unread(check.db, paths), key=lambda file: -file[2].st_mtime)
    for path, bookmark, _ in changed:
        while stretch := transcripts.read_stretch(path, bookmark):
            if time.monotonic() > deadline:
                return False
            scan.book_stretches(check.db, check.prices, [stretch], check.now_ms)
            bookmark = stretch.bookmark
            if bookmark.version:
                break
    return True


def _nothing(check: Check, filters: Filters, scope: Scope) -> str:
    if filters == Filters(session="this"):
        return "This session has spent nothing yet. Try a period, such as today or 7d."
    return words.nothing_found(check.db, check.paths, scope)


def _table(check: Check, found: summary.Summary, scope: Scope, calendar: Calendar) -> str:
    shown, week_size = found.leading(MOST_ROWS), week.size(check)
    rows = [
        ("  ".join(words.row_names(found, key, check.now_ms, calendar.tz)), found.rows[key])
        for key in shown
    ]
    notes = words.notes(found.totals, found.unpriced_models, week_size)
    if omitted := len(found.rows) - len(shown):
        rest = found.totals.less([row for _, row in rows])
        rows.insert(0 if found.is_by_time else len(rows), (words.left_out(found, omitted), rest))
        notes.insert(0, "`mcp-cost report --all` in a terminal shows every row.")
    named = [(printable(name, 56), row) for name, row in (*rows, ("Total", found.totals))]
    longest = max(len(name) for name, _ in named)
    lines = [f"Spend by {found.by}, {words.covered(scope, calendar.tz)}"]
    for name, row in named:
        share = f"  {words.week_share(row.cost, week_size):>5} of week (est.)" if week_size else ""
        requests = plural(row.requests, "request")
        lines.append(f"  {name:<{longest}}  {show_usd(row.cost):>10}{share}  {requests}")
    return "\n".join([*lines, "", *notes])
