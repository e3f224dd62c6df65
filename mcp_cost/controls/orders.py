"""Orders from a terminal to a running session: to stop, or to go on.

A stop only tightens, so a row in the ledger is enough. Going on loosens, and any program can write
a row. So that order is the command line of a live process, and the row only says which process.
The session's guard reads the order there, and looks at where the process came from.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable
from typing import Any

from mcp_cost import processes
from mcp_cost.core.queue import HEARTBEAT_MS
from mcp_cost.core.session import Session
from mcp_cost.errors import UserError
from mcp_cost.ledger.db import Db, Transaction, get_meta, set_meta

STOP, EXTEND, REPLY = "stop", "extend", "reply"
STOP_KEY = "stop"  # That of the stop, and of its entry in the log.
_META, _MARK, _SUGGESTED = "orders", "mcp-cost-extend", "-"
_STAY = "print(flush=True);__import__('os').read(0,1)"  # It ends when the command does.
_PATIENCE_S = 2 * HEARTBEAT_MS / 1000


def pending(db: Db, state: Session) -> dict[str, Any]:
    """Those for this run of the session: a later one must not be stopped by an old order."""
    found: dict[str, Any] = get_meta(db, _META, {}).get(_address(state), {})
    return found


def put(db: Db, state: Session, **fields: Any) -> None:
    """None takes a field out."""
    with Transaction(db):
        every = get_meta(db, _META, {})
        own = {**every.pop(_address(state), {}), **fields}
        if own := {name: value for name, value in own.items() if value is not None}:
            every[_address(state)] = own
        set_meta(db, _META, dict(list(every.items())[-200:]))


def stop(db: Db, state: Session, running: Iterable[Session], actor: str) -> None:
    """The runs nested in a session stop with it."""
    nested = (s for s in running if s.nested and not state.nested and s.root == state.root)
    for each in (state, *nested):
        put(db, each, stop=actor)


def extend(db: Db, state: Session, amount: str = "") -> str:
    """Returns what the session's guard did, or raises why it did not."""
    import subprocess  # Slow to import, and every hook comes through this file.

    words = [_MARK, _address(state), "".join(amount.split()) or _SUGGESTED]
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-SIc", _STAY, *words], **pipes) as order:
        assert order.stdout
        order.stdout.readline()
        name, deadline = processes.lineage(order.pid)[0], time.monotonic() + _PATIENCE_S
        put(db, state, extend=name, reply=None)
        while pending(db, state).get(EXTEND) == name and time.monotonic() < deadline:
            time.sleep(0.05)
    with Transaction(db):
        to, done, text = pending(db, state).get(REPLY, ("", False, ""))
        if to == name:
            put(db, state, reply=None)
        elif pending(db, state).get(EXTEND) == name:
            put(db, state, extend=None)
    if to != name:
        raise UserError("The session did not take the order. Nothing was changed.")
    if not done:
        raise UserError(f"{text} Nothing was changed.")
    return str(text)


def amount_ordered(process: str, state: Session) -> str | None:
    """As it was typed, or empty. None unless that process is an order for this session."""
    *_, mark, address, amount = ["", "", "", *filter(None, processes.arguments(process))]
    if (mark, address) != (_MARK, _address(state)):
        return None
    return "" if amount == _SUGGESTED else amount


def _address(state: Session) -> str:
    return "".join(f"{state.slot}/{state.process}".split())  # One word, even as `ps` shows it.
