"""The proxy's process. Its input names the socket and the upstreams, and closes with the job."""

from __future__ import annotations

import asyncio
import json
import os
import socket
import sys
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import suppress

import httpx2
import uvicorn

from mcp_cost.proxy import Served
from mcp_cost.proxy.apis import Refused
from mcp_cost.proxy.calls import Call, Receive, Scope, Send
from mcp_cost.proxy.holding import Books, Paid

_MOST_REFUSALS = 10


class ProxyServer:
    def __init__(
        self, env: Mapping[str, str], secret: str, upstreams: Sequence[Sequence[str]]
    ) -> None:
        self.secret, self.upstreams, self.books = secret, upstreams, Books(env)
        self.refused: dict[str, None] = {}
        self._calls: set[asyncio.Task[None]] = set()
        trusted = httpx2.create_ssl_context()
        with suppress(OSError):  # A gateway's authority, as a job on Node is told of it.
            trusted.load_verify_locations(env.get("NODE_EXTRA_CA_CERTS") or os.devnull)
        self.client = httpx2.AsyncClient(
            verify=trusted, limits=httpx2.Limits(max_connections=None, keepalive_expiry=30)
        )

    async def serve(self, listener: socket.socket, until: Awaitable[object]) -> Served:
        """What is still in flight at the end is cut off, and charged as such."""
        config = uvicorn.Config(
            self._accept,
            interface="asgi3",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            date_header=False,
            log_config=None,
            log_level="critical",  # A log would hold the secret, and the job's output is its own.
            timeout_keep_alive=3600,  # Or a caller's next request may meet the closing connection.
        )
        web = uvicorn.Server(config)
        serving = asyncio.create_task(web.serve([listener]))
        await until
        for task in (tasks := [serving, *self._calls]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self.books.later(self.books.sessions.close)
        await self.client.aclose()
        return Served(self.books.sessions.stops, list(self.refused))

    async def _accept(self, scope: Scope, receive: Receive, send: Send) -> None:
        task = asyncio.create_task(self._answer(Call(self.client, scope, receive, send)))
        self._calls.add(task)
        await asyncio.wait([task])
        self._calls.discard(task)

    async def _answer(self, call: Call) -> None:
        """The error boundary. It shows no exception's text, which might quote a key or a prompt."""
        books, hang_up = self.books, None
        try:
            is_paid = call.route(self.secret, self.upstreams)
            await call.read()
            hang_up = asyncio.create_task(call.end_at_hang_up(asyncio.current_task()))
            caller = books.sessions.caller(call.headers)
            if is_paid and not await books.is_held_by_hooks(caller):
                await Paid(books, call, caller).run()
            else:
                await call.relay(await call.forward(call.data))
        except Refused as refusal:
            if not refusal.status and len(self.refused) < _MOST_REFUSALS:
                self.refused[refusal.reason] = None
            await call.refuse(refusal.reason, refusal.status)
        except httpx2.HTTPError as error:
            if not call.begun:  # Else the caller sees its stream break, as it would have.
                await call.refuse(f"The provider did not answer ({type(error).__name__}).", 502)
        except Exception as error:  # noqa: BLE001
            self.refused[text := f"The proxy failed ({type(error).__name__})."] = None
            await call.refuse(text)
        finally:
            if hang_up:
                hang_up.cancel()


async def main() -> None:
    descriptor, secret, upstreams = json.loads(sys.stdin.readline())
    server = ProxyServer(dict(os.environ), secret, upstreams)
    # Only where it is told of TCP does asyncio send each piece of a stream at once.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, descriptor)
    served = await server.serve(listener, asyncio.to_thread(sys.stdin.read))
    with suppress(BrokenPipeError):  # `run` was killed.
        print(json.dumps(served), flush=True)
    os._exit(0)  # Unloading the modules would keep the job waiting.


if __name__ == "__main__":
    asyncio.run(main())
