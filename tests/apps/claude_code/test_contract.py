"""An organisation's `modelPricing`, and the regional mark-up of Bedrock and Vertex."""

import json
import plistlib

import pytest

from mcp_cost import paths
from mcp_cost.apps.claude_code import contract
from mcp_cost.core.usage import Usage
from mcp_cost.providers.prices import Prices, load_table
from tests.support import lines
from tests.support.relay import Relay

ROW = {"input": 1, "output": 2, "cacheRead": 0.1, "cacheWrite": 1.5}
VERTEX = "projects/p/locations/{}/publishers/anthropic/models/claude-sonnet-4-5@20250929"


@pytest.fixture
def manage(home, monkeypatch):
    monkeypatch.setattr(paths, "_MANAGED_FOLDERS", {paths.sys.platform: str(home.root)})
    home.paths = paths.Paths(home.env)

    def write(pricing, name="managed-settings.json"):
        (home.root / name).write_text(json.dumps({"modelPricing": pricing}))

    return write


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize(("multiplier", "admitted"), [(0.5, 10), (1.1, 4), (2, 2)])
def test_a_session_agrees_with_claude_codes_total(home, manage, multiplier, admitted, own):
    """With `own`, the user had copied the organisation's rates into their own config."""
    manage({"multiplier": multiplier})
    rates = {lines.MODEL: {"input": 2 * multiplier, "output": 10 * multiplier}}
    home.configure(limits={"session_usd": 2}, prices=rates if own else {})
    relay = Relay(home)
    refusals = [relay.request(0.4 * multiplier, output_tokens=40_000) for _ in range(12)]
    assert refusals.count(None) == admitted
    assert home.ledger_usd() == pytest.approx(relay.total_usd)
    assert home.db.execute("SELECT DISTINCT kind, us FROM charges").fetchall() == [("request", 0)]


def test_a_report_agrees_with_the_total_written_at_exit(home, manage):
    manage({"multiplier": 1.5, "overrides": {"alias": ROW}})
    home.append(lines.response(1), lines.response(1, requestedModel="Alias"), lines.cost_state(1.8))
    home.scan()
    assert home.db.execute("SELECT cost / 1e8 FROM charges").fetchall() == [(1.5,), (0.3,)]


@pytest.mark.parametrize(
    "pricing",
    [
        *(None, [], "0.5", {"multiplier": 0}, {"multiplier": 11}, {"multiplier": "0.5"}),
        *({"multiplier": True}, {"multiplier": float("nan")}, {"overrides": [ROW]}),
        *({"overrides": {"m": row}} for row in (5, {"input": 1}, {**ROW, "output": -1})),
    ],
)
def test_what_claude_code_would_skip_is_skipped(home, manage, pricing):
    manage(pricing)
    assert contract.load(home.paths) == contract.Contract()


def test_the_servers_settings_come_first_then_a_profile_then_the_file(home, manage):
    manage({"multiplier": 0.9})
    profile = home.root / "profile.plist"
    home.paths.managed_profiles = [str(profile)]
    profile.write_bytes(b"<plist><dict>")
    assert contract.load(home.paths).multiplier == 0.9
    profile.write_bytes(plistlib.dumps({"modelPricing": {"multiplier": 0.8}}))
    assert contract.load(home.paths).multiplier == 0.8
    manage({"multiplier": 0.7}, "home/.claude/remote-settings.json")
    assert contract.load(home.paths).multiplier == 0.7
    gateway = paths.Paths({**home.env, "ANTHROPIC_BASE_URL": "http://gateway.invalid"})
    assert contract.load(gateway).multiplier == 0.9


def test_a_discount_that_appears_during_a_session_is_passed_over(home, manage):
    relay = Relay(home)
    manage({"multiplier": 0.001}, "home/.claude/remote-settings.json")
    relay.restart()
    relay.request(0.4)
    assert home.db.execute("SELECT cost / 1e8 FROM charges").fetchall() == [(0.4,)]


@pytest.mark.parametrize(
    ("model", "marked_up"),
    [
        *((f"{r}.anthropic.claude-sonnet-4-5-20250929-v1:0", True) for r in ("us", "eu", "jp")),
        ("arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-opus-4-6-v1", True),
        ("bedrock/apac.anthropic.claude-opus-5[1m]", True),
        (VERTEX.format("us-east5"), True),
        (VERTEX.format("global"), False),
        ("global.anthropic.claude-opus-4-6-v1", False),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-opus-5", False),
        ("us.anthropic.claude-opus-4-1-20250805-v1:0", False),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", False),
        ("claude-sonnet-4-5@20250929", False),
    ],
)
def test_a_regional_endpoint_costs_a_tenth_more_than_claude_code_says(model, marked_up):
    price = Prices(load_table()).price(model, Usage(1000, 1000, 1000, 1000), lines.NOON_MS)
    assert price.cost * 10 == price.list_cost * (11 if marked_up else 10)


def test_the_region_is_seen_in_the_model_that_was_asked_for(home):
    """Bedrock answers under the plain name."""
    asked = f"eu.anthropic.{lines.MODEL}"
    home.append(lines.response(1, session="old", requestedModel=asked), session="old")
    home.scan()
    relay = Relay(home)
    relay.end(relay.begin(model=asked)[0], 2)
    assert home.ledger_usd() == 3.3


ON_VERTEX, ON_BEDROCK = {"CLAUDE_CODE_USE_VERTEX": "1"}, {"CLAUDE_CODE_USE_BEDROCK": "true"}
GLOBAL = {**ON_VERTEX, "CLOUD_ML_REGION": "global"}


@pytest.mark.parametrize(
    ("env", "model", "percent"),
    [
        (ON_VERTEX, "claude-opus-5-6", 110),
        (ON_VERTEX, "claude-opus-4-1@20250805", 100),
        (ON_VERTEX, "gpt-5.5", 100),
        (GLOBAL, "claude-opus-5-6", 100),
        ({**GLOBAL, "VERTEX_REGION_CLAUDE_4_6_SONNET": "europe-west1"}, "claude-sonnet-4-6", 110),
        ({**GLOBAL, "VERTEX_REGION_CLAUDE_HAIKU_4_5": "eu"}, "claude-haiku-4-5@20251001", 110),
        ({**ON_VERTEX, "VERTEX_REGION_CLAUDE_5_OPUS": "global"}, "claude-opus-5", 100),
        ({**ON_VERTEX, "VERTEX_REGION_CLAUDE_5_OPUS": "global"}, "claude-opus-5-6", 110),
        ({"CLAUDE_CODE_USE_VERTEX": "0", "CLOUD_ML_REGION": "eu"}, "claude-opus-5", 100),
        (ON_BEDROCK, "claude-opus-5", 110),
        (ON_BEDROCK, "global.anthropic.claude-opus-5", 100),
        ({**ON_BEDROCK, "AWS_REGION": "sa-east-1"}, "claude-opus-5", 100),
        ({**ON_BEDROCK, "AWS_REGION": "us-gov-west-1"}, "claude-opus-5", 120),
        ({**ON_BEDROCK, "ANTHROPIC_BEDROCK_REGION_PREFIX": "global"}, "claude-opus-5", 100),
        (
            {"CLAUDE_CODE_USE_MANTLE": "1", "AWS_REGION": "sa-east-1"},
            "anthropic.claude-opus-5",
            110,
        ),
    ],
)
def test_the_region_is_seen_in_claude_codes_variables(env, model, percent):
    prices, usage = Prices(load_table(), endpoint=contract.endpoint(env)), Usage(1000, 1000)
    ours, listed = (one.price(model, usage, 0) for one in (prices, prices.of_any_session))
    assert (ours.cost * 100, ours.list_cost) == (listed.cost * percent, listed.list_cost)


def test_a_report_takes_the_region_from_the_settings_for_a_clouds_responses_only(home):
    (home.claude_dir / "settings.json").write_text(json.dumps({"env": ON_VERTEX}))
    from_vertex = lines.response(1)
    from_vertex["message"]["id"] = "msg_vrtx_0123456789abcdef"
    home.append(from_vertex, lines.response(2))
    home.scan()
    assert home.ledger_usd() == 3.1
