"""The CYCLES_* variables, with the meanings that Cycles' own plugin gives them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from mcp_cost.errors import UserError

LEVELS = ("tenant", "workspace", "app", "workflow", "agent", "toolset")
VARIABLES = (
    *("CYCLES_BASE_URL", "CYCLES_API_KEY"),
    *(f"CYCLES_DEFAULT_{level.upper()}" for level in LEVELS),
    *(f"CYCLES_CC_{name}" for name in ("UNIT", "COST", "SKIP_TOOLS", "FAIL_CLOSED", "TTL_MS")),
)
USD_UNIT = "USD_MICROCENTS"
UNITS = (USD_UNIT, "TOKENS", "CREDITS", "RISK_POINTS")
MAX_AMOUNT = 2**63 - 1
_SKIP_TOOLS = "^(Read|Glob|Grep|LS|NotebookRead|TodoWrite|AskUserQuestion)$"
_URL = r"(?i)(https?)://([a-z0-9_.-]+|\[[0-9a-f:]+\])(?::(\d{1,5}))?(/[\w.~%/-]*)?"
LOOPBACK = r"(?i)localhost|\[::1\]|127(\.(25[0-5]|2[0-4]\d|1?\d?\d)){3}"


class CyclesSettings(NamedTuple):
    url: str
    loopback: bool
    api_key: str
    subject: tuple[tuple[str, str], ...]
    unit: str
    cost: int
    skip_tools: str
    fail_closed: bool
    ttl_ms: int

    @property
    def scope(self) -> str:
        return "/".join(f"{level}:{name}" for level, name in self.subject)

    def __repr__(self) -> str:
        return f"CyclesSettings({self.url}, {self.scope})"  # Never the key.


def opted_in(env: Mapping[str, str]) -> bool:
    """A template in which nothing was filled in is no choice."""
    url = env.get("CYCLES_BASE_URL", "").strip()
    if not url:
        return False
    names = [name for level in LEVELS if (name := env.get(_variable(level), "").strip())]
    return bool(names) and not all("${" in value for value in (url, *names))


def read(env: Mapping[str, str]) -> CyclesSettings:
    """Raises UserError, which names the variable and never quotes its value."""
    url = _text(env, "CYCLES_BASE_URL").rstrip("/")
    parts = re.fullmatch(_URL, url, re.ASCII)
    if not parts or int(parts[3] or 0) > 65535:
        raise UserError("CYCLES_BASE_URL must be like https://host, with no user name or query.")
    loopback = bool(re.fullmatch(LOOPBACK, parts[2]))
    if parts[1].lower() == "http" and not loopback:
        raise UserError("CYCLES_BASE_URL must use https, unless the server is on loopback.")
    api_key = _text(env, "CYCLES_API_KEY")
    if not re.fullmatch(r"[!-~]{0,4096}", api_key):
        raise UserError("CYCLES_API_KEY holds a space, or a character that is not ASCII.")
    subject = tuple((level, name) for level in LEVELS if (name := _text(env, _variable(level))))
    for level, name in subject:
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,128}", name):
            raise UserError(
                f"{_variable(level)} must be up to 128 letters, digits, dots, dashes or "
                "underscores."
            )
    skip_tools = _text(env, "CYCLES_CC_SKIP_TOOLS") or _SKIP_TOOLS
    try:
        re.compile(skip_tools)
    except (re.error, OverflowError, RecursionError):
        raise UserError("CYCLES_CC_SKIP_TOOLS is not a regular expression.") from None
    return CyclesSettings(
        url=url,
        loopback=loopback,
        api_key=api_key,
        subject=subject,
        unit=_choice(env, "CYCLES_CC_UNIT", "CREDITS", UNITS),
        cost=_whole(env, "CYCLES_CC_COST", 1, 1, MAX_AMOUNT),
        skip_tools=skip_tools,
        fail_closed=_choice(env, "CYCLES_CC_FAIL_CLOSED", "false", ("true", "false")) == "true",
        ttl_ms=_whole(env, "CYCLES_CC_TTL_MS", 1_800_000, 1000, 86_400_000),
    )


def _variable(level: str) -> str:
    return f"CYCLES_DEFAULT_{level.upper()}"


def _text(env: Mapping[str, str], variable: str) -> str:
    value = env.get(variable, "").strip()
    if "${" in value:
        raise UserError(f"{variable} holds a ${{...}} that was not expanded. Give the value.")
    return value


def _choice(env: Mapping[str, str], variable: str, default: str, choices: tuple[str, ...]) -> str:
    given = (_text(env, variable) or default).lower()
    for choice in choices:
        if choice.lower() == given:
            return choice
    raise UserError(f"{variable} must be one of {', '.join(choices)}.")


def _whole(env: Mapping[str, str], variable: str, default: int, least: int, most: int) -> int:
    given = _text(env, variable) or str(default)
    if not re.fullmatch(r"[0-9]{1,19}", given) or not least <= int(given) <= most:
        raise UserError(f"{variable} must be a whole number from {least} to {most}.")
    return int(given)
