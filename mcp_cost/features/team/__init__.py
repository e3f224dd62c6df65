"""A budget that a team shares, in PostgreSQL or Cycles."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from mcp_cost.config.keys import LOCKED, TEXT, Key, one_of
from mcp_cost.errors import UserError
from mcp_cost.manifest import Feature

URL_VARIABLE, BUDGET_VARIABLE = "MCP_COST_TEAM_URL", "MCP_COST_TEAM_BUDGET"


def check_url(url: str) -> None:
    """The message never quotes the URL, which may hold a password."""
    if len(url) > 4000 or not re.match(r"postgres(ql)?://", url.strip()):
        raise UserError("this is not a PostgreSQL URL. Write postgresql://user@host/database.")


def check_budget(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise UserError("a budget's name is 1 to 64 letters, digits, dots, dashes or underscores.")


KEYS = [
    Key(
        "team.url",
        None,
        LOCKED,
        TEXT,
        "The team's PostgreSQL database. Without it, MCP_COST_TEAM_URL is used.",
        check_url,
        secret=True,
    ),
    Key(
        "team.budget",
        None,
        LOCKED,
        TEXT,
        "The team budget to spend from. Without it, MCP_COST_TEAM_BUDGET is used.",
        check_budget,
    ),
    Key(
        "team.cycles_model_spend",
        None,
        LOCKED,
        one_of(True, False, None),
        "Also charge model spend to Cycles, in USD_MICROCENTS.",
    ),
]


def budget_name(settings: Any, env: Mapping[str, str]) -> str:
    """The config comes first, because a project's own settings can set the environment."""
    return str(settings["team.budget"] or env.get(BUDGET_VARIABLE, "").strip())


def in_use(settings: Any, env: Mapping[str, str]) -> bool:
    variables = env.get(URL_VARIABLE) or env.get("CYCLES_BASE_URL")
    return bool(budget_name(settings, env) or settings["team.url"] or variables)


FEATURE = Feature(
    keys=KEYS,
    commands={"team": "commands:team"},
    listener="listener:LISTENER",
    offers={
        "room": "listener:room",
        "unchecked": "listener:unchecked",
        "budget_windows": "status:windows",
        "status": "status:status",
        "diagnose": "status:diagnose",
    },
    in_use=in_use,
    rank=2,
)
