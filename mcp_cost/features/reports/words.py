"""How figures and names read, in the terminal and on the page alike."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import tzinfo

from mcp_cost import clock
from mcp_cost.features.reports.figures import Figures
from mcp_cost.guard.status import ESTIMATE_NOTE
from mcp_cost.money import show_usd
from mcp_cost.text import printable


def tokens(count: int) -> str:
    for size, unit in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if count >= size * 0.99995:
            return f"{count / size:.1f}{unit}"
    return str(count)


def hit_rate(figures: Figures) -> str:
    return "-" if figures.hit_rate is None else f"{figures.hit_rate:.0%}"


def moment(at_ms: int, tz: tzinfo | None) -> str:
    return clock.local(at_ms, tz).strftime("%Y-%m-%d %H:%M")


def folder(project: str) -> str:
    """A project's own name, without the path to it."""
    return printable(project.rstrip("/").rpartition("/")[2] or project or "(unknown)", 60)


def notes(totals: Figures, unpriced_models: Sequence[str]) -> list[str]:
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
    if unpriced_models:
        names = printable(", ".join(unpriced_models), 300)
        found.append(
            f"No price is known for {names}, so it is estimated. Try `mcp-cost prices refresh`."
        )
    return [*found, ESTIMATE_NOTE]
