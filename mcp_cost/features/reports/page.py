"""A report as one page that runs no script and loads nothing."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import tzinfo
from html import escape
from importlib.resources import files

from mcp_cost import clock
from mcp_cost.core.limits import LIMITS
from mcp_cost.features.reports import chart, queries, words
from mcp_cost.features.reports.figures import Figures
from mcp_cost.features.reports.queries import Scope
from mcp_cost.features.reports.summary import Summary, summarise
from mcp_cost.ledger.view import View
from mcp_cost.money import show_usd
from mcp_cost.store import decisions
from mcp_cost.text import plural, printable

MOST_ROWS = 8
MOST_STOPS = 25
# Should a name ever get through unescaped, it still could neither run nor fetch anything.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"


def render(view: View, scope: Scope, by: str, tz: tzinfo | None) -> str:
    def summed(grouping: str) -> Summary:
        return summarise(view.db, view.prices, grouping, scope, tz)

    def limit(key: str) -> int | None:
        return view.limit(key)

    sessions = summed("session")
    totals, stops = sessions.totals, _stops(view, scope)
    parts = ["<h1>Claude Code spend</h1>", _paragraph(_covers(scope, totals, tz))]
    if totals.models:
        parts.append(_tiles(totals, len(sessions.rows), len(stops)))
        first = by if by in ("week", "month") else "day"
        limited = [period for period in ("week", "month") if limit(f"{period}_usd") is not None]
        for period in dict.fromkeys([first, *limited]):
            parts.append(_over_time(summed(period), limit(f"{period}_usd"), scope, tz))
        pair = _projects(summed("project")) + _sessions(sessions, limit("session_usd"), tz)
        parts.append(f'<div class="pair">{pair}</div>')
    parts.append(_stop_list(stops, queries.projects(view.db), tz))
    parts += map(_paragraph, words.notes(totals, sessions.unpriced_models))
    style = files("mcp_cost.features.reports").joinpath("page.css").read_text(encoding="utf-8")
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>Claude Code spend</title>\n<style>\n{style}</style>\n"
        "<main>\n" + "\n".join(parts) + "\n</main>\n</html>\n"
    )


def _covers(scope: Scope, totals: Figures, tz: tzinfo | None) -> str:
    if not totals.models:
        return "No spend was found."
    first, last = (clock.local(ms, tz).astimezone(tz) for ms in (totals.first_ms, totals.last_ms))
    only = f"session {scope.session}" if scope.session else ", ".join(scope.projects or ())
    span = f"{first:%Y-%m-%d} to {last:%Y-%m-%d} ({tz or last.tzname()})"
    return f"{span}, {only or 'all projects'}"


def _tiles(totals: Figures, sessions: int, stops: int) -> str:
    tiles = {
        "Spent": show_usd(totals.cost),
        "Sessions": f"{sessions:,}",
        "Cache hit rate": words.hit_rate(totals),
        "Lost to rewrites": show_usd(totals.rewrite_cost),
        "Unitemised": show_usd(totals.unitemised),
        "Stops": f"{stops:,}",
    }
    inner = "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in tiles.items())
    return f"<dl>{inner}</dl>"


def _over_time(summary: Summary, limit: int | None, scope: Scope, tz: tzinfo | None) -> str:
    period, names = summary.by, chart.periods(summary, tz)
    kind = LIMITS[f"{period}_usd"].title
    about = f"No {kind} limit is set."
    if limit is not None:
        over = sum(row.cost > limit for row in summary.rows.values())
        about = f"The {kind} limit is now {show_usd(limit)}; {plural(over, period)} went over."
        if scope.session or scope.projects:
            about += " It also covers spend that is left out here."
    if next(iter(summary.rows), names[0]) != names[0]:
        about += f" The last {plural(len(names), period)} are drawn."
    return _section(f"Spend by {period} and model", about, chart.draw(summary, names, limit))


def _projects(summary: Summary) -> str:
    total = max(1, summary.totals.cost)
    rows = [
        [key or "(unknown)", words.hit_rate(row), f"{row.cost / total:.0%}", show_usd(row.cost)]
        for key, row in list(summary.rows.items())[:MOST_ROWS]
    ]
    table = _table({"Project": "name", "Cache hits": "", "Share": "", "Cost": ""}, rows)
    return _section("Top projects", f"Of {plural(len(summary.rows), 'project')}.", table)


def _sessions(summary: Summary, limit: int | None, tz: tzinfo | None) -> str:
    rows = [
        [
            *(key[:8], words.folder(summary.projects.get(key, ""))),
            *(words.moment(row.first_ms, tz), show_usd(row.cost)),
        ]
        for key, row in list(summary.rows.items())[:MOST_ROWS]
    ]
    about = "No session limit is set."
    if limit is not None:
        over = sum(row.cost > limit for row in summary.rows.values())
        about = f"The session limit is now {show_usd(limit)}; {over:,} went over."
    table = _table({"Session": "text", "Project": "name", "Began": "text", "Cost": ""}, rows)
    return _section("Top sessions", about, table)


def _stops(view: View, scope: Scope) -> list[decisions.Decision]:
    projects = queries.projects(view.db)
    return [
        stop
        for stop in decisions.recent(view.db, decisions.MOST_KEPT, scope.session, "stop")
        if scope.since_ms <= stop.at_ms < scope.until_ms
        if scope.projects is None or projects.get(stop.session) in scope.projects
    ]


def _stop_list(
    stops: Sequence[decisions.Decision], projects: Mapping[str, str], tz: tzinfo | None
) -> str:
    if not stops:
        return _section("Stops", "Nothing was stopped.", "")
    rows = [
        [
            *(words.moment(stop.at_ms, tz), stop.session[:8]),
            # The rest of the message is advice for that moment.
            *(words.folder(projects.get(stop.session, "")), stop.text.partition(" It resets")[0]),
        ]
        for stop in reversed(stops[-MOST_STOPS:])
    ]
    table = _table({"When": "text", "Session": "text", "Project": "name", "Why": "name"}, rows)
    about = f"The last {MOST_STOPS}; `mcp-cost log` has more." if len(stops) > MOST_STOPS else ""
    return _section("Stops", about, table)


def _section(title: str, about: str, markup: str) -> str:
    return f"<section><h2>{title}</h2>{_paragraph(about) if about else ''}{markup}</section>"


def _paragraph(text: str) -> str:
    return f"<p>{_text(text)}</p>"


def _table(columns: Mapping[str, str], rows: Iterable[Sequence[str]]) -> str:
    """`columns` gives each title its style."""

    def line(tag: str, cells: Iterable[str]) -> str:
        styled = zip(columns.values(), cells, strict=True)
        return (
            "<tr>" + "".join(f'<{tag} class="{s}">{_text(c)}</{tag}>' for s, c in styled) + "</tr>"
        )

    return "\n".join(["<table>", line("th", columns), *(line("td", r) for r in rows), "</table>"])


def _text(text: str) -> str:
    return escape(printable(text, 400))
