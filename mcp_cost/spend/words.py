"""How figures and names read, in the terminal and on the page alike."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import tzinfo
from itertools import cycle, islice
from typing import TypeVar

from mcp_cost import apps, clock
from mcp_cost.apps import reading
from mcp_cost.controls.status import ESTIMATE_NOTE
from mcp_cost.core import payers
from mcp_cost.ledger.db import Db
from mcp_cost.money import USD, show_usd
from mcp_cost.spend import queries
from mcp_cost.spend.scope import Scope
from mcp_cost.spend.summary import Figures, Key, Summary, Week, block_end_ms
from mcp_cost.text import printable

K = TypeVar("K")
CENT = USD // 100
WEEK_TITLE = "Of week (est.)"
STEP_NOTE = "A step is all the work from one of your prompts to the next."
_TITLES = {"week": "Week from", "block": "Block from", "pr": "Pull request"}
_BLANKS = {"branch": "(no branch)", "pr": "(no pull request)", "budget": "(no budget)"}


def tokens(count: int) -> str:
    if count < 999_950:  # From here it would round to 1000.0k.
        return f"{count / 1e3:.1f}k" if count >= 1000 else str(count)
    return f"{count / 1e6:.1f}M" if count < 999_950_000 else f"{count / 1e9:.1f}B"


def hit_rate(figures: Figures) -> str:
    rate = figures.hit_rate
    return "-" if rate is None else f"{rate:.0%}"


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:,.1%}" if share < 0.1 else f"{share:,.0%}"


def moment(at_ms: int, tz: tzinfo | None) -> str:
    return clock.local(at_ms, tz).isoformat(" ", "minutes")[:16]


def short_names(projects: Iterable[str]) -> dict[str, str]:
    """Each project by its own name, with as much of its path as tells it from the others."""
    left = {path: path.replace("\\", "/").rstrip("/").split("/") for path in projects}
    names, depth = {}, 1
    while left:
        endings = {path: "/".join(pieces[-depth:]) for path, pieces in left.items()}
        counts = Counter(endings.values())
        for path, ending in endings.items():
            if counts[ending] == 1 or depth >= len(left[path]):
                names[path] = printable(ending or path or "(unknown)", 60)
                del left[path]
        depth += 1
    return names


def covered(scope: Scope, tz: tzinfo | None) -> str:
    """The filters in words, such as `on 2026-09-01, in /work/shop`."""
    first = scope.since_ms and moment(scope.since_ms, tz)[:10]
    last = scope.until_ms < clock.FOREVER_MS and moment(scope.until_ms - 1, tz)[:10]
    if first and last:
        when = f"on {first}" if first == last else f"from {first} to {last}"
    else:
        when = f"since {first}" if first else f"up to {last}" if last else "all time"
    return ", ".join(filter(None, [when, only(scope)]))


def only(scope: Scope) -> str:
    """The filters other than time and session."""
    place = [f"in {printable(scope.place)}"] if scope.place else []
    return ", ".join([*place, *map(app_title, scope.apps)])


def app_title(name: str) -> str:
    return apps.named(name).title if name in apps.NAMES else printable(name, 40) or "(unknown)"


def nothing_found(db: Db, env: Mapping[str, str], scope: Scope) -> str:
    if queries.is_empty(db):
        looked = [
            f"  {app_title(history.app)}: {printable(', '.join(history.folders()), 600)}"
            for history in reading.histories(env)
        ]
        advice = "If yours is elsewhere, set the app's own variable, such as CLAUDE_CONFIG_DIR."
        return "\n".join(
            ["No coding agent has any history yet. It is looked for in", *looked, advice]
        )
    if scope.apps and scope == Scope(apps=scope.apps):
        return f"No history of {' or '.join(map(app_title, scope.apps))} was found."
    if scope.folders == frozenset():
        return "No such project has any history. `mcp-cost report --by project` lists them."
    return "Nothing was spent in that time. With no dates, all history is covered."


def title(field: str) -> str:
    return _TITLES.get(field, field.capitalize())


def row_names(summary: Summary, keys: Sequence[Key], now_ms: int) -> list[list[str]]:
    """For each row, a name for each of the summary's fields."""
    fields, projects = summary.fields, {}
    if "project" in fields and len(fields) > 1:  # On its own it has room for the whole path.
        projects = short_names({key[fields.index("project")] for key in summary.rows})

    def name(field: str, value: str) -> str:
        if field == "block":
            left_ms = block_end_ms(value) - now_ms
            left = f" ({clock.show_duration(left_ms)} left)" if left_ms > 0 else ""
            return value[:16].replace("T", " ") + left
        if field == "app":
            return app_title(value)
        if field == "pr":  # Its last words tell it from the others, and a table cuts from the end.
            value = re.sub(r"^https?://[^/]+/(.+?)/(?:-/)?[\w-]+/(\d+)$", r"\1#\2", value)
        if field == "session":
            return short_id(value)
        shown = projects.get(value, value) if field == "project" else value
        return shown or _BLANKS.get(field, "(unknown)")

    return [list(map(name, fields, key)) for key in keys]


def short_id(session: str) -> str:
    """Enough to tell it by. Only a random UUID differs from the next in its first characters."""
    version = session[13:15]
    return printable(session[: 13 if version == "-7" else 8 if len(session) >= 32 else 16])


def left_out(summary: Summary, count: int) -> str:
    return f"({count:,} {'earlier' if summary.is_by_time else 'more'})"


def by_payer(figures: Figures) -> Mapping[str, int]:
    """Money that is billed apart from use that is not, under their titles."""
    return {
        "Billed": figures.billed,
        "On a plan": figures.paid_by(payers.PLAN),
        "Payer unknown": figures.paid_by(payers.UNKNOWN),
    }


def payer_note(totals: Figures) -> list[str]:
    billed, plan, unknown = by_payer(totals).values()
    if not billed and not plan:
        return ["The history does not say whether a plan or a bill paid."] if unknown else []
    said = [
        f"{show_usd(billed)} is billed." if billed else "",
        f"{show_usd(plan)} is use of a plan, at list price." if plan else "",
        f"For {show_usd(unknown)} the history does not say who paid." if unknown else "",
    ]
    return [" ".join(filter(None, said))] if plan or unknown else []


def notes(totals: Figures, unpriced_models: Sequence[str], week: Week | None) -> list[str]:
    found = payer_note(totals)
    if totals.hit_rate is not None:
        lost = f" Cache misses cost {show_usd(totals.miss_cost)}." if totals.miss_cost else ""
        found.append(f"The cache served {hit_rate(totals)} of prompt tokens.{lost}")
    if totals.unitemised:
        found.append(
            f"{show_usd(totals.unitemised)} is unitemised: the app counted it, but logged no "
            "request for it."
        )
    if week:
        found.append(
            "Each share of the week is an estimate, which takes your weekly allowance to be worth "
            f"about {show_usd(week.worth)}."
        )
    return [*found, *price_notes(unpriced_models)]


def summary_notes(summary: Summary) -> list[str]:
    """Also which apps' spend is in a blank row only because nothing was recorded."""
    found = []
    for field, what in (("branch", "git branch"), ("pr", "pull request")):
        if field in summary.by:
            at = summary.by.index(field)
            told = {
                app for key, row in summary.rows.items() if key[at] for app in row.cost_by("app")
            }
            if silent := [
                app_title(a) for a in summary.totals.cost_by("app") if a and a not in told
            ]:
                found.append(f"The history of {' and of '.join(silent)} names no {what} here.")
    return [*found, *summary.gaps, *notes(summary.totals, summary.unpriced_models, summary.week)]


def price_notes(unpriced_models: Sequence[str]) -> list[str]:
    found = []
    if unpriced_models:
        names = printable(", ".join(unpriced_models), 300)
        found.append(
            f"No price is known for {names}, so it is estimated. Try `mcp-cost prices refresh`, "
            "or give your own with `mcp-cost prices set MODEL INPUT OUTPUT`."
        )
    return [*found, ESTIMATE_NOTE]


def in_cents(costs: Mapping[K, int]) -> dict[K, int]:
    """Rounded so that the amounts shown add up to the total shown."""
    if sum(map(abs, costs.values())) < CENT:
        return dict(costs)
    total = round(sum(costs.values()) / CENT)
    cents = apportion({name: cost / CENT for name, cost in costs.items()}, total)
    return {name: count * CENT for name, count in cents.items()}


def apportion(parts: Mapping[K, float], total: int) -> dict[K, int]:
    """Round parts that add up to about `total`, so that they add up to it exactly."""
    rounded = {name: round(part) for name, part in parts.items()}
    missing = total - sum(rounded.values())
    step = 1 if missing > 0 else -1
    # Those that rounding moved furthest give way.
    order = sorted(parts, key=lambda name: step * (rounded[name] - parts[name]))
    for name in islice(cycle(order), abs(missing)):
        rounded[name] += step
    return rounded
