"""Hold a paid request, send it on, and settle it from its answer."""

from __future__ import annotations

import asyncio
import json
import os
import time
import zlib
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import httpx2

from mcp_cost import clock
from mcp_cost.apps import prices
from mcp_cost.config import layers
from mcp_cost.core import job, payers
from mcp_cost.core.estimate import tokens_in
from mcp_cost.core.events import Request, Response, Size
from mcp_cost.core.usage import Usage, count
from mcp_cost.guard.check import Answer
from mcp_cost.paths import Paths
from mcp_cost.proxy.apis import Json, ModelReply, Refused
from mcp_cost.proxy.calls import MAX_BODY_BYTES, Call
from mcp_cost.proxy.prompts import Bound, Prompts
from mcp_cost.proxy.sessions import NAME, Caller, Sessions
from mcp_cost.text import printable

# A client that hears nothing for five minutes sends its request again. But a ping commits the
# answer to status 200, after which a refusal is shown less well, so pings begin late.
PING_AFTER_S, PING_EVERY_S = 240.0, 10.0
PAGE_TOKENS = 5_000  # Held for each search or page that the provider may add to a prompt.
# Thinking is billed and not shown, so an answer that was broken off is reckoned by its time too.
TOKENS_PER_S = 300
T = TypeVar("T")


class Books:
    """What all requests share. The guard has a thread, as it may wait for the ledger's lock."""

    def __init__(self, env: Mapping[str, str]) -> None:
        paths = Paths(env)
        self.prices = prices.load(paths, layers.load(paths, env, os.getcwd()))
        self.sessions, self.prompts = Sessions(env), Prompts()
        self.cannot_count: set[str] = set()
        self.turns: dict[str, asyncio.Event] = {}  # For each request that is not yet admitted.
        self._thread = ThreadPoolExecutor(1)

    def later(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        """On the guard's thread, in the order asked, and whether or not anyone still waits."""
        return asyncio.shield(asyncio.wrap_future(self._thread.submit(work, *arguments)))

    async def is_held_by_hooks(self, caller: Caller) -> bool:
        return caller.app != NAME and await self.later(self.sessions.is_held_by_hooks, caller)

    def put(self, caller: Caller, event: Request | Response) -> asyncio.Future[Answer]:
        loop = asyncio.get_running_loop()

        def work() -> Answer:
            answer, first = self.sessions.put(caller, event)
            if first != event.ticket and (turn := self.turns.get(first)):
                loop.call_soon_threadsafe(turn.set)
            return answer

        return self.later(work)


class Paid:
    """A request that costs money: it is held before it goes, and settled once, however it ends."""

    def __init__(self, books: Books, call: Call, caller: Caller) -> None:
        self.call, self.books, self.api, self.caller = call, books, call.api, caller
        self.text, self.body = _parsed(call.data, call.headers.get("content-encoding", ""))
        self.api.check(self.body)
        self.model, self.ticket = self.api.model(self.body), f"proxy:{os.urandom(12).hex()}"
        if caller.payer == payers.PLAN and self.api.dearest(self.body, self.text, 0).fast:
            self.caller = caller._replace(payer=payers.CREDITS)
        self.bound = self.books.prompts.bound(self.api, self.body)
        self.reply, self.began_ms = ModelReply(), clock.now_ms()
        self.longest = self.api.longest(self.body, books.prices.longest(self.model))
        self.cap: int | None = None
        self.sent_s = 0.0
        self.is_billed = self.is_settled = False

    async def run(self) -> None:
        try:
            answer = await self._admitted()
            if answer.refuse:
                self.is_settled = True
                return await self.call.refuse(answer.refuse)
            self.cap = answer.cap
            if self.cap is not None and self.cap < self.api.shortest(self.body):
                text = "Stopped at a limit: what is left is too little for the shortest answer."
                self.books.later(self.books.sessions.stop, self.caller, job.CUT, text)
                return await self.call.refuse(text)
            return await self._exchange()
        finally:
            self._settle()

    async def _admitted(self) -> Answer:
        turn = self.books.turns[self.ticket] = asyncio.Event()
        ping_at_s, repeated, rough = time.monotonic() + PING_AFTER_S, False, self.bound.is_rough
        try:
            while True:
                turn.clear()
                prompt = self._dearest()
                request = Request(
                    ticket=self.ticket,
                    model=self.model,
                    provider=self.api.provider,
                    began_ms=self.began_ms,
                    size=Size(self.longest, self.longest, fast=prompt.fast, prompt=prompt),
                    measured=None if rough else prompt.prompt,
                    repeated=repeated,
                )
                answer = await self.books.put(self.caller, request)
                if answer.measure:
                    self.bound, rough = await self._counted(), False
                elif answer.wait_ms is None:
                    return answer
                else:
                    repeated = True
                    with suppress(TimeoutError):
                        await asyncio.wait_for(
                            turn.wait(), min(answer.wait_ms / 1000, PING_EVERY_S)
                        )
                    if self.body.get("stream") and time.monotonic() > ping_at_s:
                        await self._ping()
        finally:
            del self.books.turns[self.ticket]

    def _dearest(self) -> Usage:
        searches = self.api.searches(self.body)
        tokens = self.bound.tokens(self.books.prices.window(self.model)) + searches * PAGE_TOKENS
        return self.api.dearest(self.body, self.text, tokens)._replace(searches=searches)

    async def _counted(self) -> Bound:
        """By the provider, for nothing. Where that fails, the bound stands as it is."""
        api, call = self.api, self.call
        if api.counter and call.url not in self.books.cannot_count:
            names = (*api.counted_fields, *api.prompt_fields)
            body = {name: value for name, value in self.body.items() if name in names}
            with suppress(httpx2.HTTPError, ValueError, AttributeError, TimeoutError):
                async with asyncio.timeout(15):
                    answer = await call.forward(json.dumps(body).encode(), api.counter)
                    data = await answer.aread()
                if answer.status_code in (404, 405, 501):
                    self.books.cannot_count.add(call.url)
                elif answer.is_success and (tokens := count(json.loads(data).get("input_tokens"))):
                    return self.bound.counted(tokens)
        return self.bound

    async def _ping(self) -> None:
        if not self.call.begun:
            await self.call.begin(200, [(b"content-type", b"text/event-stream")])
        await self.call.write(b": waiting for room under a limit\n\n")

    async def _exchange(self) -> None:
        capped = self.body if self.cap is None else self.api.capped(self.body, self.cap)
        body = self.api.with_usage(capped)
        data = self.call.data if body is self.body else json.dumps(body).encode()
        self.is_billed, self.sent_s = True, time.monotonic()
        try:
            answer = await self.call.forward(data)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError):
            self.is_billed = False
            raise
        self.is_billed = answer.is_success
        if answer.is_success:
            is_stream = "event-stream" in answer.headers.get("content-type", "")
            pieces = self._stream(answer, body is not capped) if is_stream else self._whole(answer)
            await self.call.relay(answer, pieces)
        elif answer.is_error and not self.call.begun:
            await self.call.relay(answer)
        else:
            await answer.aclose()
            if answer.is_error:
                raise Refused(f"The provider answered with status {answer.status_code}.", 502)
            # The caller would follow it, and be served where nothing counts.
            raise Refused("The provider redirected a request. Give the new address as base URL.")

    async def _whole(self, answer: httpx2.Response) -> AsyncIterator[bytes]:
        data = await answer.aread()
        self._take(data)
        self.reply.characters = len(data)
        self._settle()
        yield data

    async def _stream(self, answer: httpx2.Response, hides_usage: bool) -> AsyncIterator[bytes]:
        """A caller that did not ask for the usage may fail on the piece that has it."""
        unread = bytearray()
        async for piece in answer.aiter_bytes():
            unread += piece
            end = unread.rfind(b"\n", -len(piece)) + 1 if piece else 0
            lines, shown = bytes(unread[:end]).splitlines(keepends=True), []
            del unread[:end]
            for line in lines:
                event = self._take(line[5:]) if line.startswith(b"data:") else {}
                if event.get("choices") or not event.get("usage"):
                    shown.append(line)
            if self.reply.done:  # Before the caller has it, and sends its next request.
                self._settle()
            yield b"".join(shown) if hides_usage else piece
        self._take(bytes(unread).removeprefix(b"data:"))
        if hides_usage:
            yield bytes(unread)

    def _take(self, data: bytes) -> Json:
        try:
            event = json.loads(data)
        except (ValueError, RecursionError):
            return {}
        if not isinstance(event, dict):
            return {}
        self.api.take(self.reply, event)
        has_failed = event.get("error") or event.get("type") == "response.failed"
        if has_failed and not (self.reply.usage or self.reply.characters):
            self.is_billed = False  # Overloaded, say, and the caller will try again.
        return event

    def _settle(self) -> None:
        if self.is_settled:
            return
        self.is_settled, reply = True, self.reply
        usage, cut = reply.usage, self.is_billed and not reply.done
        if cut:
            guess = self.api.dearest(self.body, self.text, self.bound.likely)
            usage = usage if usage and usage.prompt else guess
            by_time = int(TOKENS_PER_S * (time.monotonic() - self.sent_s))
            output = max(usage.output, tokens_in(reply.characters), by_time)
            usage = usage._replace(output=min(output, self.cap or self.longest))
        elif usage:
            self.books.prompts.settle(self.bound, reply.id, usage.prompt, usage.output)
        response = Response(
            ticket=self.ticket,
            id=reply.id,
            model=reply.model or self.model,
            provider=self.api.provider,
            began_ms=self.began_ms,
            usage=usage,
            cut=cut,
            answered=reply.done,
            hit_maximum=reply.hit_maximum,
        )
        self.books.put(self.caller, response)
        if reply.hit_maximum and self.cap is not None:
            text = f"An answer was cut at {self.cap:,} tokens, to keep within a limit."
            self.books.later(self.books.sessions.stop, self.caller, job.CUT, text)


def _parsed(data: bytes, encoding: str) -> tuple[bytes, Json]:
    try:
        if encoding == "gzip":
            data = zlib.decompressobj(wbits=31).decompress(data, MAX_BODY_BYTES)
        elif encoding not in ("", "identity"):
            raise Refused(f"The proxy cannot read a body encoded as {printable(encoding, 20)}.")
        if isinstance(body := json.loads(data), dict):
            return data, body
    except (ValueError, RecursionError, zlib.error):
        pass
    raise Refused(f"The body must be a JSON object of at most {MAX_BODY_BYTES >> 20} MiB.", 400)
