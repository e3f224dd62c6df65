"""`prices` and `prices refresh`."""

from __future__ import annotations

from datetime import UTC, date
from typing import Any

import click

from mcp_cost import clock
from mcp_cost.apps import prices as app_prices
from mcp_cost.cli import tables
from mcp_cost.cli.tables import Column
from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.config import layers
from mcp_cost.core.usage import RATE_NAMES
from mcp_cost.features.prices import own
from mcp_cost.ledger import charges
from mcp_cost.ledger.booking import reprice
from mcp_cost.providers.prices import Prices, canonical, provider_of
from mcp_cost.text import plural, printable

_COLUMNS = [
    *(Column("Model", name=True), Column("Input"), Column("Output"), Column("Cache read", 1)),
    *(Column("5m write", 2), Column("1h write", 3), Column("Notes", 4, name=True)),
]


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def prices(ctx: click.Context, as_json: bool) -> None:
    """Show the price table and its age."""
    if ctx.invoked_subcommand:
        return
    here = Workspace()
    here.warn_of_config_problems()
    table, models = here.prices.table, _in_force(here.prices, here.now_ms)
    age_days = max(0, (_today(here) - date.fromisoformat(table["as_of"])).days)
    unpriced = [model for model in charges.unpriced_models(here.db) if not here.prices.knows(model)]
    if as_json:
        about = {"source": table["source"], "as_of": table["as_of"], "age_days": age_days}
        about["managed_pricing"] = here.prices.contract.source or None
        print_json({**about, "models": models, "unpriced_models": unpriced})
        return
    rows = [
        [name, *(f"{entry[rate]:g}" for rate in RATE_NAMES), _notes(entry)]
        for name, entry in models.items()
    ]
    console = tables.console()
    console.print(tables.table(_COLUMNS, rows, console.width))
    console.print(
        f"\nUSD per million tokens, as of {table['as_of']} ({plural(age_days, 'day')} old), from "
        f"{printable(table['source'])}. `mcp-cost prices refresh` fetches the latest."
    )
    if source := here.prices.contract.source:
        console.print(f"Your organisation's rates are applied, from {printable(source)}.")
    if unpriced:
        names = printable(", ".join(unpriced), 300)
        console.print(
            f"Not in the table, and so guessed at a high price: {names}. "
            "`mcp-cost prices set MODEL INPUT OUTPUT` gives one its rates."
        )


# Unknown options pass through, so that `-5` is refused as an amount and not as an option.
@prices.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, metavar="MODEL INPUT OUTPUT [READ [WRITE_5M [WRITE_1H]]]")
def set_rates(words: tuple[str, ...]) -> None:
    """Give a model your own rates, in USD per million tokens.

    Give 0 0 for a model that is free. Cache rates that are left out follow from INPUT.
    """
    here, given = Workspace(), own.parse(words, "mcp-cost prices set")
    here.save(own.change(here.paths, given), own.confirm(given))
    reprice(here.db, app_prices.load(here.paths, layers.load(here.paths, here.env)))


@prices.command()
@click.option("--url", help="A mirror of genai-prices' data, in place of its own address.")
@json_option
@click.pass_context
def refresh(ctx: click.Context, url: str | None, as_json: bool) -> None:
    """Fetch the latest prices from genai-prices."""
    from mcp_cost.features.prices import table  # genai-prices is slow to import.

    here = Workspace()
    before, unpriced = here.prices.table["models"], charges.unpriced_models(here.db)
    table.refresh(here.paths.refreshed_prices, _today(here), url)
    fresh = app_prices.load(here.paths, here.settings)
    reprice(here.db, fresh)
    after = fresh.table["models"]
    news = {
        "added": [name for name in after if name not in before],
        "changed": [name for name in before if after[name] != before[name]],
        "repriced": [model for model in unpriced if fresh.knows(model)],
    }
    if as_json or (ctx.parent and ctx.parent.params["as_json"]):
        print_json({"as_of": fresh.table["as_of"], **news})
        return
    click.echo(f"Prices are as of {fresh.table['as_of']}.")
    labels = {"added": "New", "changed": "Changed", "repriced": "Repriced in your history"}
    for kind, names in news.items():
        if names:
            click.echo(printable(f"{labels[kind]}: {', '.join(names)}.", 1000))


def _today(here: Workspace) -> date:
    return clock.local(here.now_ms, UTC).date()


def _in_force(known: Prices, now_ms: int) -> dict[str, dict[str, Any]]:
    found = {}
    listed = known.table["models"]
    others = [name for name in known.contract.rows if canonical(name) not in listed]
    for name in sorted({*listed, *known.overrides, *others}, key=lambda n: (provider_of(n), n)):
        spans = known.spans(name)
        span = next((one for one in spans[::-1] if one["from_ms"] <= now_ms), spans[0])
        tier, later = span.get("tier"), next(iter(spans[spans.index(span) + 1 :]), None)
        found[name] = {
            "provider": provider_of(name) or None,
            **dict(zip(RATE_NAMES, span["rates"])),
            "fast_multiple": span["fast"],
            "long_prompt": tier
            and {"above": tier["above"], **dict(zip(RATE_NAMES, tier["rates"]))},
            "next": later
            and {"from": clock.iso(later["from_ms"])[:10], **dict(zip(RATE_NAMES, later["rates"]))},
            "own": name in known.overrides,
        }
    return found


def _notes(entry: dict[str, Any]) -> str:
    notes = ["your own rates"] if entry["own"] else []
    if entry["fast_multiple"] != 1:
        notes.append(f"fast x{entry['fast_multiple']:g}")
    if tier := entry["long_prompt"]:
        notes.append(f"{tier['input']:g}/{tier['output']:g} over {tier['above'] // 1000}k")
    if later := entry["next"]:
        notes.append(f"{later['input']:g}/{later['output']:g} from {later['from']}")
    return ", ".join(notes)
