"""Keys for a team's shared budget."""

from __future__ import annotations

import re

from mcp_cost.config.keys import LOCKED, TEXT, Key, one_of
from mcp_cost.errors import UserError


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
