"""Reports as they appear in the terminal."""

from __future__ import annotations

import sys
from datetime import tzinfo
from typing import NamedTuple

from rich.text import Text
from rich.tree import Tree as Branches

from mcp_cost.cli import tables
from mcp_cost.cli.tables import Column
from mcp_cost.features.reports import words
from mcp_cost.features.reports.figures import Figures
from mcp_cost.features.reports.summary import Summary
from mcp_cost.features.reports.tree import Tree
from mcp_cost.money import show_usd
from mcp_cost.text import plural, printable

MOST_ROWS = 31
_THE_REST = "Add --all for every row."
_PLACES = {
    "session": [Column("Project", 1, name=True), Column("Last active", 3)],
    "branch": [Column("Project", 1, name=True)],
}
_FIGURES = [
    Column("Requests", 2),
    Column("Input", 9),
    Column("Output", 5),
    Column("Cache read", 7),
    Column("Cache write", 8),
    Column("Hit rate", 3),
    Column("Rewrites", 4),
]


class Display(NamedTuple):
    now_ms: int
    tz: tzinfo | None
    week: int | None  # What a subscriber's weekly allowance is worth.
    every_row: bool

    @property
    def most_rows(self) -> int:
        return MOST_ROWS if tables.is_screen() and not self.every_row else sys.maxsize


def show_summary(summary: Summary, display: Display) -> None:
    title = {"week": "Week from", "block": "Block from"}.get(summary.by, summary.by.capitalize())
    places, totals, week = _PLACES.get(summary.by, []), summary.totals, display.week
    columns = [Column(title, name=True), *places, *_FIGURES]
    columns += [Column("Unitemised", 6)] if totals.unitemised else []
    columns += [Column(words.WEEK_TITLE, 1), Column("Cost")] if week else [Column("Cost")]

    def figures(row: Figures) -> list[str]:
        cells = [f"{row.requests:,}"]
        cells += map(words.tokens, (row.input, row.output, row.cache_read, row.cache_write))
        cells += [words.hit_rate(row), show_usd(row.rewrite_cost)]
        cells += [show_usd(row.unitemised)] if totals.unitemised else []
        cells += [words.week_share(row.cost, week)] if week else []
        return [*cells, show_usd(row.cost)]

    shown, blanks = summary.leading(display.most_rows), [""] * len(places)
    rows = [
        [*words.row_names(summary, key, display.now_ms, display.tz), *figures(summary.rows[key])]
        for key in shown
    ]
    notes = words.notes(totals, summary.unpriced_models, week)
    if summary.by == "session":
        notes.insert(0, "`mcp-cost report --session ID` shows one session's steps and subagents.")
    if omitted := len(summary.rows) - len(shown):
        rest = totals.less([summary.rows[key] for key in shown])
        at = 0 if summary.is_by_time else len(rows)
        rows.insert(at, [words.left_out(summary, omitted), *blanks, *figures(rest)])
        notes.insert(0, _THE_REST)
    console = tables.console()
    console.print(tables.table(columns, rows, console.width, ["Total", *blanks, *figures(totals)]))
    console.print("", *notes, sep="\n")


def show_tree(tree: Tree, display: Display) -> None:
    def line(name: str, figures: Figures, mark: str = "") -> Text:
        text = Text.assemble(name, "  ", (show_usd(figures.cost), "bold"))
        if display.week:
            text.append(f"  {words.week_share(figures.cost, display.week)} of week (est.)")
        text.append(f"  {plural(figures.requests, 'request')}", "dim")
        return text.append(f"  ← {mark}", "bold yellow") if mark else text

    place = printable(tree.project or "an unknown project")
    root = Branches(line(f"Session {printable(tree.session, 36)} in {place}", tree.totals))
    top_step, top_subagent = tree.dearest_step, tree.dearest_subagent
    shown = tree.leading(display.most_rows)
    for step in shown:
        name = f"Step {step.number}, {words.moment(step.figures.first_ms, display.tz)}"
        branch = root.add(line(name, step.figures, "costliest step" if step is top_step else ""))
        if step.subagents:
            branch.add(Text(f"main  {show_usd(step.own_cost)}"))
        for agent in step.subagents:
            mark = "costliest subagent" if agent is top_subagent else ""
            name = f"{printable(agent.type, 40)} {printable(agent.id[:8])}"
            branch.add(line(name, agent.figures, mark))
    notes = words.notes(tree.totals, tree.unpriced_models, display.week)
    if omitted := len(tree.steps) - len(shown):
        rest = tree.totals.less([step.figures for step in shown])
        root.add(line(f"({omitted:,} more)", rest))
        notes.insert(0, _THE_REST)
    for session, cost in tree.nested.items():
        root.add(Text(f"Nested run {printable(session[:8])}  {show_usd(cost)} on top"))
    console = tables.console()
    console.print(root)
    console.print("", *notes, sep="\n")
