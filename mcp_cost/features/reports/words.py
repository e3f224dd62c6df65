"""How figures and names read, in the terminal and on the page alike."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import tzinfo
from functools import lru_cache

from mcp_cost import clock
from mcp_cost.controls.status import ESTIMATE_NOTE
from mcp_cost.features.reports import queries
from mcp_cost.features.reports.figures import Figures
from mcp_cost.features.reports.queries import Scope
from mcp_cost.features.reports.summary import Summary, block_end_ms
from mcp_cost.ledger import sources
from mcp_cost.ledger.db import Db
from mcp_cost.money import show_usd
from mcp_cost.paths import Paths
from mcp_cost.text import printable

WEEK_TITLE = "Of week (est.)"


def tokens(count: int) -> str:
    if count < 999_950:  # From here it would round to 1000.0k.
        return f"{count / 1e3:.1f}k" if count >= 1000 else str(count)
    return f"{count / 1e6:.1f}M" if count < 999_950_000 else f"{count / 1e9:.1f}B"


def hit_rate(figures: Figures) -> str:
    rate = figures.hit_rate
    return "-" if rate is None else f"{rate:.0%}"


def moment(at_ms: int, tz: tzinfo | None) -> str:
    return clock.local(at_ms, tz).isoformat(" ", "minutes")[:16]


@lru_cache(maxsize=1024)
def folder(project: str) -> str:
    """A project's own name, without the path to it."""
    name = project.replace("\\", "/").rstrip("/").rpartition("/")[2]
    return printable(name or project or "(unknown)", 60)


def covered(scope: Scope, tz: tzinfo | None) -> str:
    """The filters in words, such as `on 2026-09-01, in shop`."""
    first = scope.since_ms and moment(scope.since_ms, tz)[:10]
    last = scope.until_ms < clock.FOREVER_MS and moment(scope.until_ms - 1, tz)[:10]
    if first and last:
        when = f"on {first}" if first == last else f"from {first} to {last}"
    else:
        when = f"since {first}" if first else f"up to {last}" if last else "all time"
    return f"{when}, in {folder(scope.places[0])}" if scope.places else when


def nothing_found(db: Db, paths: Paths, scope: Scope) -> str:
    if queries.is_empty(db):
        folders = printable(", ".join(sources.folders(paths)), 600)
        return (
            f"There is no Claude Code history in {folders} "
            "yet. If yours is elsewhere, set CLAUDE_CONFIG_DIR."
        )
    if scope.folders == frozenset():
        return "No such project has any history. `mcp-cost report --by project` lists them."
    return "Nothing was spent in that time. With no dates, all history is covered."


def row_names(summary: Summary, key: str, now_ms: int, tz: tzinfo | None) -> list[str]:
    """What a row is called, and for a session or a branch, where it was."""
    if summary.by == "session":
        last = moment(summary.rows[key].last_ms, tz)
        return [key[:8], folder(summary.projects.get(key, "")), last]
    if summary.by == "branch":
        branch, _, project = key.partition(queries.BRANCH_MARK)
        return [branch or "(no branch)", folder(project)]
    if summary.by == "block":
        left_ms = block_end_ms(key) - now_ms
        left = f" ({clock.show_duration(left_ms)} left)" if left_ms > 0 else ""
        return [key[:16].replace("T", " ") + left]
    return [key or "(unknown)"]


def left_out(summary: Summary, count: int) -> str:
    return f"({count:,} {'earlier' if summary.is_by_time else 'more'})"


def week_share(cost: int, week: int) -> str:
    share = cost / week
    return "<0.1%" if 0 < share < 0.001 else f"{share:,.1%}" if share < 0.1 else f"{share:,.0%}"


def notes(totals: Figures, unpriced_models: Sequence[str], week: int | None) -> list[str]:
    found = []
    if totals.hit_rate is not None:
        found.append(
            f"The cache served {hit_rate(totals)} of prompt tokens. "
            f"Cache rewrites lost {show_usd(totals.rewrite_cost)}."
        )
    if totals.unitemised:
        found.append(
            f"{show_usd(totals.unitemised)} is unitemised: in Claude Code's own total, "
            "but in no transcript."
        )
    if week:
        found.append(
            "Each share of the week is an estimate, which takes your weekly allowance to be worth "
            f"about {show_usd(week)}."
        )
    return [*found, *price_notes(unpriced_models)]


def price_notes(unpriced_models: Sequence[str]) -> list[str]:
    found = []
    if unpriced_models:
        names = printable(", ".join(unpriced_models), 300)
        found.append(
            f"No price is known for {names}, so it is estimated. Try `mcp-cost prices refresh`, "
            "or give your own with `mcp-cost prices set MODEL INPUT OUTPUT`."
        )
    return [*found, ESTIMATE_NOTE]
