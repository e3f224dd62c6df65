"""What the commands that look back share: their options, and a summary in each of its forms.

Whatever draws is imported only when asked for, so that `--json` stays quick.
"""

from __future__ import annotations

import gc
import json
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import tzinfo
from functools import wraps
from typing import Any, NamedTuple

import click
import orjson

from mcp_cost import apps
from mcp_cost.cli import spreadsheet
from mcp_cost.cli.workspace import Workspace, json_option
from mcp_cost.controls.sessions import view_of
from mcp_cost.core.dates import PERIODS
from mcp_cost.errors import UserError
from mcp_cost.files import write_whole
from mcp_cost.guard.check import View
from mcp_cost.ledger.scan import Readers
from mcp_cost.money import show_usd
from mcp_cost.spend import words
from mcp_cost.spend.scope import Calendar, Filters, Scope
from mcp_cost.spend.summary import Figures, Summary, groupings
from mcp_cost.text import printable

MOST_ROWS = 31
THE_REST = "Add --all for every row."
PERIOD_HELP = f"PERIOD and DATE are {PERIODS}. The default is all history."

Command = Callable[..., None]
Decorator = Callable[[Command], Command]

_FILTERS: dict[str, Decorator] = {
    "period": click.argument(
        "period", nargs=-1, metavar="[PERIOD]", callback=lambda _, __, typed: " ".join(typed)
    ),
    "since": click.option("--since", metavar="DATE", help="From the start of this period."),
    "until": click.option("--until", metavar="DATE", help="To the end of this period."),
    "timezone": click.option(
        "--timezone", metavar="ZONE", help="Cut days in this zone, such as Europe/Berlin."
    ),
    "project": click.option(
        "--project", metavar="FOLDER", help="Only this project: its path, or its name."
    ),
    "session": click.option(
        "--session", metavar="ID", help="Only this session: its id, or the start of it."
    ),
    "app": click.option(
        "--app", multiple=True, metavar="APP", help=f"Only this app: {', '.join(apps.NAMES)}."
    ),
}


class Output(NamedTuple):
    every_row: bool
    as_json: bool
    as_csv: bool
    html: str | None

    @property
    def is_data(self) -> bool:
        return self.as_json or self.as_csv

    @property
    def most_rows(self) -> int:
        from mcp_cost.cli.tables import is_screen

        return MOST_ROWS if is_screen() and not self.every_row else sys.maxsize


def _as_one(
    argument: str, make: Callable[..., object], options: Mapping[str, Decorator]
) -> Decorator:
    def decorate(command: Command) -> Command:
        @wraps(command)
        def gathered(**given: Any) -> None:
            given[argument] = make(**{name: given.pop(name) for name in options})
            command(**given)

        decorated: Command = gathered
        for option in reversed(list(options.values())):
            decorated = option(decorated)
        return decorated

    return decorate


def _output(**given: Any) -> Output:
    output = Output(**given)
    if output.as_json + output.as_csv + (output.html is not None) > 1:
        raise UserError("Choose one of --json, --csv and --html.")
    return output


def filter_options(*names: str) -> Decorator:
    """The period's options and these, or with none named, all. The command gets `filters`."""
    kept = ("period", "since", "until", *names) if names else _FILTERS
    return _as_one("filters", Filters, {name: _FILTERS[name] for name in kept})


period_options = filter_options("period")
output_options = _as_one(  # The command gets `output`.
    "output",
    _output,
    {
        "every_row": click.option("--all", "every_row", is_flag=True, help="Show every row."),
        "as_json": json_option,
        "as_csv": click.option("--csv", "as_csv", is_flag=True, help="Print CSV."),
        "html": click.option("--html", metavar="FILE", help="Write a page with charts."),
    },
)


class _Groupings(click.Choice[str]):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        """Several may share one `--by`, so `groupings` checks them."""
        return str(value)


def by_option(known: Sequence[str], about: str) -> Decorator:
    """The command gets `by`, a tuple."""
    return click.option(
        "--by",
        multiple=True,
        type=_Groupings(known),
        metavar="GROUPING",
        callback=lambda _, __, typed: groupings(typed, known),
        help=f"What each row is: {', '.join(known)}. May be repeated. {about}",
    )


def prepare(
    here: Workspace, filters: Filters, readers: Readers | None = None
) -> tuple[Scope, Calendar]:
    """Bring the ledger up to date, and work out what the filters mean."""
    calendar = filters.calendar(here.settings)
    times = filters.times(calendar, here.now_ms)
    here.warn_of_config_problems()
    here.catch_up(readers)
    gc.disable()  # A long history makes millions of objects, and no cycles.
    click.get_current_context().call_on_close(gc.enable)
    return filters.narrow(times, here.db, here.env, here.project), calendar


def unbound(here: Workspace) -> View:
    """The ledger and the user's own settings, tied to no session and no project."""
    return view_of(here.db, here.paths, here.env, here.now_ms, "", "")


def show(
    summary: Summary, output: Output, now_ms: int, tz: tzinfo | None, **more_json: object
) -> None:
    """As JSON, as CSV or as a table."""
    if output.as_json:
        print_report({**more_json, **summary.to_json()})
    elif output.as_csv:  # There is no row of totals, so that a column can be summed.
        fields = [*Figures().to_json(summary.week), *summary.more_fields]
        rows = (
            [*key[: len(summary.by)], *map(summary.row_json(key).get, fields)]
            for key in summary.rows
        )
        spreadsheet.print_csv([*summary.by, *fields], rows)
    elif summary.rows:
        _show_table(summary, output.most_rows, now_ms, tz)


def print_report(report: object) -> None:
    """In ASCII, like every command's JSON. `json` would take a second to indent 20,000 rows."""
    text = orjson.dumps(report, option=orjson.OPT_INDENT_2).decode()
    click.echo(re.sub(r"[^\0-~]+", lambda found: json.dumps(found[0])[1:-1], text))


def write_page(path: str, text: str) -> None:
    path = os.path.expanduser(path)
    # Writing replaces whatever is there, which must not happen to a device or a folder.
    if not os.path.basename(path) or (os.path.exists(path) and not os.path.isfile(path)):
        raise UserError(f"{path!r} is not a file. Name one, such as report.html.")
    try:
        write_whole(path, text.encode())
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}.") from error
    click.echo(f"Wrote {printable(os.path.abspath(path), 600)}.")


def _show_table(summary: Summary, most_rows: int, now_ms: int, tz: tzinfo | None) -> None:
    from mcp_cost.cli import tables

    totals, shown = summary.totals, summary.leading(most_rows)
    names = [
        tables.Column(words.title(field), int(field not in summary.by), name=True)
        for field in summary.fields
    ]
    rows = words.row_names(summary, shown, now_ms)
    notes = words.summary_notes(summary)
    if "session" in summary.by:
        names.append(tables.Column("Last active", 4))
        for row, key in zip(rows, shown):
            row.append(words.moment(summary.rows[key].last_ms, tz))
        notes.insert(0, "`mcp-cost report --session ID` shows one session's prompts and subagents.")
    figures = _figure_columns(summary)

    def line(named: Sequence[str], row: Figures) -> list[str]:
        return [*named, *[""] * (len(names) - len(named)), *(cell(row) for _, _, cell in figures)]

    rows = [line(named, summary.rows[key]) for named, key in zip(rows, shown)]
    if omitted := len(summary.rows) - len(shown):
        rest = totals.less([summary.rows[key] for key in shown])
        at = 0 if summary.is_by_time else len(rows)
        rows.insert(at, line([words.left_out(summary, omitted)], rest))
        notes.insert(0, THE_REST)
    columns = [*names, *(tables.Column(title, spare) for title, spare, _ in figures)]
    console = tables.console()
    console.print(tables.table(columns, rows, console.width, line(["Total"], totals)))
    console.print("", *notes, sep="\n")


def _figure_columns(summary: Summary) -> list[tuple[str, int, Callable[[Figures], str]]]:
    """Each one's title, how readily it is left out, and its cells. None would be all zeros."""

    def paid(title: str) -> Callable[[Figures], str]:
        return lambda row: show_usd(words.by_payer(row)[title])

    def misses(row: Figures) -> str:
        """They show only where a provider bills for writing to its cache."""
        return show_usd(row.miss_cost) if row.cache_write else "-"

    totals, week = summary.totals, summary.week
    payers = [title for title, cost in words.by_payer(totals).items() if cost]
    mixed = len(payers) > 1 and "payer" not in summary.by
    columns: list[tuple[object, str, int, Callable[[Figures], str]]] = [
        (totals.requests, "Requests", 3, lambda row: f"{row.requests:,}"),
        (totals.input, "Input", 10, lambda row: words.tokens(row.input)),
        (totals.output, "Output", 6, lambda row: words.tokens(row.output)),
        (totals.cache_read, "Cache read", 8, lambda row: words.tokens(row.cache_read)),
        (totals.cache_write, "Cache write", 9, lambda row: words.tokens(row.cache_write)),
        (totals.cache_read, "Hit rate", 4, words.hit_rate),
        (totals.miss_cost, "Cache misses", 5, misses),
        (totals.unitemised, "Unitemised", 7, lambda row: show_usd(row.unitemised)),
        *((mixed, title, 2, paid(title)) for title in payers),
        (week, words.WEEK_TITLE, 1, lambda row: words.percent(week.share(row)) if week else ""),
        (True, "Cost", 0, lambda row: show_usd(row.cost)),
    ]
    return [column[1:] for column in columns if column[0]]
