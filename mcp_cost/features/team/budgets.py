"""Which team budgets the settings name."""

from __future__ import annotations

import re
import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from mcp_cost.config import layers
from mcp_cost.config.settings import Settings
from mcp_cost.core import binding
from mcp_cost.errors import UserError
from mcp_cost.features.team import (
    BUDGET_VARIABLE,
    URL_VARIABLE,
    budget_name,
    check_budget,
    check_url,
    cycles_settings,
)
from mcp_cost.features.team.cycles_settings import USD_UNIT, CyclesSettings
from mcp_cost.guard.check import View
from mcp_cost.text import printable


class SharedBudget(NamedTuple):
    """One budget, in one unit, on one server."""

    id: str  # It holds no secret, and outlasts a change of password or key.
    name: str
    unit: str = USD_UNIT
    url: str = ""  # PostgreSQL's.
    cycles: CyclesSettings | None = None
    problem: str = ""  # Why the settings cannot be used.

    @property
    def title(self) -> str:
        kind = "Cycles" if self.id.startswith("cycles") else "team"
        return f"{kind} budget {self.name}".strip()

    def fails_closed(self, view: View) -> bool:
        """Whether an outage allows only what is reserved, and not what was last left."""
        choice = binding.on_error(view.state, view.now_ms, managed=True)
        return choice == binding.BLOCK or bool(self.cycles and self.cycles.fail_closed)

    def __repr__(self) -> str:
        return f"SharedBudget({self.id})"


def postgres_url(settings: Settings, env: Mapping[str, str]) -> str:
    """As with the budget's name, the config comes first."""
    url: str = (settings["team.url"] or env.get(URL_VARIABLE, "")).strip()
    if not url:
        raise UserError(f'No database is named. Set "url" inside "team", or {URL_VARIABLE}.')
    try:
        check_url(url)
    except UserError as error:
        raise UserError(f"{URL_VARIABLE}: {error}") from None
    return url


def postgres_budget(settings: Settings, env: Mapping[str, str]) -> str:
    name = budget_name(settings, env)
    if not name:
        raise UserError(f'Name the budget, or set "budget" inside "team", or {BUDGET_VARIABLE}.')
    try:
        check_budget(name)
    except UserError as error:
        raise UserError(f"{BUDGET_VARIABLE}: {error}") from None
    return name


@lru_cache(maxsize=4)
def to_postgres(url: str, budget: str) -> SharedBudget:
    public = re.sub(r"[?&]\w*password=[^&]*", "", re.sub(r"(//[^:/]*):.*@", r"\1@", url))
    server = zlib.crc32(public.encode("utf-8", "replace"))
    return SharedBudget(f"postgres:{server:08x}:{budget}", budget, url=url)


def to_cycles(env: Mapping[str, str], unit: str | None = None) -> SharedBudget | None:
    """The budget for tool calls, unless another `unit` is asked for."""
    if not cycles_settings.opted_in(env):
        return None
    return _to_cycles(tuple(env.get(name, "") for name in cycles_settings.VARIABLES), unit)


@lru_cache(maxsize=4)
def _to_cycles(values: tuple[str, ...], unit: str | None) -> SharedBudget:
    try:
        cycles = cycles_settings.read(dict(zip(cycles_settings.VARIABLES, values)))
    except UserError as error:
        return SharedBudget("cycles", "", problem=str(error))
    unit = unit or cycles.unit
    return SharedBudget(
        f"cycles:{cycles.url}:{cycles.scope}:{unit}", cycles.scope, unit, cycles=cycles
    )


def for_spend(view: View) -> list[SharedBudget]:
    """The budgets that model spend is charged to."""
    settings, found = view.settings, []
    if name := budget_name(settings, view.env):
        if not settings["team.url"] and "team.url" in settings.sources:
            settings = layers.load(view.paths, view.env)  # A saved state leaves secrets out.
        try:
            url = postgres_url(settings, view.env)
            found.append(to_postgres(url, postgres_budget(view.settings, view.env)))
        except UserError as error:
            found.append(SharedBudget("postgres", printable(name, 64), problem=str(error)))
    if view.settings["team.cycles_model_spend"] and (budget := to_cycles(view.env, USD_UNIT)):
        found.append(budget)
    return found


def every(view: View) -> list[SharedBudget]:
    return list({b.id: b for b in (*for_spend(view), to_cycles(view.env)) if b}.values())
