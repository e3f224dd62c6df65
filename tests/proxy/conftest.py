import asyncio
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx2
import pytest

from mcp_cost import clock
from mcp_cost.core.job import VARIABLE, Job
from mcp_cost.money import microcents
from mcp_cost.proxy.server import ProxyServer
from tests.proxy.provider import Provider

KEY = "made-up-key-for-the-scripted-server"


class Running:
    """The proxy in this process, before a scripted provider, for a job with this cap."""

    def __init__(self, home, provider, usd, env):
        self.env = {**home.env, VARIABLE: Job(clock.now_ms(), 1, microcents(usd)).id, **env}
        upstreams = [("anthropic", f"{provider.url}/gateway"), ("openai", f"{provider.url}/v1")]
        listener, self._over = socket.create_server(("127.0.0.1", 0)), threading.Event()
        self.root = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.anthropic, self.openai = (f"{self.root}/secret/{n}" for n in range(2))
        self.client = httpx2.Client(headers={"x-api-key": KEY}, timeout=30)

        async def serve():
            server = ProxyServer(self.env, "secret", upstreams)
            return await server.serve(listener, asyncio.to_thread(self._over.wait))

        self._served = ThreadPoolExecutor(1).submit(asyncio.run, serve())

    def stop(self):
        self._over.set()
        return self._served.result(30)


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


@pytest.fixture
def start(home, provider, monkeypatch):
    monkeypatch.chdir(home.project)
    monkeypatch.setenv("no_proxy", "*")
    home.limit(rate_usd_per_min=None)
    with ExitStack() as stack:

        def start(usd, **env):
            proxy = Running(home, provider, usd, env)
            stack.callback(proxy.client.close)
            stack.callback(proxy.stop)
            return proxy

        yield start
