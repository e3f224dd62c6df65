"""The table of limits. Config keys, presets, queries, messages and replay all follow from it."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from mcp_cost.core.periods import DAY, MONTH, SESSION, STEP, WEEK, WINDOW, WINDOW_MINUTES
from mcp_cost.core.record import Record
from mcp_cost.money import dollars, microcents, show_usd

# What is counted. A share is of a subscriber's week, and a percent has as many units as a dollar.
MONEY, OUTPUT, SPAWNS, SHARE = "money", "output", "spawns", "share"
WEEK_SHARE = "step_week_percent"
# Whose use is counted. A family is a session, its subagents and the runs nested in it.
AGENT, FAMILY, PROJECT, BUDGET, MACHINE = "agent", "family", "project", "budget", "machine"
# A named budget has these limits for its own folders, each under the key `budgets.NAME.LIMIT`.
BUDGET_LIMITS = ("day_usd", "week_usd", "month_usd")
BUDGET_NAME = r"[\w-]{1,40}"


class Limit(Record):
    key: str
    title: str  # What to call it in a sentence.
    about: str
    scope: str
    period: str
    unit: str = MONEY
    standard: float | None = None  # Its value in each preset.
    strict: float | None = None
    strict_ceiling: float | None = None
    spares_subscribers: bool = False  # The preset's value is not for those who pay by the month.
    budget: str = ""  # The name of the one that it belongs to.

    @property
    def is_total(self) -> bool:
        """Dollars that every loop draws on, and that only a new period brings back."""
        return self.unit == MONEY and self.period != WINDOW and self.scope != AGENT

    @property
    def is_whole(self) -> bool:
        return self.unit in (OUTPUT, SPAWNS)

    def to_units(self, value: float) -> int:
        """A configured value in the gate's integers. A rate becomes a sum over its window."""
        return int(value) if self.is_whole else microcents(value) * self._minutes

    def from_units(self, amount: int) -> float:
        return amount if self.is_whole else dollars(round(amount / self._minutes))

    def show(self, amount: int) -> str:
        if self.is_whole:
            return f"{amount:,}"
        if self.unit == SHARE:
            return f"{round(dollars(amount), 1):g}%"
        return show_usd(round(amount / self._minutes)) + "/min" * (self.period == WINDOW)

    @property
    def _minutes(self) -> int:
        return WINDOW_MINUTES if self.period == WINDOW else 1


# fmt: off
_TABLE = (
    Limit(key="step_usd", title="step", scope=FAMILY, period=STEP, standard=25, strict=2,
          about="Dollars from one human prompt to the next."),
    Limit(key=WEEK_SHARE, title="step", scope=FAMILY, period=STEP, unit=SHARE,
          standard=20, strict=5,
          about="The percentage of a subscriber's week from one human prompt to the next."),
    Limit(key="session_usd", title="session", scope=FAMILY, period=SESSION, standard=100, strict=10,
          about="Dollars for the session, its subagents and nested runs, across resumes."),
    Limit(key="rate_usd_per_min", title="rate", scope=FAMILY, period=WINDOW, standard=3, strict=0.5,
          about="Dollars in the session's last 5 minutes, divided by 5."),
    Limit(key="day_usd", title="daily", scope=MACHINE, period=DAY, standard=200, strict=25,
          spares_subscribers=True, about="Dollars for every session on this machine today."),
    Limit(key="week_usd", title="weekly", scope=MACHINE, period=WEEK,
          about="Dollars for every session on this machine since Monday."),
    Limit(key="month_usd", title="monthly", scope=MACHINE, period=MONTH,
          about="Dollars for every session on this machine this month."),
    Limit(key="project_month_usd", title="project's monthly", scope=PROJECT, period=MONTH,
          about="Dollars for this project this month."),
    Limit(key="subagent_usd", title="subagent", scope=AGENT, period=SESSION, strict=1,
          about="Dollars for one subagent."),
    Limit(key="subagents_per_step", title="subagents-per-step", scope=FAMILY, period=STEP,
          unit=SPAWNS, standard=20, strict=8,
          about="Subagents started, at any depth, from one human prompt to the next."),
    Limit(key="session_output_tokens", title="output token", scope=FAMILY, period=SESSION,
          unit=OUTPUT, strict=200_000, strict_ceiling=350_000,
          about="Output tokens for the session."),
)
# fmt: on


class _Limits(dict[str, Limit]):
    """It lists the rows above. A named budget's are found by key, since only settings list them."""

    def __missing__(self, key: str) -> Limit:
        if row := _of_budget(key):
            return row
        raise KeyError(key)

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or bool(_of_budget(str(key)))


@lru_cache(maxsize=1024)
def _of_budget(key: str) -> Limit | None:
    found = key.startswith("budgets.") and re.fullmatch(rf"budgets\.({BUDGET_NAME})\.(\w+)", key)
    if not found or found[2] not in BUDGET_LIMITS:
        return None
    name, like = found[1], LIMITS[found[2]]
    title, about = f"{name} budget's {like.title}", f"Dollars in the folders of {name}."
    return Limit(key=key, title=title, about=about, scope=BUDGET, period=like.period, budget=name)


LIMITS = _Limits((limit.key, limit) for limit in _TABLE)

PRESETS: dict[str, dict[str, Any]] = {
    "standard": {f"limits.{row.key}": row.standard for row in _TABLE if row.standard},
    "strict": {
        **{f"limits.{row.key}": row.strict for row in _TABLE if row.strict},
        **{f"ceilings.{row.key}": row.strict_ceiling for row in _TABLE if row.strict_ceiling},
        "context.block": True,
    },
}
