"""A team budget's figures, as data and in words."""

from __future__ import annotations

from typing import Any

from mcp_cost import clock
from mcp_cost.features.team.backend import TeamBalance
from mcp_cost.features.team.cycles_settings import USD_UNIT
from mcp_cost.money import dollars, show_usd
from mcp_cost.text import printable

_PERIODS = {"day": "daily", "week": "weekly", "month": "monthly"}


def show(amount: int, unit: str = USD_UNIT) -> str:
    if unit == USD_UNIT:
        return show_usd(amount)
    plural = unit.lower().replace("_", " ")
    return f"{amount:,} {plural[:-1] if amount == 1 else plural}"


def standing(row: TeamBalance, now_ms: int, unit: str = USD_UNIT) -> str:
    """`monthly limit: $12.00 of $500.00 spent, $2.00 held, $486.00 left, resets in 6d 4h`."""
    kind, _, period = row.scope.rpartition("_")
    name = row.scope
    if period in _PERIODS and kind in ("", "repository"):
        name = limit_name(period, row.repository)
    elif period in _PERIODS and kind == "member":
        name = f"your {_PERIODS[period]} share"
    return f"{name}: {facts(row, now_ms, unit)}"


def limit_name(period: str, whose: str) -> str:
    """`whose` is a member or a repository, or empty for the team."""
    return f"{_PERIODS[period]} limit{f' for {printable(whose, 256)}' if whose else ''}"


def facts(row: TeamBalance, now_ms: int, unit: str = USD_UNIT) -> str:
    said = (
        [] if row.limit is None else [f"{show(row.spent, unit)} of {show(row.limit, unit)} spent"]
    )
    if row.held:
        said.append(f"{show(row.held, unit)} held")
    said.append(f"{show(max(0, row.remaining), unit)} left")
    if row.resets_ms:
        said.append(f"resets in {clock.show_duration(row.resets_ms - now_ms)}")
    return ", ".join(said)


def figure(amount: int, unit: str = USD_UNIT) -> float:
    """Money is in dollars, as everywhere else."""
    return dollars(amount) if unit == USD_UNIT else amount


def figures(row: TeamBalance, unit: str = USD_UNIT) -> dict[str, Any]:
    return {
        "limit": None if row.limit is None else figure(row.limit, unit),
        "used": figure(row.spent, unit),
        "remaining": figure(max(0, row.remaining), unit),
        "held": figure(row.held, unit),
        "resets_at": clock.iso(row.resets_ms) if row.resets_ms else None,
    }


def key_of(scope: str) -> str:
    return f"team_{scope}_usd"


def age(at_ms: int, now_ms: int) -> str:
    span_ms = now_ms - at_ms
    return "just now" if span_ms < clock.MINUTE_MS else f"{clock.show_duration(span_ms)} ago"
