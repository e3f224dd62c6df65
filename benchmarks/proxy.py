"""The time that `run --proxy` adds to a request, and its memory under many streams at once."""

import http.client
import json
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, closing
from urllib.parse import urlsplit

import psutil

from mcp_cost import clock
from mcp_cost.core.job import VARIABLE, Job
from mcp_cost.money import microcents
from mcp_cost.proxy import Proxy
from tests.proxy.provider import Provider
from tests.support.home import Home

ROUNDS, STREAMS, WAVES, EVENTS = 200, 100, 4, 300


def conversation(size):
    """In turns of a kilobyte, as an agent's is."""
    turn = [{"type": "text", "text": "some words " * 86}]
    said = [{"role": ("user", "assistant")[n % 2], "content": turn} for n in range(size // 1000)]
    body = {"model": "claude-opus-5-5", "max_tokens": 64_000, "stream": True, "messages": said}
    return json.dumps(body).encode()


def connect(url):
    return closing(http.client.HTTPConnection(urlsplit(url).netloc))


def ask(connection, url, data):
    began = time.perf_counter()
    connection.request("POST", f"{urlsplit(url).path}/v1/messages", data)
    answer = connection.getresponse()
    while answer.read(2**16):
        pass
    assert answer.status == 200
    return 1000 * (time.perf_counter() - began)


def added_ms(provider, url, size):
    """Each request follows the last at once, so the time to settle that one is in it too."""
    data, times = conversation(size), []
    for one in (provider.url, url):
        with connect(one) as connection:
            times.append(statistics.median(ask(connection, one, data) for _ in range(ROUNDS)))
        provider.requests.clear()
    cells = " | ".join(f"{ms:.1f} ms" for ms in (*times, times[1] - times[0]))
    return f"| {size // 1000} kB | {cells} |"


def wave(provider, url, process):
    """The proxy's memory with every stream open and nearly through."""
    gate, data = threading.Event(), conversation(50_000)
    provider.usual, provider.served = {"gate": gate, "repeat": EVENTS}, []
    received = threading.Barrier(STREAMS + 1)

    def stream(_):
        with connect(url) as connection:
            connection.request("POST", f"{urlsplit(url).path}/v1/messages", data)
            answer, seen = connection.getresponse(), 0
            while seen < EVENTS:
                seen += b"text_delta" in answer.readline()
            received.wait(120)
            assert b"message_stop" in answer.read()

    with ThreadPoolExecutor(STREAMS) as pool:
        streams = pool.map(stream, range(STREAMS))
        received.wait(120)
        memory = process.memory_info().rss
        gate.set()
        list(streams)
    provider.requests.clear()
    return f"{memory / 1e6:.0f} MB"


def run():
    with tempfile.TemporaryDirectory() as scratch, Provider() as provider:
        home, proxy = Home(scratch), Proxy()
        home.limit(rate_usd_per_min=None)
        url = proxy.route("anthropic", provider.url)
        with chdir(home.project):
            proxy.start({**home.env, VARIABLE: Job(clock.now_ms(), 1, microcents(1000)).id})
        try:
            process = psutil.Process(proxy.process.pid)
            rows = [added_ms(provider, url, 50_000)]
            before = process.memory_info().rss
            waves = [wave(provider, url, process) for _ in range(WAVES)]
            provider.usual = {}
            rows.append(added_ms(provider, url, 800_000))
        finally:
            proxy.stop()
    memory = (
        f"Memory: {before / 1e6:.0f} MB at rest. With {STREAMS} streams of {EVENTS:,} events open "
        f"at once, {WAVES} times over: {', '.join(waves)}."
    )
    return "\n".join(
        ["| Request | Direct | By the proxy | Added |", "|---|---|---|---|", *rows, "", memory]
    )
