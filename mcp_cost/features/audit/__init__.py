"""What always-on context costs, and plugin search."""

import re

from mcp_cost.config.keys import LOCKED, Key
from mcp_cost.core import job
from mcp_cost.errors import UserError
from mcp_cost.manifest import Feature


def _check_url(text: str) -> None:
    if not (text.isprintable() and re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", text)):
        raise UserError(
            "this is not a base URL. Write http:// or https:// and a host, with no password or ?."
        )


KEYS = [
    Key(
        "catalog.url",
        "https://awesomeclaudeplugins.com",
        LOCKED,
        {"type": ["string"]},
        "The base URL of the catalog that plugin search asks.",
        _check_url,
    ),
]
FEATURE = Feature(
    keys=KEYS,
    commands={"audit": "commands:audit", "find": "commands:find"},
    tools="tools:register",
    listener="listener:LISTENER",
    in_use=lambda _, env: job.VARIABLE not in env,  # A job's context is not the everyday one.
)
