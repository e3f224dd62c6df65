"""How a Codex was started: its command line, and its login."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence

from mcp_cost import files
from mcp_cost.apps.codex import home
from mcp_cost.core.payers import API, PLAN
from mcp_cost.errors import UserError

_TAKE_A_VALUE = (
    *("-c", "--config", "-m", "--model", "-p", "--profile", "-s", "--sandbox", "-C", "--cd"),
    *("-a", "--ask-for-approval", "-i", "--image", "--enable", "--disable", "--add-dir"),
    *("--remote", "--remote-auth-token-env", "--env", "--local-provider"),
)


def subcommand(arguments: Sequence[str]) -> str:
    """Or, for the terminal UI, its prompt."""
    return next((value for option, value in _pairs(arguments) if not option), "")


def values(arguments: Sequence[str], *options: str) -> list[str]:
    """What each use of these options was given. A switch is given nothing."""
    return [value for option, value in _pairs(arguments) if option in options]


def login(env: Mapping[str, str]) -> str:
    """Who pays, by the login. Empty if that is not in a file, as with a keyring."""
    if env.get("CODEX_API_KEY"):
        return API
    try:
        saved = json.loads(files.read_small(os.path.join(home(env), "auth.json")) or b"")
        mode = saved.get("auth_mode") or ("apikey" if saved.get("OPENAI_API_KEY") else "chatgpt")
    except (UserError, ValueError, AttributeError):
        return ""
    return PLAN if mode == "chatgpt" else API


def _pairs(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    rest = iter(arguments)
    for word in rest:
        if word == "--":
            return
        if word in _TAKE_A_VALUE:
            yield word, next(rest, "")
        elif word.startswith("--"):
            yield word.partition("=")[::2]
        elif word.startswith("-"):
            yield word[:2], word[2:].removeprefix("=")
        else:
            yield "", word
