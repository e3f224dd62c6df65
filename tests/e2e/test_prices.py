"""Our prices against the real Claude Code's own total."""

import json
import shutil

import pytest

from tests.support import lines, rig
from tests.support.home import runaway, served_usd

MODELS = """haiku-5-5 sonnet-5-6 sonnet-5-5 opus-5-6 opus-5-5 fable-5-2 fable-5-1 mythos-5-1 fable-5
mythos-5 opus-5 opus-4-8 opus-4-7 opus-4-6 opus-4-5 sonnet-5 sonnet-4-6 sonnet-4-5 haiku-4-5
made-up-9""".split()  # noqa: SIM905
USAGE = {
    "input_tokens": 1009,
    "output_tokens": 2003,
    "cache_read_input_tokens": 30_011,
    "cache_creation_input_tokens": 9000,
    "cache_creation": {"ephemeral_5m_input_tokens": 4000, "ephemeral_1h_input_tokens": 5000},
}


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
    usage = {**USAGE, **extra}
    agents = {m: {"description": m, "prompt": m, "model": f"claude-{m}"} for m in models}
    scenario = {
        "main": [rig.turn(*(rig.agent(m, subagent_type=m) for m in models))],
        **{m: [rig.turn("done", usage=usage)] for m in models},
    }
    run = home.claude(scenario, "--agents", json.dumps(agents), plugin_dir=None)
    home.scan()
    query = "SELECT sum(iif(priced, cost, list_cost)) / 1e8 FROM charges WHERE kind = 'request'"
    ours = home.db.execute(query).fetchone()
    assert {r["model"] for r in run.requests} >= {f"claude-{m}" for m in models}
    assert ours[0] == pytest.approx(run.result["total_cost_usd"], abs=1e-7)


def test_managed_rates_are_read_as_claude_code_reads_them(home, monkeypatch):
    def row(rate, **more):
        return {"input": rate, "output": 2 * rate, "cacheRead": 0.3, "cacheWrite": 1.7, **more}

    split = {"cacheWrite5m": 3.1, "cacheWrite1h": 4.9}
    long = {"abovePromptTokens": 35_000, "input": 7, "output": 9, "cacheRead": 1, **split}
    rows = {
        "claude-opus-5-5": row(2),
        "claude-opus-5-6": row(3, cacheWrite1h=6),
        "claude-fable-5-2": {"input": 1, "output": 5, "cacheRead": 0, **split},
        "claude-haiku-5-5": row(4, longPrompt=long),
        "claude-opus-4-6": row(4, longPrompt={"input": 1}),
        "claude-opus-4-8": {"input": 1},
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0": row(5),
        "claude-haiku-4-5-20251001": row(6),
        "claude-haiku-4-5": row(7),
        "gateway/claude-opus-4-7": row(8),
        "Qwen3": row(9),
    }
    etc = home.root / "etc"
    (etc / "claude-code/managed-settings.d").mkdir(parents=True)
    for name in ("passwd", "group", "ld.so.cache"):
        shutil.copy(f"/etc/{name}", etc)
    for name, pricing in {
        "managed-settings.json": {"multiplier": 0.5, "overrides": rows},
        "managed-settings.d/a.json": {"multiplier": 0.8, "overrides": {"claude-opus-5": row(10)}},
        "managed-settings.d/b.json": {"multiplier": 20},
    }.items():
        (etc / "claude-code" / name).write_text(json.dumps({"modelPricing": pricing}))
    models = [
        *(name for name in rows if "2025" not in name),
        *("claude-sonnet-4-5", "claude-opus-4-7", "gateway/claude-opus-5", "unknown"),
        "eu.anthropic.claude-sonnet-5-5",
    ]
    usage = {**USAGE, "speed": "fast", "server_tool_use": {"web_search_requests": 1}}
    agents = {f"a{n}": {"description": m, "prompt": m, "model": m} for n, m in enumerate(models)}
    scenario = {
        "main": [rig.turn(*(rig.agent(name, subagent_type=name) for name in agents))],
        **{name: [rig.turn("done", usage=usage)] for name in agents},
    }
    program = [
        *("unshare", "-m", "sh", "-c", 'mount --bind "$0" /etc && exec "$@"', etc),
        *("claude", "-p", "go", "--output-format", "json", "--model", lines.MODEL),
        *("--allowedTools", "Agent", "--agents", json.dumps(agents)),
    ]
    run = rig.run(scenario, root=home.root, program=program)
    monkeypatch.setattr(home.paths, "managed_dir", str(etc / "claude-code"))
    home.scan()
    theirs = {m.removesuffix("[1m]"): v for m, v in json.loads(run.stdout)["modelUsage"].items()}
    query = "SELECT model, sum(iif(priced, cost, list_cost)) / 1e8 FROM charges GROUP BY 1"
    ours = home.db.execute(query).fetchall()
    assert set(theirs) == {lines.MODEL, *models}
    assert dict(ours) == pytest.approx({m: spent["costUSD"] for m, spent in theirs.items()})


@pytest.mark.parametrize(
    "version", [rig.PINNED, pytest.param(rig.OLDER[-1], marks=pytest.mark.thorough)]
)
def test_a_limit_holds_with_the_premium_of_a_region_named_in_the_settings(home, version):
    home.limit(session_usd=1.05)
    vertex = {"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "europe-west1"}
    made_up = {"CLAUDE_CODE_SKIP_VERTEX_AUTH": "1", "ANTHROPIC_VERTEX_PROJECT_ID": "made-up"}
    made_up["METADATA_SERVER_DETECTION"] = "none"
    script = {"main": runaway(0.25, 9)}
    run = home.claude(script, env=made_up, settings={"env": vertex}, version=version)
    home.scan()
    assert 0.75 <= served_usd(run) <= 1.05 / 1.1
    assert home.ledger_usd() == pytest.approx(1.1 * served_usd(run))


@pytest.mark.thorough
def test_a_gateway_with_no_usage_is_named_and_stopped(home):
    nothing = {"input_tokens": 0, "output_tokens": 0}
    run = home.claude({"main": [rig.turn(rig.bash(f"echo {n}"), usage=nothing) for n in range(5)]})
    assert (run.scripts, "no usage" in run.result["result"]) == (["main"], True)


@pytest.mark.thorough
def test_a_local_model_that_was_stopped_at_a_guess_finishes_once_it_is_free(home):
    home.limit(session_usd=1)
    usage = {"input_tokens": 100_000, "output_tokens": 200}
    work = {
        "main": [
            *(rig.turn(rig.bash(f"echo {n}"), usage=usage) for n in range(4)),
            rig.turn("done"),
        ]
    }
    stopped = home.claude(work, model="qwen3:30b")
    assert "The price of qwen3:30b is a guess" in stopped.result["result"]
    assert home.cli("prices", "set", "qwen3:30b", 0, 0).returncode == 0
    assert home.claude(work, "--continue", model="qwen3:30b").result["result"] == "done"
    assert home.ledger_usd() == 0
