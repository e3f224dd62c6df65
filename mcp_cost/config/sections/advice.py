"""Keys for routing advice and plugin search."""

from __future__ import annotations

import re

from mcp_cost.config.keys import LOCKED, ORDERED, Key, one_of
from mcp_cost.errors import UserError


def _check_url(text: str) -> None:
    if not (text.isprintable() and re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", text)):
        raise UserError(
            "this is not a base URL. Write http:// or https:// and a host, with no password or ?."
        )


KEYS = [
    Key(
        "routing.enforce",
        False,
        ORDERED,
        one_of(True, False),
        "Cap the model tier of new subagents by pace mode.",
    ),
    Key(
        "catalog.url",
        "https://awesomeclaudeplugins.com",
        LOCKED,
        {"type": ["string"]},
        "The base URL of the catalog that plugin search asks.",
        _check_url,
    ),
]
