"""One HTTP request, from its first byte to its answer's last."""

from __future__ import annotations

import asyncio
import hmac
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any

import httpx2

from mcp_cost.guard.check import signed
from mcp_cost.proxy import BASE_URLS
from mcp_cost.proxy.apis import APIS, Refused
from mcp_cost.text import printable

MAX_BODY_BYTES = 32 * 2**20
_PAID = re.compile(rf"(?:/v1)?/({'|'.join(APIS)})")
_FREE = re.compile(r"(/v1)?/(messages/count_tokens|responses/(input_tokens|[\w-]+/cancel)|files)")
_PLAIN_PATH = re.compile(r"(/(?!\.)[\w.:@-]*)*", re.ASCII)
_OF_ONE_HOP = {
    *(b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade"),
    *(b"host", b"content-length", b"expect", b"proxy-authorization", b"proxy-connection"),
    *(b"accept-encoding", b"content-encoding"),
}
Headers = list[tuple[bytes, bytes]]
Scope = dict[str, Any]  # These three are ASGI's.
Receive = Callable[[], Awaitable[Scope]]
Send = Callable[[Scope], Awaitable[None]]


class Call:
    def __init__(
        self, client: httpx2.AsyncClient, scope: Scope, receive: Receive, send: Send
    ) -> None:
        self.client, self.scope, self.receive, self.send = client, scope, receive, send
        self.headers = {n.decode("latin-1"): v.decode("latin-1") for n, v in scope["headers"]}
        self.api, self.url, self.data = APIS["messages"], "", b""
        self.begun = False  # The caller has had its status line.

    def route(self, secret: str, upstreams: Sequence[Sequence[str]]) -> bool:
        """Whether it is one of the paid requests that can be held."""
        _, given, number, path = [*self.scope["raw_path"].split(b"/", 3), b"", b"", b""][:4]
        known = {str(n).encode(): one for n, one in enumerate(upstreams)}
        if not hmac.compare_digest(given, secret.encode()) or number not in known:
            raise Refused("This proxy serves one job, at the base URL that it was given.", 403)
        (provider, base), rest = known[number], "/" + path.decode("latin-1")
        paid, method = _PAID.fullmatch(rest), self.scope["method"]
        self.api = (
            APIS[paid[1]] if paid else next(a for a in APIS.values() if a.provider == provider)
        )
        if "upgrade" in self.headers.get("connection", "").lower() and method == "GET":
            raise Refused("The proxy holds requests over plain HTTP only.", 426)
        if not _PLAIN_PATH.fullmatch(rest):
            raise Refused("The proxy forwards plain paths only.", 400)
        is_free = method in ("GET", "HEAD", "DELETE") or _FREE.fullmatch(rest)
        if not (is_free or (paid and method == "POST")):
            raise Refused(f"The proxy cannot price {method} {printable(rest, 80)}.")
        # Some clients take a base URL to end in the version.
        if base == BASE_URLS["anthropic"][1] and paid and not rest.startswith("/v1/"):
            base += "/v1"
        self.url = base + rest
        return not is_free

    async def read(self) -> None:
        too_large = Refused(f"The proxy takes a body of at most {MAX_BODY_BYTES >> 20} MiB.", 413)
        if int(self.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise too_large
        data, more = bytearray(), True
        while more:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise asyncio.CancelledError
            data += message.get("body", b"")
            more = message.get("more_body", False)
            if len(data) > MAX_BODY_BYTES:
                raise too_large
        self.data = bytes(data)

    async def end_at_hang_up(self, task: asyncio.Task[Any] | None) -> None:
        await self.receive()
        if task:
            task.cancel()

    async def forward(self, data: bytes, more_path: str = "") -> httpx2.Response:
        """Not by `build_request`, which would add the client's own headers and cookies."""
        headers = [*_end_to_end(self.scope["headers"]), (b"accept-encoding", b"identity")]
        if data is self.data and (encoding := self.headers.get("content-encoding")):
            headers.append((b"content-encoding", encoding.encode("latin-1")))
        query = self.scope["query_string"].decode("latin-1")
        request = httpx2.Request(
            self.scope["method"],
            self.url + more_path + (query and f"?{query}"),
            headers=headers,
            content=data,
            # The caller knows how long it will wait for an answer, and hangs up.
            extensions={"timeout": httpx2.Timeout(None, connect=30).as_dict()},
        )
        return await self.client.send(request, stream=True)

    async def relay(
        self, answer: httpx2.Response, pieces: AsyncIterator[bytes] | None = None
    ) -> None:
        try:
            if not self.begun:
                await self.begin(answer.status_code, _end_to_end(answer.headers.raw))
            async for piece in pieces or answer.aiter_bytes():
                await self.write(piece)
        finally:
            await answer.aclose()
        await self.write(b"", more=False)

    async def begin(self, status: int, headers: Headers) -> None:
        self.begun = True
        await self.send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, data: bytes, *, more: bool = True) -> None:
        await self.send({"type": "http.response.body", "body": data, "more_body": more})

    async def refuse(self, reason: str, status: int = 0) -> None:
        if self.begun:
            return await self.write(self.api.error_event(signed(reason)), more=False)
        data = json.dumps(self.api.error(signed(reason))).encode()
        headers = {
            "content-type": "application/json",
            "content-length": str(len(data)),
            "x-should-retry": "true" if status == 502 else "false",
        }
        listed = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self.begin(status or self.api.refusal_status, listed)
        return await self.write(data, more=False)


def _end_to_end(headers: Headers) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in _OF_ONE_HOP]
