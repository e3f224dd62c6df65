"""The replay and the outcome, for a person and as JSON."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import tzinfo
from typing import Any

import click

from mcp_cost import apps, clock
from mcp_cost.features.save import cache
from mcp_cost.features.save.forecast import Forecast, Line
from mcp_cost.features.save.history import PeriodSpend
from mcp_cost.features.save.outcome import Comparison, RefreshRecord
from mcp_cost.features.save.plan import FEWEST_REQUESTS
from mcp_cost.money import dollars, show_usd
from mcp_cost.spend.words import in_cents
from mcp_cost.text import plural

_APPS = " or ".join(app.title for app in apps.every() if app.tunable)
MEMORY = "This changes what the model remembers, and no replay measures that."
_LIFETIME_CATCHES = {
    cache.FIVE_MINUTES: "Writes cost less, but a pause of five minutes means writing it all again.",
    cache.ONE_HOUR: "The cache outlives pauses of up to an hour, but every write costs more.",
}


def too_little(spend: PeriodSpend) -> str:
    return (
        f"There is too little history to replay: {plural(spend.requests, f'{_APPS} request')}, and "
        f"{FEWEST_REQUESTS} are needed. Try again after some more work."
    )


def forecast(found: Forecast, spend: PeriodSpend) -> Iterator[str]:
    yield (
        f"A replay of {plural(spend.requests, 'request')} in "
        f"{plural(spend.sessions, f'{_APPS} session')}, "
        f"which cost {show_usd(spend.cost)} in all.\n"
    )
    together, lines = found.together.tally, {line.name: line for line in found.options}
    in_turn = in_cents(found.in_turn)
    yield "Each option, on top of those above it"
    for name, saving in in_turn.items():
        tally = {"refreshes": found.cache.tally, "compaction": together}.get(
            name, lines[name].tally
        )
        yield _figure(_title(lines[name]), saving, spend)
        yield _indented(_catch(lines[name]._replace(tally=tally)))
    yield _figure("All together", sum(in_turn.values()), spend)
    yield f"\n{'Compacting at':<16}{'Saves alone':>12}{'All together':>14}{'More compactions':>18}"
    for alone, cached in found.points:
        point = f"{alone.tally.options.compact_at:,} tokens"
        saved = f"{show_usd(alone.saving):>12}{show_usd(cached.saving):>14}"
        yield f"{point:<16}{saved}{alone.tally.compactions:>18,}"
    yield _indented("Choose with --compact-at. At a lower point the model forgets more often.")
    yield "\nThe cache's options, each alone"
    for line in (*found.lifetimes, found.refreshes):
        yield _figure(_title(line), line.saving, spend)


def refreshes(record: RefreshRecord) -> Iterator[str]:
    yield f"Refreshes so far {_verb(record.net, 'saved', 'lost')} {show_usd(abs(record.net))}."
    kinds = (
        (record.useful, "Followed by a warm read", f" and spared {show_usd(record.avoided)}"),
        (record.wasted, "Wasted", ""),
        (record.waiting, "In a pause that is not over yet", ""),
    )
    for kind, what, more in kinds:
        if kind.count or kind is not record.waiting:
            yield f"  {what}: {kind.count:,}, which cost {show_usd(kind.cost)}{more}."


def comparison(found: Comparison, tz: tzinfo | None) -> Iterator[str]:
    before, after = (
        f"{show_usd(spend.cost // spend.requests)} over {plural(spend.requests, 'request')}"
        if spend.requests
        else "no requests"
        for spend in (found.before, found.after)
    )
    yield f"Cost per request, before and since {clock.local(found.since_ms, tz):%Y-%m-%d %H:%M}:"
    yield f"  Before: {before}. Since: {after}."
    yield "  The work differs too, so not all of a change is the options' doing."


def forecast_json(found: Forecast | None, spend: PeriodSpend) -> dict[str, Any]:
    options = [
        {
            "name": line.name,
            "usd": dollars(line.saving),
            "share": _share(line.saving, spend),
            "title": _title(line),
            "catch": _catch(line),
        }
        for line in (found.options if found else ())
    ]
    lifetime = found and found.together.tally.options.lifetime
    return {
        "options": options,
        "compact_points": [
            {
                "tokens": line.tally.options.compact_at,
                "usd": dollars(line.saving),
                "compactions": line.tally.compactions,
                "together_usd": dollars(cached.saving),
            }
            for line, cached in (found.points if found else ())
        ],
        "together": [
            {"name": name, "usd": dollars(saving)}
            for name, saving in (found.in_turn.items() if found else ())
        ],
        "together_usd": dollars(found.together.saving) if found else None,
        "together_share": _share(found.together.saving, spend) if found else None,
        "lifetime": lifetime.name if lifetime else None,
        "enough_history": found is not None,
        "total_usd": dollars(spend.cost),
        "requests": spend.requests,
        "sessions": spend.sessions,
    }


def outcome_json(record: RefreshRecord, compared: Comparison | None) -> dict[str, Any]:
    kinds = {"useful": record.useful, "wasted": record.wasted, "waiting": record.waiting}
    sides = {"before": compared.before, "after": compared.after} if compared else {}
    return {
        "refreshes": {
            **{name: {"count": k.count, "usd": dollars(k.cost)} for name, k in kinds.items()},
            "avoided_usd": dollars(record.avoided),
            "net_usd": dollars(record.net),
        },
        "since": clock.iso(compared.since_ms) if compared else None,
        **{name: _per_request(sides.get(name)) for name in ("before", "after")},
    }


def _per_request(spend: PeriodSpend | None) -> dict[str, Any] | None:
    if not spend or not spend.requests:
        return None
    return {"requests": spend.requests, "usd_per_request": dollars(spend.cost // spend.requests)}


def _title(line: Line) -> str:
    options = line.tally.options
    if options.lifetime:
        return f"The {options.lifetime.words} cache"
    if options.habits:
        return "Refreshes during a pause"
    return f"Compaction at {options.compact_at:,} tokens" if options.compact_at else "No compaction"


def _catch(line: Line) -> str:
    tally = line.tally
    if line.name.startswith("lifetime") and tally.options.lifetime:
        return _LIFETIME_CATCHES[tally.options.lifetime]
    if line.name == "refreshes":
        return (
            f"Net of {show_usd(tally.refresh_cost)} for {tally.refreshes:,} "
            f"refresh{'' if tally.refreshes == 1 else 'es'}. They need Claude Code left open, "
            "and are wasted if you do not come back in time."
        )
    if not tally.options.compact_at:
        return "The point of compaction stays where Claude Code has it."
    if not tally.compactions:
        return f"No conversation would have been compacted. {MEMORY}"
    return f"Net of {plural(tally.compactions, 'more compaction')}, summaries included. {MEMORY}"


def _figure(title: str, saving: int, spend: PeriodSpend) -> str:
    if not saving:
        return f"{title:<30} changes nothing"
    amount = f"{_verb(saving, 'saves', 'loses')} {show_usd(abs(saving)):>10}"
    return f"{title:<30} {amount}  {abs(_share(saving, spend)):6.1%}"


def _verb(saving: int, gain: str, loss: str) -> str:
    return loss if saving < 0 else gain


def _share(saving: int, spend: PeriodSpend) -> float:
    return round(saving / spend.cost, 4) if spend.cost else 0


def _indented(text: str) -> str:
    return click.wrap_text(text, initial_indent="  ", subsequent_indent="  ")
