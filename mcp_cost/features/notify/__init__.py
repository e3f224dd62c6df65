"""Tell a person who has walked away that a session asks, waits or has stopped."""

import re

from mcp_cost.config.keys import PERSONAL, TEXT, Key, one_of
from mcp_cost.errors import UserError
from mcp_cost.manifest import Feature

DESKTOP, COMMAND = "notify.desktop", "notify.command"
WEBHOOK, WEBHOOK_TITLE = "notify.webhook", "notify.webhook_title"


def _check_url(url: str) -> None:
    if not re.fullmatch(r"https?://(?!/)[!-~]{1,2000}", url):
        raise UserError("this is not a URL. Write one that starts with https://.")


KEYS = [
    Key(
        DESKTOP,
        True,
        PERSONAL,
        one_of(True, False),
        "Show a desktop notification when a session asks, stops, or will wait over a minute.",
    ),
    Key(
        COMMAND,
        None,
        PERSONAL,
        TEXT,
        "A shell command that is given the same, as JSON.",
        secret=True,
    ),
    Key(
        WEBHOOK,
        None,
        PERSONAL,
        TEXT,
        "A URL to which that JSON is posted.",
        _check_url,
        secret=True,
    ),
    Key(WEBHOOK_TITLE, False, PERSONAL, one_of(True, False), "Post the session's title too."),
]
FEATURE = Feature(
    keys=KEYS, listener="listener:LISTENER", offers={"send_test": "sending:send_test"}
)
