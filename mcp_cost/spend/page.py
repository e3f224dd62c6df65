"""A report as one page that runs no script and loads nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files

from mcp_cost import clock
from mcp_cost.core.limits import LIMITS
from mcp_cost.money import show_usd
from mcp_cost.spend import chart, words
from mcp_cost.spend.scope import Calendar
from mcp_cost.spend.summary import BY_TIME, Figures, Summary
from mcp_cost.text import plural, printable

MOST_ROWS = 8
# Should a name ever get through unescaped, it still could neither run nor fetch anything.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"


def render(
    title: str,
    summed: Callable[[Sequence[str]], Summary],
    calendar: Calendar,
    *,
    by: Sequence[str],
    tops: Sequence[str],
    limits: Mapping[str, int | None],
    only: str = "",
    tiles: Mapping[str, str] = {},
    sections: Sequence[str] = (),
) -> str:
    """`summed` gives the summary for any groupings.

    `by` is what was asked for, and `tops` are the groupings whose costliest rows are always
    listed. `limits` are by `day`, `week`, `month` or one of those. `only` names any filter.
    """
    first = next((period for period in by if period in ("week", "month")), "day")
    over_time = summed([first])
    totals = over_time.totals
    body = [f"<h1>{_text(title)}</h1>", _paragraph(_covers(totals, calendar, only))]
    if over_time.rows:
        body += [_tiles(totals, tiles), _chart(over_time, limits.get(first), calendar, only)]
        for period in ("week", "month"):
            if period != first and limits.get(period) is not None:
                body.append(_chart(summed([period]), limits[period], calendar, only))
        if len(by) > 1 or (by and by[0] not in (*BY_TIME, *tops)):
            body.append(_rows(summed(by), None, calendar, every_row=True))
        listed = (_rows(summed([top]), limits.get(top), calendar) for top in tops)
        body.append(f'<div class="pair">{"".join(listed)}</div>')
    body += sections
    body += map(_paragraph, words.summary_notes(over_time))
    style = files("mcp_cost.spend").joinpath("page.css").read_text(encoding="utf-8")
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{_text(title)}</title>\n<style>\n{style}</style>\n"
        "<main>\n" + "\n".join(body) + "\n</main>\n</html>\n"
    )


def section(title: str, about: str, markup: str = "") -> str:
    return f"<section><h2>{_text(title)}</h2>{_paragraph(about) if about else ''}{markup}</section>"


def table(columns: Mapping[str, str], rows: Iterable[Sequence[str]]) -> str:
    """`columns` gives each title its style."""

    def line(tag: str, cells: Iterable[str]) -> str:
        styled = zip(columns.values(), cells)
        return (
            "<tr>" + "".join(f'<{tag} class="{s}">{_text(c)}</{tag}>' for s, c in styled) + "</tr>"
        )

    return "\n".join(["<table>", line("th", columns), *(line("td", r) for r in rows), "</table>"])


def bars(costs: Mapping[str, int]) -> str:
    """In plain HTML, so that a long name wraps on a narrow screen."""
    total, longest = sum(costs.values()) or 1, max(1, *costs.values())
    rows = "".join(
        f'<tr><td class="name">{_text(name)}</td>'
        f'<td class="bar"><i style="width:{costs[name] / longest:.1%}"></i></td>'
        f"<td>{costs[name] / total:.0%}</td><td>{show_usd(cost)}</td></tr>"
        for name, cost in words.in_cents(costs).items()
    )
    return f'<table class="bars">{rows}</table>'


def _covers(totals: Figures, calendar: Calendar, only: str) -> str:
    if not totals.costs:
        return "No spend was found."
    tz = calendar.tz
    first, last = (clock.local(ms, tz).astimezone(tz) for ms in (totals.first_ms, totals.last_ms))
    span = f"{first:%Y-%m-%d} to {last:%Y-%m-%d} ({tz or last.tzname()})"
    return f"{span}, {only}" if only else span


def _tiles(totals: Figures, more: Mapping[str, str]) -> str:
    paid = {title: cost for title, cost in words.by_payer(totals).items() if cost}
    tiles = {"At list price": show_usd(totals.cost)}
    if list(paid) != ["Payer unknown"]:
        tiles.update({title: show_usd(cost) for title, cost in paid.items()})
    if totals.hit_rate is not None:
        tiles["Cache hit rate"] = words.hit_rate(totals)
    if totals.miss_cost:
        tiles["Cache misses"] = show_usd(totals.miss_cost)
    inner = "".join(
        f"<div><dt>{_text(name)}</dt><dd>{_text(value)}</dd></div>"
        for name, value in {**tiles, **more}.items()
    )
    return f"<dl>{inner}</dl>"


def _chart(summary: Summary, limit: int | None, calendar: Calendar, only: str) -> str:
    period, names = summary.by[0], chart.periods(summary, calendar)
    kind, drawn = LIMITS[f"{period}_usd"].title, chart.draw(summary, names, limit)
    about = f"No {kind} limit is set."
    if limit is not None:
        about = _against(summary, kind, limit, period)
        if not drawn.shows_limit:
            about += " It lies too far above the bars to be drawn."
        if only:
            about += " It also covers spend that is left out here."
    if next(iter(summary.rows)) != (names[0],):
        about += f" The last {plural(len(names), period)} are drawn."
    markup = "".join(f'<div class="{size}">{svg}</div>' for size, svg in drawn.drawings.items())
    legend = "".join(
        f'<li><i style="background:{colour}"></i>{_text(model)}</li>'
        for model, colour in drawn.legend.items()
    )
    if limit is not None and drawn.shows_limit:  # Beside its line, a label could fall on a bar.
        dashes = f'<i class="line" style="border-color:{chart.LIMIT_COLOUR}"></i>'
        legend += f"<li>{dashes}limit {show_usd(limit)}</li>"
    return section(
        f"Spend by {period} and model", about, f'{markup}<ul class="legend">{legend}</ul>'
    )


def _rows(summary: Summary, limit: int | None, calendar: Calendar, every_row: bool = False) -> str:
    total, week, what = max(1, summary.totals.cost), summary.week, summary.by[0]
    keys = list(summary.rows) if every_row else summary.leading(MOST_ROWS)
    columns = {words.title(f): "text" if f == "session" else "name" for f in summary.fields}
    columns["Began" if what == "session" else "Cache hits"] = "spare"
    columns.update(dict.fromkeys([words.WEEK_TITLE if week else "Share", "Cost"], ""))
    rows = [
        [
            *names,
            words.moment(row.first_ms, calendar.tz) if what == "session" else words.hit_rate(row),
            words.percent(week.share(row)) if week else f"{row.cost / total:.0%}",
            show_usd(row.cost),
        ]
        for names, row in zip(
            words.row_names(summary, keys, clock.FOREVER_MS), map(summary.rows.__getitem__, keys)
        )
    ]
    about = f"The costliest of {len(summary.rows):,}." if len(keys) < len(summary.rows) else ""
    if limit is not None:
        about += f" {_against(summary, what, limit, what)}"
    return section(f"By {' and '.join(summary.by)}", about.strip(), table(columns, rows))


def _against(summary: Summary, kind: str, limit: int, row_name: str) -> str:
    over = sum(row.cost > limit for row in summary.rows.values())
    which = plural(over, row_name) if over else f"no {row_name}"
    return f"The {kind} limit is now {show_usd(limit)}; {which} cost more."


def _paragraph(text: str) -> str:
    return f"<p>{_text(text)}</p>"


def _text(text: str) -> str:
    return escape(printable(text, 400))
