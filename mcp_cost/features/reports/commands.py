"""`report`. Whatever draws is imported only when asked for, so that `--json` stays quick."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import tzinfo

import click

from mcp_cost.cli import reporting, spreadsheet
from mcp_cost.cli.reporting import Output
from mcp_cost.cli.workspace import Workspace
from mcp_cost.features.reports import tree
from mcp_cost.money import show_usd
from mcp_cost.spend import summary, words
from mcp_cost.spend.scope import Filters
from mcp_cost.spend.summary import Figures
from mcp_cost.text import plural, printable


@click.command(epilog=reporting.PERIOD_HELP)
@reporting.by_option(
    summary.GROUPINGS, "By default a day, or with --session a prompt. A block is five hours."
)
@reporting.filter_options()
@reporting.output_options
def report(filters: Filters, by: Sequence[str], output: Output) -> None:
    """Show where the money went."""
    here = Workspace()
    if output.html is not None:
        from mcp_cost.features.reports import page

        reporting.write_page(output.html, page.render(here, filters, by))
        return
    scope, calendar = reporting.prepare(here, filters)
    view = reporting.unbound(here)
    week = summary.weekly_allowance(view)
    if scope.session and not by:
        grown = tree.grow(view, scope, week)
        _show_tree(grown, output, calendar.tz)
        totals = grown.totals
    else:
        found = summary.summarise(view, by or ["day"], scope, calendar, week)
        reporting.show(found, output, here.now_ms, calendar.tz)
        totals = found.totals
    if not totals.costs:
        click.echo(words.nothing_found(here.db, here.env, scope), err=output.is_data)


def _show_tree(grown: tree.Tree, output: Output, tz: tzinfo | None) -> None:
    if output.as_json:
        reporting.print_report(grown.to_json())
    elif output.as_csv:
        fields = [*Figures().to_json(grown.week), "first_at"]
        rows = (map(row.get, ["key", *fields]) for row in grown.to_json()["rows"])
        spreadsheet.print_csv(["step", *fields], rows)
    elif grown.steps:
        _draw_tree(grown, output.most_rows, tz)


def _draw_tree(grown: tree.Tree, most_rows: int, tz: tzinfo | None) -> None:
    from rich.text import Text
    from rich.tree import Tree

    from mcp_cost.cli import tables

    def line(name: str, figures: Figures, mark: str = "") -> Text:
        text = Text.assemble(name, "  ", (show_usd(figures.cost), "bold"))
        if grown.week:
            text.append(f"  {words.percent(grown.week.share(figures))} of week (est.)")
        text.append(f"  {plural(figures.requests, 'request')}", "dim")
        return text.append(f"  ← {mark}", "bold yellow") if mark else text

    place = printable(grown.project or "an unknown project")
    root = Tree(line(f"Session {printable(grown.session, 36)} in {place}", grown.totals))
    top_step, top_subagent = grown.dearest_step, grown.dearest_subagent
    shown = grown.leading(most_rows)
    for step in shown:
        name = f"Step {step.number}, {words.moment(step.figures.first_ms, tz)}"
        branch = root.add(line(name, step.figures, "costliest step" if step is top_step else ""))
        if step.subagents:
            branch.add(Text(f"main  {show_usd(step.own_cost)}"))
        for agent in step.subagents:
            mark = "costliest subagent" if agent is top_subagent else ""
            name = f"{printable(agent.type, 40)} {words.short_id(agent.id)}"
            branch.add(line(name, agent.figures, mark))
    notes = [
        words.STEP_NOTE,
        *grown.gaps,
        *words.notes(grown.totals, grown.unpriced_models, grown.week),
    ]
    if omitted := len(grown.steps) - len(shown):
        rest = grown.totals.less([step.figures for step in shown])
        root.add(line(f"({omitted:,} more)", rest))
        notes.insert(0, reporting.THE_REST)
    for session, cost in grown.nested.items():
        name = words.short_id(session)
        root.add(Text(f"Nested run {name}  {show_usd(cost)} on top"))
    console = tables.console()
    console.print(root)
    console.print("", *notes, sep="\n")
