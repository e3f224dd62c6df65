"""A report as one page that runs no script and loads nothing."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import tzinfo
from html import escape
from importlib.resources import files

from mcp_cost import clock
from mcp_cost.core.limits import LIMITS
from mcp_cost.features.reports import chart, queries, week, words
from mcp_cost.features.reports.figures import Figures
from mcp_cost.features.reports.queries import Scope
from mcp_cost.features.reports.scope import Calendar
from mcp_cost.features.reports.summary import Summary, summarise
from mcp_cost.features.why import screen
from mcp_cost.guard.check import View
from mcp_cost.ledger import decisions
from mcp_cost.money import show_usd
from mcp_cost.text import plural, printable

MOST_ROWS = 8
MOST_CAUSES = 10
MOST_STOPS = 25
# Should a name ever get through unescaped, it still could neither run nor fetch anything.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"


def render(
    view: View, scope: Scope, by: str, calendar: Calendar, by_cause: Mapping[str, int]
) -> str:
    def summed(grouping: str) -> Summary:
        return summarise(view.db, view.prices, grouping, scope, calendar)

    limit, tz, week_size = view.limit, calendar.tz, week.size(view)
    sessions = summed("session")
    totals, stops = sessions.totals, _stops(view, scope)
    parts = ["<h1>Claude Code spend</h1>", _paragraph(_covers(scope, totals, tz))]
    if totals.models:
        parts.append(_tiles(totals, len(sessions.rows), len(stops)))
        first = by if by in ("week", "month") else "day"
        limited = [period for period in ("week", "month") if limit(f"{period}_usd") is not None]
        for period in dict.fromkeys([first, *limited]):
            parts.append(_over_time(summed(period), limit(f"{period}_usd"), scope, calendar))
        parts.append(_causes(by_cause))
        pair = _projects(summed("project"), week_size)
        pair += _sessions(sessions, limit("session_usd"), tz, week_size)
        parts.append(f'<div class="pair">{pair}</div>')
    parts.append(_stop_list(stops, queries.projects(view.db), tz))
    parts += map(_paragraph, words.notes(totals, sessions.unpriced_models, week_size))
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
    only = f"session {scope.session}" if scope.session else ", ".join(scope.places)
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


def _over_time(summary: Summary, limit: int | None, scope: Scope, calendar: Calendar) -> str:
    period, names = summary.by, chart.periods(summary, calendar)
    kind, drawn = LIMITS[f"{period}_usd"].title, chart.draw(summary, names, limit)
    about = f"No {kind} limit is set."
    if limit is not None:
        over = sum(row.cost > limit for row in summary.rows.values())
        about = f"The {kind} limit is now {show_usd(limit)}; {plural(over, period)} went over."
        if not drawn.shows_limit:
            about += " It lies too far above the bars to be drawn."
        if scope.session or scope.places:
            about += " It also covers spend that is left out here."
    if next(iter(summary.rows), names[0]) != names[0]:
        about += f" The last {plural(len(names), period)} are drawn."
    markup = "".join(f'<div class="{size}">{svg}</div>' for size, svg in drawn.drawings.items())
    legend = "".join(
        f'<li><i style="background:{colour}"></i>{_text(model)}</li>'
        for model, colour in drawn.legend.items()
    )
    if limit is not None and drawn.shows_limit:  # Beside its line, a label could fall on a bar.
        dashes = f'<i class="line" style="border-color:{chart.LIMIT_COLOUR}"></i>'
        legend += f"<li>{dashes}limit {show_usd(limit)}</li>"
    return _section(
        f"Spend by {period} and model", about, f'{markup}<ul class="legend">{legend}</ul>'
    )


def _causes(by_cause: Mapping[str, int]) -> str:
    """Bars in plain HTML, so that a long name wraps on a narrow screen."""
    named = screen.named_causes(by_cause, MOST_CAUSES)
    if not named:
        return ""
    total, longest = sum(named.values()) or 1, max(1, *named.values())
    rows = "".join(
        f'<tr><td class="name">{_text(name)}</td>'
        f'<td class="bar"><i style="width:{named[name] / longest:.1%}"></i></td>'
        f"<td>{named[name] / total:.0%}</td><td>{show_usd(cost)}</td></tr>"
        for name, cost in screen.in_cents(named).items()
    )
    about = "Each pays for what it put in the context, and for every later read of that."
    return _section("Spend by cause", about, f'<table class="causes">{rows}</table>')


def _projects(summary: Summary, week_size: int | None) -> str:
    total = max(1, summary.totals.cost)
    rows = [
        [key or "(unknown)", words.hit_rate(row), f"{row.cost / total:.0%}", *_cost(row, week_size)]
        for key, row in list(summary.rows.items())[:MOST_ROWS]
    ]
    table = _table(
        {"Project": "name", "Cache hits": "spare", "Share": "", **_cost_titles(week_size)}, rows
    )
    return _section("Top projects", f"Of {plural(len(summary.rows), 'project')}.", table)


def _sessions(summary: Summary, limit: int | None, tz: tzinfo | None, week_size: int | None) -> str:
    rows = [
        [
            *(key[:8], words.folder(summary.projects.get(key, ""))),
            *(words.moment(row.first_ms, tz), *_cost(row, week_size)),
        ]
        for key, row in list(summary.rows.items())[:MOST_ROWS]
    ]
    about = "No session limit is set."
    if limit is not None:
        over = sum(row.cost > limit for row in summary.rows.values())
        about = f"The session limit is now {show_usd(limit)}; {over:,} went over."
    titles = {"Session": "text", "Project": "name", "Began": "text spare"}
    return _section("Top sessions", about, _table({**titles, **_cost_titles(week_size)}, rows))


def _cost(row: Figures, week_size: int | None) -> list[str]:
    return [*([words.week_share(row.cost, week_size)] if week_size else []), show_usd(row.cost)]


def _cost_titles(week_size: int | None) -> dict[str, str]:
    return dict.fromkeys([*([words.WEEK_TITLE] if week_size else []), "Cost"], "")


def _stops(view: View, scope: Scope) -> list[decisions.Decision]:
    started_in = queries.start_folders(view.db)
    return [
        stop
        for stop in decisions.recent(view.db, decisions.MOST_KEPT, scope.session, "stop")
        if scope.covers(stop.at_ms, started_in.get(stop.session, ""))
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
    table = _table(
        {"When": "name", "Session": "text spare", "Project": "name spare", "Why": "name"}, rows
    )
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
