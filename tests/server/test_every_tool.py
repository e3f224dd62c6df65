"""Every tool that the server lists, through the SDK's client and the MCP Inspector."""

import json
import subprocess

import jsonschema
import pytest

from mcp_cost import clock
from tests.support import lines
from tests.support.catalog_server import catalog, entry, reply
from tests.support.stand_in import BIG, stand_in

MOST_CHARS = 40_000  # About the 10,000 tokens at which Claude Code warns of a tool's output.
MOST_ERROR_CHARS = 1000

# In the order called. Tool: good arguments, a piece of the answer, and bad arguments.
CALLS = {
    "balance": ({}, '"limit": 5.0', {"scope": "day"}),
    "request_budget": ({"usd": 1, "reason": "tests"}, '"limit": 6.0', {"usd": -1, "reason": "x"}),
    "reserve": ({"id": "job", "usd": 0.5}, '"held"', {"id": "not an id", "usd": 1}),
    "settle": ({"id": "job", "usd": 0.25}, '"settled"', {"usd": "plenty", "id": "job"}),
    "pace": ({"task_size": "large"}, '"mode": "moderate"', {"task_size": "huge"}),
    "calibrate": (
        {"session_used": "58%", "session_resets_in": "4m"},
        '"calibrated": {"short_window"',
        {"session_used": [58]},
    ),
    "checkpoint": ({"notes": "Next: the docs."}, '"saved": true', {"notes": "x" * 10**6}),
    "route": (
        {"kind": "review", "target_known": True, "files": 100_000},
        '"mcp-cost:reviewer"',
        {"kind": "think", "target_known": True},
    ),
    "read_diff": ({"paths": ["long.txt"]}, "+line 0", {"revisions": "--output=out"}),
    "audit_plugins": ({}, '"always_on_tokens": 2010', {"disable": True}),
    "find_plugins": ({"query": "lint", "limit": 25}, '"acme/r24"', {"query": "x" * 33}),
    "report": ({"by": "project"}, '"requests": 300', {"by": "colour"}),
}


@pytest.fixture
def crowded(home):
    """A home with more of everything than one answer should hold; the environment, and requests."""
    start_ms = clock.now_ms() - clock.HOUR_MS
    for n in range(300):
        place = {"session": f"{n:08}-0000-4000-8000-000000000000", "cwd": f"/{'p' * 150}/{n}"}
        home.append(lines.response(0.01, start_ms + n, **place), session=place["session"])
    home.scan()
    script = (
        "git init -q; touch long.txt; git add .; git -c user.name=t -c user.email=t commit -qm a"
    )
    subprocess.run(script, shell=True, check=True, cwd=home.project)
    (home.project / "long.txt").write_text("".join(f"line {n}\n" for n in range(50_000)))
    claude = stand_in(home, [{**BIG, "id": f"big{n}@shop"} for n in range(100)])
    repositories = (entry(repo_name=f"r{n}", description="long " * 500) for n in range(100))
    with catalog(reply(*repositories)) as (url, asked):
        home.configure(limits={"session_usd": 5}, ceilings={"session_usd": 9}, catalog={"url": url})
        yield {"PATH": f"{claude['PATH']}:{home.env['PATH']}"}, asked


def effects(home):
    """All that a tool could change, but for what any reading keeps up to date."""
    read = ("'scanned_ms'", "'pace_rhythm", 'INTO "cause_', 'INTO "folders"')
    rows = {row for row in home.db.iterdump() if not any(mark in row for mark in read)}
    files = (path for top in (home.state, home.project) for path in top.rglob("*"))
    kept = [f for f in files if f.is_file() and not f.name.startswith(("ledger.db", "last-good"))]
    return rows, {file: file.read_bytes() for file in kept}


@pytest.mark.parametrize(("mode", "protocol"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
@pytest.mark.thorough(first=1)
def test_each_tool_answers_briefly_as_annotated_and_names_a_bad_argument(
    home, crowded, mode, protocol
):
    env, asked = crowded

    async def check(client, tool):
        good, expected, bad = CALLS[tool.name]
        hints, before, requests = tool.annotations, effects(home), len(asked)
        for wrong in (bad, {"misspelt": 1, **good}):
            refusal = await client.call_tool(tool.name, wrong)
            assert refusal.is_error
            assert next(iter(wrong)) in refusal.content[0].text
            assert len(refusal.content[0].text) < MOST_ERROR_CHARS
        assert (effects(home), len(asked)) == (before, requests)

        result = await client.call_tool(tool.name, good)
        assert not result.is_error, result.content
        jsonschema.validate(result.structured_content, tool.output_schema)
        assert expected in json.dumps(result.structured_content)
        assert len(result.content[0].text) < MOST_CHARS

        after = effects(home)
        assert hints.read_only_hint == (after == before), (tool.name, after[0] ^ before[0])
        # An absent hint means an open world. Only the team's database could make that true here.
        assert len(asked) == requests or hints.open_world_hint
        assert hints.open_world_hint is not True or len(asked) > requests
        if hints.idempotent_hint:
            assert not (await client.call_tool(tool.name, good)).is_error
            assert effects(home) == after

    async def talk(client):
        assert client.protocol_version == protocol
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools.keys() == CALLS.keys()
        assert len({tool.title for tool in tools.values()} - {None, ""}) == len(tools)
        for name in CALLS:
            await check(client, tools[name])

    home.mcp(talk, env, mode=mode)
