"""Changes to the config or a running session. Anyone may tighten; only the user may loosen."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from mcp_cost import apps, clock, processes
from mcp_cost.config import edit, layers
from mcp_cost.config.keys import PERSONAL, REMOVE
from mcp_cost.config.known import KEYS
from mcp_cost.config.settings import is_secret, show_value
from mcp_cost.controls import orders, sessions
from mcp_cost.core.session import Session
from mcp_cost.errors import UserError
from mcp_cost.guard.starting import SET_BY_USER, acknowledge, loosened
from mcp_cost.ledger import decisions, guards
from mcp_cost.ledger.db import Db, get_meta, set_meta
from mcp_cost.money import microcents, parse_amount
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
    if not by_user and (own := [name for name in changes if KEYS[name].rule == PERSONAL]):
        _log(db, now_ms, session, "denial", "model", own[0], f"Refused to set {own[0]}.")
        raise UserError(f"Only the user can set {own[0]}. Nothing was changed.")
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


def extend(db: Db, env: Mapping[str, str], state: Session, amount: str) -> str:
    """The session's guard decides, and does not rely on the checks here."""
    name = sessions.short_id(state.session)
    if inside_an_app(db, env):
        _log(db, clock.now_ms(), state.session, "denial", "model", "extend", "Refused to extend.")
        raise UserError(
            "Only a person can extend a session, from a terminal of their own. Nothing was changed."
        )
    if amount and not microcents(parse_amount(amount.strip().removesuffix("%"))):
        raise UserError("Give an amount above zero, or none for what the session suggests.")
    if state.step.stopped:
        then = "type /mcp-cost:extend in it" if state.can.slash else "send it a prompt first"
        raise UserError(f"{name} has stopped, so no request is waiting. To go on, {then}.")
    if not sessions.is_held(state, clock.now_ms()):
        raise UserError(f"{name} is not asking or waiting, so there is nothing to answer.")
    return f"{name}: {orders.extend(db, state, amount)}"


def stop(db: Db, env: Mapping[str, str], state: Session) -> str:
    orders.stop(db, state, sessions.running(db), "model" if inside_an_app(db, env) else "user")
    return f"{sessions.short_id(state.session)} stops before its next request."


def _log(db: Db, *entry: Any) -> None:
    decisions.record(db, decisions.LogEntry(*entry))
