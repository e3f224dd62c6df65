"""Lasting changes to the user's config, from the terminal or a slash command."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from mcp_cost import processes
from mcp_cost.config import edit, layers
from mcp_cost.config.keys import REMOVE
from mcp_cost.config.known import KEYS
from mcp_cost.config.settings import Settings, is_secret
from mcp_cost.errors import UserError
from mcp_cost.guard.pinning import SET_BY_USER
from mcp_cost.ledger import decisions, guards
from mcp_cost.ledger.db import Db, get_meta, set_meta
from mcp_cost.paths import Paths

NOT_THE_USER = (
    "Only the user can loosen a limit: by typing the /mcp-cost: command in Claude Code, or by "
    "running mcp-cost in a terminal of their own. Nothing was changed."
)


def inside_claude(db: Db, env: Mapping[str, str]) -> bool:
    """Whether this process was started from a Claude Code session, and so perhaps by the model."""
    if env.get("CLAUDECODE") or env.get("MCP_COST_PARENT"):
        return True
    return any(guards.state_in_process(db, name) for name in processes.lineage(os.getppid()))


def change(
    db: Db,
    paths: Paths,
    changes: Mapping[str, Any],
    now_ms: int,
    *,
    by_user: bool,
    session: str = "",
) -> list[str]:
    """Save changes to the user's file; return the keys that became looser."""
    before = layers.load(paths, {})
    looser = layers.with_changes(paths, changes).looser_than(before)
    if looser and not by_user:
        _log(db, now_ms, session, "denial", "model", looser[0], f"Refused to loosen {looser[0]}.")
        raise UserError(NOT_THE_USER)
    unannounced = loosened(db, before)
    edit.save(paths.config, changes)
    if by_user:
        given = {
            n: KEYS[n].default if v is REMOVE else v for n, v in changes.items() if not is_secret(n)
        }
        set_meta(db, SET_BY_USER, {**get_meta(db, SET_BY_USER, {}), **given})
    if not unannounced:
        acknowledge(db, layers.load(paths, {}))
    for name, value in changes.items():
        text = f"{name} set to {show(name, KEYS[name].default if value is REMOVE else value)}."
        _log(db, now_ms, session, "change", "user" if by_user else "model", name, text)
    return looser


def loosened(db: Db, own: Settings) -> list[str]:
    """How the user's own settings have loosened since they last saw them."""
    seen = get_meta(db, "acknowledged")
    if seen is None:
        return []
    before = Settings.from_json(seen)
    return [
        show_change(name, before, own)
        for name in own.looser_than(before)
        if not is_secret(name) and own.source(name) != "the limit"
        if not (name.startswith("ceilings.") and own[name] is None)
    ]


def acknowledge(db: Db, own: Settings) -> None:
    if get_meta(db, "acknowledged") != own.to_json():
        set_meta(db, "acknowledged", own.to_json())


def show(name: str, value: Any) -> str:
    if value is None:
        return "off"
    return "(hidden)" if is_secret(name) else json.dumps(value).strip('"')[:80]


def show_change(name: str, before: Settings, after: Settings) -> str:
    return f"{name} from {show(name, before[name])} to {show(name, after[name])}"


def _log(db: Db, *entry: Any) -> None:
    decisions.record(db, decisions.Decision(*entry))
