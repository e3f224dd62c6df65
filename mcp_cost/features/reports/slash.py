"""`/mcp-cost:report`. The guard answers it: standard library only."""

from __future__ import annotations

from mcp_cost.guard.check import Check
from mcp_cost.money import show_usd
from mcp_cost.spend import slash, summary, words
from mcp_cost.text import plural, printable

MOST_ROWS = 14


def report(check: Check, arguments: str) -> str:
    filters, typed = slash.parse(arguments, "/mcp-cost:report 7d --by model")
    by = summary.groupings(typed) or ("day",)
    scope, calendar, complete = slash.prepare(check, filters)
    found = summary.summarise(check, by, scope, calendar, summary.weekly_allowance(check))
    heading = f"Spend by {' and '.join(by)}, {words.covered(scope, calendar.tz)}"
    text = (
        _table(heading, found, check.now_ms) if found.rows else slash.nothing(check, filters, scope)
    )
    return text if complete else f"{text}\n{slash.UNFINISHED}"


def _table(heading: str, found: summary.Summary, now_ms: int) -> str:
    shown, week = found.leading(MOST_ROWS), found.week
    names = words.row_names(found, shown, now_ms)
    rows = [("  ".join(name), found.rows[key]) for name, key in zip(names, shown)]
    notes = words.summary_notes(found)
    if omitted := len(found.rows) - len(shown):
        rest = found.totals.less([row for _, row in rows])
        rows.insert(0 if found.is_by_time else len(rows), (words.left_out(found, omitted), rest))
        notes.insert(0, "`mcp-cost report --all` in a terminal shows every row.")
    named = [(printable(name, 56), row) for name, row in (*rows, ("Total", found.totals))]
    longest = max(len(name) for name, _ in named)
    lines = [heading]
    for name, row in named:
        share = f"  {words.percent(week.share(row)):>5} of week (est.)" if week else ""
        requests = plural(row.requests, "request")
        lines.append(f"  {name:<{longest}}  {show_usd(row.cost):>10}{share}  {requests}")
    return "\n".join([*lines, "", *notes])
