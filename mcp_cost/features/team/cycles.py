"""A Cycles client. Whatever it cannot make sense of is a refusal, never an outage."""

from __future__ import annotations

import http.client
import json
import ssl
import urllib.request
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from mcp_cost.features.team import backend
from mcp_cost.features.team.backend import (
    GONE,
    GRANTED,
    MALFORMED,
    REFUSED,
    UNREACHABLE,
    Expense,
    ServerAnswer,
    TeamBalance,
)
from mcp_cost.features.team.cycles_settings import MAX_AMOUNT, CyclesSettings
from mcp_cost.text import printable

MAX_REPLY_BYTES = 2**20
MOST_PAGES = 10
NUMERIC_CAPS = ("max_tokens", "max_steps_remaining", "cooldown_ms")
_LIST_CAPS = ("tool_allowlist", "tool_denylist")
_HOLD_ENDED = ("NOT_FOUND", "RESERVATION_EXPIRED", "RESERVATION_FINALIZED")
_OPERATOR_ONLY = ("OVERDRAFT_LIMIT_EXCEEDED", "DEBT_OUTSTANDING")
_CHECK = {
    "UNAUTHORIZED": "CYCLES_API_KEY",
    "FORBIDDEN": "CYCLES_API_KEY and CYCLES_DEFAULT_TENANT",
    "UNIT_MISMATCH": "CYCLES_CC_UNIT",
    "NOT_FOUND": "CYCLES_BASE_URL and the CYCLES_DEFAULT_ variables",
    "INVALID_REQUEST": "the CYCLES_DEFAULT_ and CYCLES_CC_ variables",
    "IDEMPOTENCY_MISMATCH": "that no CYCLES_ variable changed during the session",
}


class _HttpReply(NamedTuple):
    status: int
    body: Any  # None if it is not JSON.
    retry_after: str
    request_id: str


class Cycles:
    def __init__(self, settings: CyclesSettings, unit: str) -> None:
        self.settings, self.unit = settings, unit

    def reserve(self, key: str, spend: Expense, ttl_ms: int) -> ServerAnswer:
        def read(body: dict[str, Any]) -> ServerAnswer:
            if body["decision"] == "DENY":
                code = printable(str(body.get("reason_code") or "DENY"), 128)
                return ServerAnswer(REFUSED, code, f"Cycles denied it ({code}){self._advice(code)}")
            _require(body["decision"] in ("ALLOW", "ALLOW_WITH_CAPS") and _hold_in(body))
            _require(body["decision"] == "ALLOW" or "caps" in body)
            _require("reserved" not in body or self._amount(body["reserved"]) >= spend.amount)
            left_ms = _count(body["remaining_ttl_ms"]) if "remaining_ttl_ms" in body else None
            caps = _caps(body.get("caps", {}))
            return ServerAnswer(GRANTED, amount=spend.amount, ttl_ms=left_ms, caps=caps)

        fields = {**self._about(spend), "estimate": self._money(spend.amount), "ttl_ms": ttl_ms}
        return self._ask("reservations", {"idempotency_key": key, **fields}, read)

    def commit(self, key: str, hold: str, spend: Expense) -> ServerAnswer:
        def read(body: dict[str, Any]) -> ServerAnswer:
            _require(body["status"] == "COMMITTED")
            return ServerAnswer(GRANTED, amount=self._amount(body["charged"]))

        fields = {"idempotency_key": key, "actual": self._money(spend.amount)}
        outcome = self._ask(f"reservations/{quote(hold, safe='')}/commit", fields, read)
        return outcome._replace(code=GONE) if outcome.code in _HOLD_ENDED else outcome

    def release(self, key: str, hold: str) -> ServerAnswer:
        def read(body: dict[str, Any]) -> ServerAnswer:
            _require(body["status"] == "RELEASED")
            return ServerAnswer(GRANTED)

        path = f"reservations/{quote(hold, safe='')}/release"
        outcome = self._ask(path, {"idempotency_key": key}, read)
        return ServerAnswer(GRANTED) if outcome.code in _HOLD_ENDED else outcome

    def record(self, key: str, spend: Expense, hold: str = "") -> ServerAnswer:
        def read(body: dict[str, Any]) -> ServerAnswer:
            _require(body["status"] == "APPLIED" and isinstance(body["event_id"], str))
            return ServerAnswer(GRANTED, amount=self._amount(body.get("charged", actual)))

        actual = self._money(spend.amount)
        fields = {"idempotency_key": key, **self._about(spend), "actual": actual}
        return self._ask("events", fields, read)

    def balance(self) -> ServerAnswer:
        cursors: list[str] = []

        def read(body: dict[str, Any]) -> ServerAnswer:
            _require(isinstance(body["balances"], list))
            if body.get("has_more"):
                cursors.append(str(body["next_cursor"]))
            return ServerAnswer(GRANTED)

        # Asking by the whole subject would leave out the budgets above it.
        levels = self.settings.subject
        found: dict[str, TeamBalance] = {}
        for depth in range(1, len(levels) + 1):
            query = {**dict(levels[:depth]), "limit": "200"}
            for _ in range(MOST_PAGES):
                outcome = self._ask(f"balances?{urlencode(query)}", None, read)
                if outcome.status != GRANTED:
                    return outcome
                found.update({row.scope: row for row in outcome.balances or ()})
                if not cursors:
                    break
                query["cursor"] = cursors.pop()
        return ServerAnswer(GRANTED, balances=list(found.values()))

    def note(self, what: str, *about: object) -> ServerAnswer:
        return ServerAnswer(GRANTED)

    def _ask(
        self,
        path: str,
        fields: dict[str, Any] | None,
        read: Callable[[dict[str, Any]], ServerAnswer],
    ) -> ServerAnswer:
        try:
            reply = backend.within(backend.DEADLINE_S, lambda: self._send(path, fields))
        except (OSError, http.client.IncompleteRead) as error:
            return _network_fault(error)
        except (http.client.HTTPException, ValueError):
            return ServerAnswer(REFUSED, MALFORMED, "the answer from CYCLES_BASE_URL is not HTTP")
        if reply.status == 429 or reply.status >= 500:
            wait_s = int(reply.retry_after[:9]) if reply.retry_after.isdecimal() else 0
            why = f"Cycles answered {reply.status}{reply.request_id}"
            return ServerAnswer(UNREACHABLE, why=why, retry_after_ms=1000 * wait_s)
        if not 200 <= reply.status < 300:
            return self._refusal(reply)
        try:
            outcome = read(reply.body)._replace(balances=self._balances(reply.body))
        except (ValueError, LookupError, TypeError, AttributeError):
            outcome = ServerAnswer(
                REFUSED, MALFORMED, f"Cycles' answer is malformed{reply.request_id}"
            )
        # Even a refused answer may name a hold, which must be given back.
        return outcome._replace(hold=_hold_in(reply.body))

    def _send(self, path: str, fields: dict[str, Any] | None) -> _HttpReply:
        headers = {"Accept": "application/json", "Content-Type": "application/json"}
        if self.settings.api_key:
            headers["X-Cycles-API-Key"] = self.settings.api_key
        data = None if fields is None else json.dumps(fields).encode()
        request = urllib.request.Request(f"{self.settings.url}/v1/{path}", data, headers)
        opener = _opener(self.settings.url, self.settings.loopback)
        with opener.open(request, timeout=2 * backend.DEADLINE_S) as response:
            raw = response.read(MAX_REPLY_BYTES + 1)
            if len(raw) <= MAX_REPLY_BYTES and response.length:
                raise http.client.IncompleteRead(raw)
        try:
            body = json.loads(raw, object_hook=_no_nulls) if len(raw) <= MAX_REPLY_BYTES else None
        except (ValueError, RecursionError):
            body = None
        named = printable(response.headers.get("X-Request-Id", ""), 64)
        retry_after = response.headers.get("Retry-After", "")
        return _HttpReply(response.status, body, retry_after, named and f" (request {named})")

    def _about(self, spend: Expense) -> dict[str, Any]:
        kind, name = (
            ("tool.call", spend.tool[:256]) if spend.tool else ("llm.completion", spend.app)
        )
        return {"subject": dict(self.settings.subject), "action": {"kind": kind, "name": name}}

    def _money(self, amount: int) -> dict[str, Any]:
        return {"unit": self.unit, "amount": amount}

    def _amount(self, money: dict[str, Any], least: int = 0) -> int:
        _require(money["unit"] == self.unit)
        return _count(money["amount"], least)

    def _balances(self, body: dict[str, Any]) -> list[TeamBalance] | None:
        """Rows come in mixed units, and for other subjects too."""
        if "balances" not in body:
            return None
        # A server may have normalised the case.
        own, found = self.settings.scope.lower().split("/"), []
        for row in body["balances"]:
            # A subject's scopes hold only the levels that it names: the key adds no tenant.
            path = row["scope_path"].lower().split("/")
            if path == own[: len(path)] and row["remaining"]["unit"] == self.unit:
                limit, spent, debt, held = (
                    self._amount(row[name]) if name in row else None
                    for name in ("allocated", "spent", "debt", "reserved")
                )
                remaining = self._amount(row["remaining"], -MAX_AMOUNT)
                used = (spent or 0) + (debt or 0)
                scope = printable(row["scope_path"], 900)
                over = row.get("is_over_limit") is True
                found.append(TeamBalance(scope, remaining, limit, used, held or 0, over_limit=over))
        return found

    def _refusal(self, reply: _HttpReply) -> ServerAnswer:
        body = reply.body if isinstance(reply.body, dict) else {}
        if reply.status < 400 or not isinstance(body.get("error"), str):
            what = "a redirect, which is never followed" if reply.status < 400 else "no error code"
            why = f"Cycles answered {reply.status} with {what}; check CYCLES_BASE_URL"
            return ServerAnswer(REFUSED, MALFORMED, why)
        code = printable(body["error"], 64)
        why = f"Cycles answered {code}{reply.request_id}{self._advice(code)}"
        return ServerAnswer(REFUSED, code, why)

    def _advice(self, code: str) -> str:
        if code in ("NOT_FOUND", "BUDGET_NOT_FOUND") and "tenant" not in dict(
            self.settings.subject
        ):
            return "; a tenant's budgets count only if CYCLES_DEFAULT_TENANT names the tenant"
        if code in _OPERATOR_ONLY:
            return "; nothing is granted until the Cycles operator funds or clears the budget"
        return f"; check {_CHECK[code]}" if code in _CHECK else ""


@cache
def _opener(url: str, loopback: bool) -> urllib.request.OpenerDirector:
    """Built by hand, to leave out the handler that follows redirects."""
    opener = urllib.request.OpenerDirector()
    if not loopback:
        opener.add_handler(urllib.request.ProxyHandler())
    if url.lower().startswith("https"):
        opener.add_handler(urllib.request.HTTPSHandler(context=ssl.create_default_context()))
    else:
        opener.add_handler(urllib.request.HTTPHandler())
    return opener


def _network_fault(error: Exception) -> ServerAnswer:
    cause = getattr(error, "reason", error)
    if isinstance(cause, ssl.SSLCertVerificationError):  # Waiting does not mend it.
        return ServerAnswer(
            REFUSED, "UNAUTHORIZED", "the Cycles server's certificate is not trusted"
        )
    if isinstance(cause, TimeoutError):
        return ServerAnswer(UNREACHABLE, why=f"no answer in {backend.DEADLINE_S:g} seconds")
    why = printable(getattr(cause, "strerror", None) or "the connection was lost", 100)
    return ServerAnswer(UNREACHABLE, why=why)


def _caps(caps: dict[str, Any]) -> dict[str, Any]:
    _require(isinstance(caps, dict))
    known: dict[str, Any] = {name: _count(caps[name]) for name in NUMERIC_CAPS if name in caps}
    for name in _LIST_CAPS:
        known[name] = tools = caps.get(name, [])
        _require(isinstance(tools, list) and all(isinstance(tool, str) for tool in tools))
    return known


def _hold_in(body: object) -> str:
    hold = body.get("reservation_id") if isinstance(body, dict) else None
    return hold if isinstance(hold, str) and len(hold) <= 256 and hold.isprintable() else ""


def _no_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    """Some servers write null for a field that they leave out."""
    return {name: value for name, value in fields.items() if value is not None}


def _count(value: Any, least: int = 0) -> int:
    _require(type(value) is int and least <= value <= MAX_AMOUNT)
    return int(value)


def _require(condition: object) -> None:
    if not condition:
        raise ValueError
