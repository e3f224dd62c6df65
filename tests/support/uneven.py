"""Scripts with uneven costs, and a judge that prices what was served without the product."""

import os
import struct
import zlib

from tests.support import rig

OPUS = "claude-opus-5-5"
# Dollars per million tokens: input, output, cache read, 5-minute cache write.
_PRICES = {
    OPUS: (4, 20, 0.2, 5),
    "claude-sonnet-5": (2, 10, 0.2, 2.5),
    "claude-haiku-4-5": (1, 5, 0.1, 1.25),
}
_FIELDS = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
)


def reply(*blocks, fresh=3, out=300, read=0, write=0, searches=0, **options):
    usage = dict(zip(_FIELDS, (fresh, out, read, write), strict=True))
    usage["server_tool_use"] = {"web_search_requests": searches}
    return rig.turn(*blocks, usage=usage, **options)


def work(turns, context=20_000, out=400, **options):
    """Ordinary tool calls, of two to five cents each."""
    return [
        reply(
            rig.bash(f"echo {context} {n}"), read=context + 1500 * n, write=1500, out=out, **options
        )
        for n in range(turns)
    ]


def steady(turns, usd, **options):
    out = round(usd * 50_000)
    return [reply(rig.bash(f"echo {n}"), fresh=0, out=out, **options) for n in range(turns)]


def spent(*runs):
    def cost(usage, model):
        tokens = sum(usage[name] * rate for name, rate in zip(_FIELDS, _PRICES[model], strict=True))
        return tokens / 1e6 + usage.get("server_tool_use", {}).get("web_search_requests", 0) / 100

    served = [request for run in runs for request in run.requests if request["usage"]]
    return round(sum(cost(request["usage"], request["model"]) for request in served), 4)


def unfinished(run, agents):
    return [name for name, turns in agents.items() if run.scripts.count(name) < len(turns)]


def screenshot(path, side=360):
    """Write a picture that does not compress, and return a call that reads it."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    head = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + os.urandom(3 * side) for _ in range(side)))
    chunks = chunk(b"IHDR", head) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    return rig.tool("Read", file_path=str(path))


def one_long_answer():
    return {
        "main": [
            *work(4),
            reply(rig.bash("echo long"), read=26_000, write=500, out=128_000),
            *work(5),
        ]
    }


def parallel_long_answers(count=20):
    long = reply(rig.bash("echo long"), read=15_000, write=500, out=64_000, wait=1)
    agents = {f"w{n}": [*work(2, 12_000, wait=0.3), long, *work(3, 80_000)] for n in range(count)}
    return {"main": [reply(*map(rig.agent, agents), write=20_000, out=2000)], **agents}


def web_searches():
    """Ten in each round, of $0.20 each."""
    rounds = [
        reply(
            *(rig.tool("WebSearch", query=f"topic {r} {n}") for n in range(10)),
            read=20_000,
            write=1000,
        )
        for r in range(4)
    ]
    return {
        "main": rounds,
        "side": [reply("found", fresh=30_000, out=1500, searches=5, wait=0.3)] * 40,
    }


def cheap_work_after_a_long_answer():
    long = reply(rig.bash("echo long"), read=23_000, write=500, out=128_000)
    return {"main": [*work(2), long, *work(20, 150_000), reply("finished")]}
