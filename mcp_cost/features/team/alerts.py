"""Post the alerts that the database has raised."""

from __future__ import annotations

import html
import re
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from mcp_cost import clock
from mcp_cost.errors import UserError
from mcp_cost.features.team import backend, words
from mcp_cost.features.team.cycles_settings import LOOPBACK
from mcp_cost.money import show_usd
from mcp_cost.text import printable

if TYPE_CHECKING:
    from mcp_cost.features.team.postgres import Postgres

MOST_A_ROUND = 20


def post_due(database: Postgres) -> None:
    """The database gives them only to the roles that may read the webhook's URL."""
    for _ in range(MOST_A_ROUND):
        alert = database.call("claim_alert")
        if not isinstance(alert, dict):
            return
        problem = post(alert["webhook"], _text(alert))
        database.call("end_alert", alert["id"], problem)
        if problem:
            return


def check_webhook(url: str) -> None:
    """The message never quotes the URL, which is a secret."""
    try:
        parts = urlsplit(url)
        usable = parts.hostname and parts.port != 0 and re.fullmatch(r"[!-~]{1,2000}", url)
    except ValueError:
        usable = False
    if not (usable and (parts.scheme == "https" or (parts.scheme == "http" and _is_local(url)))):
        raise UserError("A webhook is a URL that starts with https://, unless it is on loopback.")


def post(url: str, text: str) -> str | None:
    """Why it failed, if it did. A redirect is not followed."""
    import httpx2  # Slow to import, and most rounds have no alert.

    # Slack reads <...> as a mention or a link, even with its markup off.
    body = {"text": html.escape(text, quote=False), "mrkdwn": False, "unfurl_links": False}

    def send() -> int:
        with httpx2.stream("POST", url, json=body, trust_env=not _is_local(url)) as response:
            return response.status_code

    try:
        check_webhook(url)
        status = backend.within(backend.DEADLINE_S, send)
    except UserError:
        return "the webhook's URL cannot be used"
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        return f"the webhook cannot be reached ({type(error).__name__})"
    return None if 200 <= status < 300 else f"the webhook answered {status}"


def _is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    return bool(re.fullmatch(LOOPBACK, f"[{host}]" if ":" in host else host))


def _text(alert: dict[str, Any]) -> str:
    budget, limit = printable(alert["budget"]), words.limit_name(alert["period"], alert["name"])
    what = f"Team budget {budget} has reached {alert['percent']}% of its {limit}"
    if not alert["percent"]:
        what = f"Team budget {budget} stopped {printable(alert['member'])} at its {limit}"
    figures = f"{show_usd(alert['spent'])} of {show_usd(alert['most'])} spent"
    return f"mcp-cost: {what}: {figures}. It resets at {clock.iso(alert['resets_ms'])}."
