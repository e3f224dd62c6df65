"""Reports as they appear in the terminal."""

from __future__ import annotations

from datetime import tzinfo

from rich.text import Text
from rich.tree import Tree as Branches

from mcp_cost import clock
from mcp_cost.cli import tables
from mcp_cost.cli.tables import Column
from mcp_cost.features.reports import words
from mcp_cost.features.reports.figures import Figures
from mcp_cost.features.reports.summary import Summary, block_end_ms
from mcp_cost.features.reports.tree import Tree
from mcp_cost.money import show_usd
from mcp_cost.text import plural, printable

_FIGURES = [
    Column("Requests", 2),
    Column("Input", 9),
    Column("Output", 5),
    Column("Cache read", 7),
    Column("Cache write", 8),
    Column("Hit rate", 3),
    Column("Rewrites", 4),
    Column("Unitemised", 6),
    Column("Cost"),
]


def show_summary(summary: Summary, now_ms: int, tz: tzinfo | None) -> None:
    title = {"week": "Week from", "block": "Block from"}.get(summary.by, summary.by.capitalize())
    columns = [Column(title, name=True)]
    if summary.by == "session":
        columns += [Column("Project", 1, name=True), Column("Last active", 3)]
    blanks = [""] * (len(columns) - 1)
    columns += _FIGURES
    rows = [[*_names(summary, k, now_ms, tz), *_figures(row)] for k, row in summary.rows.items()]
    rows.append(["Total", *blanks, *_figures(summary.totals)])
    if not summary.totals.unitemised:
        del columns[-2]
        for row in rows:
            del row[-2]
    console = tables.console()
    console.print(tables.table(columns, rows[:-1], console.width, rows[-1]))
    notes = words.notes(summary.totals, summary.unpriced_models)
    if summary.by == "session":
        notes.insert(0, "`mcp-cost report --session ID` shows one session's steps and subagents.")
    console.print("", *notes, sep="\n")


def show_tree(tree: Tree, tz: tzinfo | None) -> None:
    place = printable(tree.project or "an unknown project")
    root = Branches(_line(f"Session {printable(tree.session, 36)} in {place}", tree.totals))
    dearest_step, dearest_subagent = tree.dearest_step, tree.dearest_subagent
    for step in tree.steps:
        name = f"Step {step.number}, {words.moment(step.figures.first_ms, tz)}"
        mark = "dearest step" if step is dearest_step else ""
        branch = root.add(_line(name, step.figures, mark))
        if step.subagents:
            branch.add(Text(f"main  {show_usd(step.own_cost)}"))
        for agent in step.subagents:
            mark = "dearest subagent" if agent is dearest_subagent else ""
            name = f"{printable(agent.type, 40)} {printable(agent.id[:8])}"
            branch.add(_line(name, agent.figures, mark))
    for session, cost in tree.nested.items():
        root.add(Text(f"Nested run {printable(session[:8])}  {show_usd(cost)} on top"))
    console = tables.console()
    console.print(root)
    console.print("", *words.notes(tree.totals, tree.unpriced_models), sep="\n")


def _line(name: str, figures: Figures, mark: str = "") -> Text:
    line = Text.assemble(name, "  ", (show_usd(figures.cost), "bold"))
    line.append(f"  {plural(figures.requests, 'request')}", "dim")
    return line.append(f"  ← {mark}", "bold yellow") if mark else line


def _names(summary: Summary, key: str, now_ms: int, tz: tzinfo | None) -> list[str]:
    if summary.by == "session":
        last = words.moment(summary.rows[key].last_ms, tz)
        return [key[:8], words.folder(summary.projects.get(key, "")), last]
    if summary.by == "block":
        left_ms = block_end_ms(key) - now_ms
        left = f" ({clock.show_duration(left_ms)} left)" if left_ms > 0 else ""
        return [key[:16].replace("T", " ") + left]
    return [key or "(unknown)"]


def _figures(row: Figures) -> list[str]:
    return [
        f"{row.requests:,}",
        *map(words.tokens, (row.input, row.output, row.cache_read, row.cache_write)),
        words.hit_rate(row),
        *map(show_usd, (row.rewrite_cost, row.unitemised, row.cost)),
    ]
