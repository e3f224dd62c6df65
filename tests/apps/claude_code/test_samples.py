"""Whole histories whose true totals are known."""

import json
import shutil
import subprocess
import sys

import pytest

from mcp_cost import clock
from mcp_cost.controls.context import context_use
from mcp_cost.ledger import charges
from tests.support.home import DATA, REPO, SHARED

TOKENS = ("input", "output", "cache_read", "cache_write_5m", "cache_write_1h")
CASES = sorted((DATA / "cases").iterdir())
REAL = sorted(path.parent for path in SHARED.glob("data/real/*/expected.json"))
CLI_SAMPLES = json.loads((DATA / "claude-code/truth.json").read_text())


def report(home, *folders, by="day"):
    env = {"CLAUDE_CONFIG_DIR": ",".join(map(str, folders)), "MCP_COST_HOME": str(home.state)}
    return home.json("report", "--by", by, env=env)


@pytest.mark.parametrize("case", CASES + REAL, ids=lambda path: path.name)
def test_each_known_fault_and_real_history_totals_to_the_token(home, case):
    expected = json.loads((case / "expected.json").read_text())
    extra = json.loads((case / "extra.json").read_text()) if (case / "extra.json").exists() else {}
    found = report(home, *(case / name for name in extra.get("config_dirs", ["."])), by="session")
    for field in ("requests", *TOKENS):
        assert found["totals"][field] == expected[field], expected["why"]
    assert found["unpriced_models"] == extra.get("unpriced_models", [])
    assert found["totals"]["usd"] > 0
    if "usd" in extra:
        assert found["totals"]["usd"] == pytest.approx(extra["usd"], abs=1e-8)
    if "sessions" in extra:
        assert len(found["rows"]) == extra["sessions"]
    if "context_tokens" in extra:
        assert context_use(home.view(clock.now_ms())).tokens == extra["context_tokens"]
    if "unfinalised_requests" in extra:
        assert len(charges.select(home.db, "NOT final")) == extra["unfinalised_requests"]


@pytest.mark.parametrize("sample", CLI_SAMPLES)
def test_real_transcripts_total_to_claude_codes_own_dollars(home, sample):
    shutil.copytree(DATA / "claude-code/transcripts" / sample, home.claude_dir / "projects")
    home.scan()
    # The API bills a compaction pass, 30,000 in and 3,000 out on Opus, that the CLI leaves out.
    omitted = 0.18 if sample == "advisor" else 0
    assert home.ledger_usd() == pytest.approx(CLI_SAMPLES[sample]["cli_total_cost_usd"] + omitted)


def test_a_generated_history_is_credited_to_the_sessions_that_spent(home):
    generator = [sys.executable, REPO / "tests/support/gen_history.py", home.claude_dir]
    subprocess.run(
        [*generator, "--size", "25MB", "--resume-rate", "0.6", "--seed", "5"], check=True
    )
    truth = json.loads((home.claude_dir / "truth.json").read_text())["sessions"]
    assert any(session["resumed_from"] for session in truth.values())
    found = {row["key"]: row["usd"] for row in report(home, home.claude_dir, by="session")["rows"]}
    assert found == pytest.approx({key: session["total"]["usd"] for key, session in truth.items()})
