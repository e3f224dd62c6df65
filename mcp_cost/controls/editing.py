"""Lasting changes to the user's config, from the terminal or a slash command."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from mcp_cost import apps, processes
from mcp_cost.config import edit, layers
from mcp_cost.config.keys import REMOVE
from mcp_cost.config.known import KEYS
from mcp_cost.config.settings import is_secret, show_value
from mcp_cost.errors import UserError
from mcp_cost.guard.starting import SET_BY_USER, acknowledge, loosened
from mcp_cost.ledger import decisions, guards
from mcp_cost.ledger.db import Db, get_meta, set_meta
from mcp_cost.paths import Paths

NOT_THE_USER = (
    "Only the user can loosen a limit: by typing the /mcp-cost: command in Claude Code, or by "
    "running mcp-cost in a terminal of their own. Nothing was changed."
)


def inside_an_app(db: Db, env: Mapping[str, str]) -> bool:
    """Whether this process was started from an app's session, and so perhaps by the model."""
    if apps.calling(env) or env.get("MCP_COST_PARENT"):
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
        text = (
            f"{name} set to {show_value(name, KEYS[name].default if value is REMOVE else value)}."
        )
        _log(db, now_ms, session, "change", "user" if by_user else "model", name, text)
    return looser


def _log(db: Db, *entry: Any) -> None:
    decisions.record(db, decisions.Decision(*entry))
