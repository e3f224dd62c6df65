"""A budget that a team shares, in PostgreSQL or Cycles."""

from __future__ import annotations

import re
from collections.abc import Mapping

from mcp_cost.config.keys import LOCKED, TEXT, Key, one_of
from mcp_cost.errors import UserError
from mcp_cost.hints import Any
from mcp_cost.manifest import Feature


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
    Key("team.budget", None, LOCKED, TEXT, "The team budget to spend from.", check_budget),
    Key(
        "team.cycles_model_spend",
        None,
        LOCKED,
        one_of(True, False, None),
        "Also charge model spend to Cycles, in USD_MICROCENTS.",
    ),
]


def in_use(settings: Any, env: Mapping[str, str]) -> bool:
    return bool(settings["team.budget"] or settings["team.url"] or env.get("CYCLES_BASE_URL"))


FEATURE = Feature(
    keys=KEYS, commands={"team": "commands:team"}, part="part:PART", in_use=in_use, rank=2
)
