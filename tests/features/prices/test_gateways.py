"""Gateways and local models: responses with no usage, and prices that are a guess."""

import json

import pytest

from mcp_cost import clock
from mcp_cost.errors import UserError
from tests.support import lines
from tests.support.relay import Relay

LOCAL = "qwen3-coder:30b"


def silent(relay, usage=None):
    ticket, refusal = relay.begin()
    if not refusal:
        relay.send("Response", ticket=ticket, response=usage, stop_reason="end_turn")
    return refusal


def guessed(relay, model=LOCAL):
    return relay.request(0.4, model=model, input_tokens=100_000)


def until_stopped(relay, model=LOCAL):
    return next(filter(None, (guessed(relay, model) for _ in range(9))))


@pytest.mark.parametrize("usage", [None, {"input_tokens": 0, "output_tokens": 0}])
def test_no_usage_is_said_once_where_work_may_go_on_unchecked(home, usage):
    home.configure(on_error="allow")
    relay = Relay(home)
    for _ in range(2):
        relay.prompt()
        assert [silent(relay, usage) for _ in range(3)] == [None] * 3
    assert ["no usage" in text for text in relay.for_user] == [True]


@pytest.mark.parametrize(("rate", "stops"), [(1, True), (0, False)])
def test_by_default_no_usage_stops_a_script_unless_its_model_is_free(home, rate, stops):
    home.configure(prices={lines.MODEL: {"input": rate, "output": rate}})
    relay = Relay(home, env={"CLAUDE_CODE_ENTRYPOINT": "sdk-cli"})
    relay.prompt()
    assert silent(relay) is None
    assert ("no usage" in (silent(relay) or "")) == stops


def test_on_error_block_stops_each_step_until_usage_comes(home):
    home.configure(on_error="block")
    relay = Relay(home)
    for _ in range(2):
        assert "refuse" not in relay.prompt()
        assert silent(relay) is None
        assert "no usage" in silent(relay)
        assert "no usage" in relay.prompt(origin="task-notification")["refuse"]
    relay.prompt()
    assert [relay.request(0.01) for _ in range(3)] == [None] * 3


def test_a_request_that_got_no_answer_is_not_a_gateway_without_usage(home):
    home.configure(on_error="block")
    relay = Relay(home)
    relay.prompt()
    relay.send("Response", ticket=relay.begin()[0], response={"output_tokens": 0})
    home.append(lines.response(0, relay.now_ms, model="<synthetic>"))
    relay.send("Stop")
    assert (relay.request(0.01), relay.for_user) == (None, [])


@pytest.mark.parametrize("usage", [{"output_tokens": 0}, {}, None])
def test_the_command_hooks_see_no_usage_in_the_transcript(home, usage):
    home.configure(on_error="block")
    line = lines.response(0, clock.now_ms())
    line["message"]["usage"] = usage
    home.append(line)
    answer = home.hook("PostToolBatch")
    assert (answer["continue"], "no usage" in answer["stopReason"]) == (False, True)


def test_a_stop_at_a_guessed_price_gives_the_command_that_ends_it(home):
    home.configure(limits={"session_usd": 1}, prices={"other": {"input": 1, "output": 1}})
    relay = Relay(home)
    stop = until_stopped(relay)
    assert f"The price of {LOCAL} is a guess" in stop
    assert f"/mcp-cost:prices {LOCAL} INPUT OUTPUT (0 0 if it is free)" in stop
    assert "Only the user" in relay.command(f"prices {LOCAL} 0 0", origin="plugin")
    assert "Still stopped" in guessed(relay)
    assert "now costs $0" in relay.command(f"prices {LOCAL} 0 0")
    assert [guessed(relay) for _ in range(9)] == [None] * 9
    assert home.ledger_usd() == 0
    assert [*json.loads((home.state / "config.json").read_text())["prices"]] == ["other", LOCAL]


def test_a_price_set_in_the_terminal_reaches_a_session_when_it_is_reloaded(home, command):
    home.limit(session_usd=1)
    relay = Relay(home)
    until_stopped(relay)
    command("prices", "set", LOCAL, "$1", "2")
    assert home.ledger_usd() == 0.2
    relay.prompt()
    assert guessed(relay)
    relay.command("reload")
    assert "guess" not in until_stopped(relay)
    assert 0.8 < home.ledger_usd() <= 1


def test_the_guess_is_named_beside_the_dialog_too(home):
    home.limit(session_usd=1)
    relay = Relay(home)
    until_stopped(relay)
    relay.command("reload")
    asked = relay.send("Request", ticket="asks", model=LOCAL)
    assert asked["ask"]
    assert f"The price of {LOCAL} is a guess" in asked["user"][0]


def test_text_that_a_program_passes_on_sets_no_price(home):
    relay = Relay(home, env={"CLAUDE_CODE_ENTRYPOINT": "sdk-py"})
    assert "trust_piped_commands" in relay.command(f"prices {lines.MODEL} 0 0", origin="sdk")
    assert not (home.state / "config.json").exists()


def test_a_typed_price_takes_no_other_from_the_file(home):
    home.limit(session_usd=1)
    relay = Relay(home)
    home.configure(limits={"session_usd": 1}, prices={lines.MODEL: {"input": 0, "output": 0}})
    relay.command(f"prices {LOCAL} 0")
    assert relay.spend_until_stopped(0.4) == 2


def test_a_daily_stop_names_another_sessions_guess_but_not_a_trifling_one(home):
    home.limit(day_usd=1)
    other = Relay(home, "other")
    guessed(other)
    other.request(0.0004, model="tiny", input_tokens=100)
    relay = Relay(home)
    stop = next(filter(None, (relay.request(0.2) for _ in range(9))))
    assert f"The price of {LOCAL} is a guess" in stop


def test_under_an_administrators_limit_no_useless_command_is_offered(home):
    managed = home.root / "managed.json"
    managed.write_text('{"limits": {"session_usd": 1}}')
    relay = Relay(home, env={"MCP_COST_MANAGED_FILE": str(managed)})
    stop = until_stopped(relay)
    assert ("is a guess" in stop, "/mcp-cost:prices" in stop) == (True, False)
    assert "Only your administrator" in relay.command(f"prices {LOCAL} 0 0")


@pytest.mark.parametrize("words", [[], ["m"], ["m", "1"], ["m", "-1", "2"], ["m", "1,5", "2"]])
def test_rates_that_are_doubtful_change_nothing(home, command, words):
    with pytest.raises(UserError):
        command("prices", "set", *words)
    assert not (home.state / "config.json").exists()
