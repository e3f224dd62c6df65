"""`audit` and `find`."""

from __future__ import annotations

from collections.abc import Sequence

import anyio
import click
from rich.console import Console
from rich.table import Table

from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.features.audit import catalog, weighing
from mcp_cost.features.audit.findings import Audit, McpTokens, Plugin
from mcp_cost.money import microcents, show_usd

UNKNOWN = "?"


@click.command()
@json_option
def audit(as_json: bool) -> None:
    """Show what plugins add to every request, and which go unused."""
    here = Workspace()
    here.warn_of_config_problems()
    here.catch_up()
    found = weighing.audit(here.db, here.prices, here.env, here.project, here.now_ms)
    if as_json:
        print_json(found.model_dump())
        return
    _print_weights(found)
    if found.subagents["agents"]:
        rows = [
            [row["agent"], _count(row["runs"]), _usd(row["usd"]), _usd(row["usd_at_session_model"])]
            for row in found.subagents["agents"]
        ]
        _print_table(["Subagent", "Runs", "Cost", "At the session's model"], rows)
        click.echo(f"{found.subagents['label']}\n")
    click.echo("Tokens are estimates. Cost (at list prices) and uses cover the last 30 days.")
    for note in found.notes:
        click.echo(note)
    click.echo(f"\n{found.summary}")
    for cut in found.cuts:
        click.echo(f"\n{cut.name}: {cut.always_on_tokens:,} tokens, {_usd(cut.usd_30d)}.")
        where = "  (in Claude Code)" if cut.command.startswith("/") else ""
        click.echo(f"{cut.reason}\n    {cut.command}{where}")


@click.command()
@click.argument("words", nargs=-1, required=True)
@click.option(
    "-n",
    "--limit",
    default=catalog.DEFAULT_RESULTS,
    type=click.IntRange(1, catalog.MOST_RESULTS),
    show_default=True,
    help="How many results.",
)
@json_option
def find(words: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Search a third-party catalog of plugins."""
    url = catalog.address(Workspace().settings)
    found = anyio.run(catalog.search, url, " ".join(words), limit)
    if as_json:
        print_json(found.model_dump())
        return
    click.echo(found.notice if found.results else "The catalog has nothing for that.")
    for result in found.results:
        click.echo(
            f"\n{result.url}  stars: {_count(result.stars)}  plugins: {_count(result.plugins)}"
        )
        if result.third_party_description:
            click.echo(f"  > {result.third_party_description}")
        click.echo(f"  {result.install_command}")
    if found.results:
        click.echo("\nAfter adding a marketplace, choose its plugins with /plugin in Claude Code.")
    if found.skipped:
        click.echo(f"Entries left out for naming no valid GitHub repository: {found.skipped}.")


def _print_weights(found: Audit) -> None:
    if found.plugins:
        heads = ["Plugin", "Always", "Skills", "Agents", "MCP", "Deferred", "Hooks", "Uses", "Cost"]
        _print_table(heads, [_plugin_row(plugin) for plugin in found.plugins])
    else:
        click.echo("No plugins are installed.\n")
    if found.mcp_servers:
        rows = [
            [s.name, *_mcp(s.mcp), _count(s.mcp.tools), _count(s.uses_30d), _usd(s.usd_30d)]
            for s in found.mcp_servers
        ]
        _print_table(["MCP server", "Always", "Deferred", "Tools", "Uses", "Cost"], rows)
    if found.memory_files:
        rows = [[f.name, _count(f.always_on_tokens), _usd(f.usd_30d)] for f in found.memory_files]
        _print_table(["Memory file", "Always", "Cost"], rows)


def _plugin_row(plugin: Plugin) -> list[str]:
    return [
        plugin.name if plugin.enabled else f"{plugin.name} (off)",
        _count(plugin.always_on_tokens) + "+" * bool(plugin.unmeasured_servers),
        _count(plugin.skill_tokens),
        _count(plugin.agent_tokens),
        *_mcp(plugin.mcp),
        UNKNOWN
        if plugin.error or plugin.scope == weighing.SESSION_SCOPE
        else str(len(plugin.hooks)),
        _count(plugin.uses_30d),
        _usd(plugin.usd_30d),
    ]


def _mcp(sizes: McpTokens | None) -> list[str]:
    if sizes is None:
        return [UNKNOWN, UNKNOWN]
    return [_count(sizes.loaded_tokens + sizes.name_tokens), _count(sizes.deferred_tokens)]


def _count(number: int | None) -> str:
    return UNKNOWN if number is None else f"{number:,}"


def _usd(usd: float | None) -> str:
    return UNKNOWN if usd is None else show_usd(microcents(usd))


def _print_table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    table.add_column(heads[0], overflow="fold")
    for head in heads[1:]:
        table.add_column(head, justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False).print(table)
    click.echo()
