"""Tell which subscription account a session spends from.

Each app has its own. No app shows a hook its token or who is signed in, so an account is known by
when its windows reset, and before a response has said that, by a digest of the login on file.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from mcp_cost.core.windows import SHORT, WEEKLY
from mcp_cost.features.pace import queries
from mcp_cost.features.pace.allowance import CLAUDE, LIVE_MS, WEEK_MS, Reading
from mcp_cost.guard.check import View
from mcp_cost.ledger.db import get_meta

LOGIN = "pace_login"


class Subscription(NamedTuple):
    id: int
    sure: bool = True  # False while a new session could well be on another one.


def app_of(view: View) -> str:
    return view.state.app or CLAUDE


def login_on_file(view: View) -> str:
    return str(get_meta(view.db, LOGIN, "")) if app_of(view) == CLAUDE else ""


def of(view: View) -> Subscription:
    db, state = view.db, view.state
    memory = state.features.get("pace", {})
    known = memory.get("account")
    if known is None and not state.can.gates:  # Its status line may have seen a response.
        known = queries.payer(db, state.session)
    if known is not None and known != queries.API_KEY:
        return Subscription(known)
    login = _login(view)
    logins = _with_login(view, login)
    last = next(iter(logins))
    unheard = memory.get("unheard") and not state.ended
    # A token in the environment outranks the login, and would have made a second account of it.
    return Subscription(last, not unheard or (bool(login) and list(logins.values()) == [login]))


def recognise(view: View, found: Iterable[Reading], own: Mapping[str, Reading] | None) -> int:
    """The account that these figures are of.

    `own` is the session's previous figures, or None if `found` may be old ones.
    """
    db, now_ms = view.db, view.now_ms
    current = view.state.features.get("pace", {}).get("account")
    given = {reading.window: reading for reading in found}

    def could_be(kept: Mapping[str, Reading]) -> bool:
        pairs = [(kept[key], given[key]) for key in (SHORT, WEEKLY) if key in kept and key in given]
        return not any(
            _resets_differ(old, new, now_ms)
            or (own is not None and old != own.get(old.window) and new.is_far_below(old, now_ms))
            for old, new in pairs
        )

    if current is not None and could_be(queries.readings(db, current)):
        return int(current)
    login = _login(view)
    logins = _with_login(view, login)
    kept = {account: queries.readings(db, account) for account in logins}
    account = max(
        (account for account in logins if could_be(kept[account])),
        key=lambda account: _same_schedule(kept[account].get(WEEKLY), given.get(WEEKLY)),
        default=None,
    )
    if account is None or (login and not logins[account]):
        account = queries.put_account(db, account, login, app_of(view))
    return account


def _login(view: View) -> str:
    own = view.state.features.get("pace", {}).get("login")
    return login_on_file(view) if own is None else str(own)


def _with_login(view: View, login: str) -> dict[int, str]:
    """The accounts that this login could be, the last one read first. There is always one."""
    db, app = view.db, app_of(view)
    found = {
        n: other for n, other in queries.accounts(db, app) if not login or other in ("", login)
    }
    return found or {queries.put_account(db, None, login, app): login}


def _resets_differ(old: Reading, new: Reading, now_ms: int) -> bool:
    """One account cannot be in two periods of a window at once."""
    if not (old.resets_ms and new.resets_ms and old.holds(now_ms)):
        return False
    return min(abs(old.resets_ms - new.resets_ms), old.resets_ms - now_ms) > LIVE_MS


def _same_schedule(old: Reading | None, new: Reading | None) -> bool:
    if not (old and new and old.resets_ms and new.resets_ms):
        return False
    return (new.resets_ms - old.resets_ms + LIVE_MS) % WEEK_MS <= 2 * LIVE_MS
