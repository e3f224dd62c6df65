"""Our prices against the real Claude Code's own total."""

import json

import pytest

from tests.support import rig

MODELS = """haiku-5-5 sonnet-5-6 sonnet-5-5 opus-5-6 opus-5-5 fable-5-2 fable-5-1 mythos-5-1 fable-5
mythos-5 opus-5 opus-4-8 opus-4-7 opus-4-6 opus-4-5 sonnet-5 sonnet-4-6 sonnet-4-5 haiku-4-5
made-up-9""".split()  # noqa: SIM905


@pytest.mark.parametrize(
    ("extra", "models"),
    [
        ({}, MODELS),
        ({"speed": "fast"}, ["opus-5-6", "fable-5-2", "opus-4-8", "opus-4-6", "sonnet-5"]),
        ({"inference_geo": "us"}, ["opus-5-6", "sonnet-4-6"]),
        ({"cache_read_input_tokens": 120_000}, ["haiku-5-5", "opus-5-6"]),
        ({"server_tool_use": {"web_search_requests": 3}}, ["opus-5-6"]),
    ],
    ids=["plain", "fast", "us", "long prompt", "searches"],
)
def test_every_price_is_what_the_pinned_claude_code_charges(home, extra, models):
    usage = {
        "input_tokens": 1009,
        "output_tokens": 2003,
        "cache_read_input_tokens": 30_011,
        "cache_creation_input_tokens": 9000,
        "cache_creation": {"ephemeral_5m_input_tokens": 4000, "ephemeral_1h_input_tokens": 5000},
        **extra,
    }
    agents = {m: {"description": m, "prompt": m, "model": f"claude-{m}"} for m in models}
    scenario = {
        "main": [rig.turn(*(rig.agent(m, subagent_type=m) for m in models))],
        **{m: [rig.turn("done", usage=usage)] for m in models},
    }
    run = home.claude(scenario, "--agents", json.dumps(agents), plugin_dir=None)
    home.scan()
    ours = home.db.execute("SELECT sum(cost) / 1e8 FROM charges WHERE kind = 'request'").fetchone()
    assert {r["model"] for r in run.requests} >= {f"claude-{m}" for m in models}
    assert ours[0] == pytest.approx(run.result["total_cost_usd"], abs=1e-7)
