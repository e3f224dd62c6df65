"""Which tool calls Cycles is charged for, and which it denies."""

import json

import pytest

from mcp_cost.controls import status
from mcp_cost.features.team import cycles_settings
from mcp_cost.features.team.tool_calls import OWN_TOOLS
from tests.support import cycles, lines
from tests.support.home import TOOL


def test_the_fakes_exchanges_are_checked_against_the_spec(fake, start):
    if not cycles.SPEC.exists():
        pytest.skip("the Cycles spec is not in ../shared")
    start().call()
    reserve = next(e for e in fake.exchanges if e["body"])
    assert cycles.violations([reserve]) == []
    wrong = [
        {**reserve, "body": {**reserve["body"], "prompt": "x"}},
        {**reserve, "reply": (200, {"decision": "MAYBE", "affected_scopes": []})},
        {**reserve, "query": {"who": "x"}},
    ]
    assert [len(cycles.violations([exchange])) for exchange in wrong] == [1, 1, 1]


def test_a_call_is_reserved_then_committed_with_the_users_settings_and_no_arguments(fake, start):
    fake.allocated["TOKENS"] = 50
    levels = {f"DEFAULT_{level.upper()}": level[:3] for level in cycles_settings.LEVELS[1:]}
    session = start(CC_UNIT="TOKENS", CC_COST=7, CC_TTL_MS=5000, **levels)
    session.prompt("a private prompt")
    call_id, _ = session.ask_tool(command="a private argument")
    assert fake.held("TOKENS") == 7
    session.done(call_id, response="a private result")
    assert (fake.posts, fake.spent["TOKENS"]) == (["reservations", "commit"], 7)
    body = next(e["body"] for e in fake.exchanges if e["body"])
    assert list(body["subject"]) == list(cycles_settings.LEVELS)
    assert (body["action"], body["ttl_ms"]) == ({"kind": "tool.call", "name": "Bash"}, 5000)
    assert "private" not in json.dumps(fake.exchanges)


def test_skipped_tools_are_free(fake, start):
    assert {start().call(tool) for tool in ("Read", "Grep", "AskUserQuestion")} == {None}
    assert start("b", CC_SKIP_TOOLS="^Ba").call("Bash") is None
    assert fake.posts == []
    start("c", CC_SKIP_TOOLS="^Ba").call("Read")
    assert fake.spent["CREDITS"] == 1


def test_a_call_whose_hold_has_expired_is_charged_by_event(fake, start):
    session = start()
    call_id, _ = session.ask_tool()
    fake.expire_holds()
    session.done(call_id)
    assert (fake.posts, fake.spent["CREDITS"]) == (["reservations", "commit", "events"], 1)


def test_a_call_that_another_rule_denies_gives_its_hold_back(home, fake, start):
    assert "config" in start().call("Write", file_path=home.paths.config, content="{}")
    assert (fake.held(), fake.spent["CREDITS"]) == (0, 0)


def test_the_relays_word_on_a_failure_outranks_what_a_tool_printed(fake, start):
    session = start()
    call_id, _ = session.ask_tool()
    session.done(call_id, response="The user doesn't want to proceed", errored_calls=[])
    call_id, _ = session.ask_tool()
    session.done(call_id, response="ok", errored_calls=[call_id])
    assert fake.posts == ["reservations", "commit", "reservations", "release"]


def test_other_caps_reach_the_model_once(fake, start):
    fake.caps = {"max_tokens": 500, "cooldown_ms": 20}
    session = start()
    session.call()
    assert "max_tokens 500, cooldown_ms 20" in session.last_round["context"][0]
    session.call()
    assert session.last_round["context"] == []


def test_the_model_is_warned_once_under_fifteen_percent(start):
    session, warned = start(CC_COST=5), []
    for n in range(1, 21):
        session.call()
        warned += [(n, text) for text in session.last_round["context"]]
    ((n, text),) = warned
    assert n == 18
    assert "Under 15% of the Cycles budget tenant:acme" in text
    assert "10 credits left" in text


def test_three_rounds_of_refusals_stop_the_loop_until_the_next_prompt(fake, start):
    fake.allocated["CREDITS"] = 0
    session = start()
    session.command("pause")
    for _ in range(3):
        assert session.request(0.01) is None
        session.done(*(session.ask_tool()[0] for _ in range(4)))
    assert "3 rounds of denied tool calls" in session.request(0.01)
    session.prompt()
    assert session.call()
    assert session.request(0.01) is None


def test_session_end_charges_calls_that_ran_and_releases_the_rest(home, fake, start):
    session = start()
    ran, failed, _ = (session.ask_tool()[0] for _ in range(3))
    results = [
        {"type": "tool_result", "tool_use_id": ran, "content": "ok"},
        {"type": "tool_result", "tool_use_id": failed, "content": "no", "is_error": True},
    ]
    home.append(lines.record("user", session.now_ms, message={"content": results}))
    session.leave()
    assert fake.posts[3:] == ["commit", "release", "release"]
    assert session.outbox() == []


@pytest.mark.parametrize(
    ("caps", "allowed"),
    [
        ({"tool_denylist": ["Bash"]}, False),
        ({"tool_denylist": ["bash", "Bas"]}, True),
        ({"tool_allowlist": ["Edit"]}, False),
        ({"tool_allowlist": ["Bash"], "tool_denylist": ["Bash"]}, True),
        ({"tool_allowlist": [], "tool_denylist": ["Bash"]}, False),
    ],
)
def test_the_allowlist_wins_and_a_cap_denial_returns_its_hold(fake, start, caps, allowed):
    fake.caps = caps
    assert (start().call() is None) == allowed
    assert fake.posts == ["reservations", "commit" if allowed else "release"]


def test_identical_calls_are_charged_apart_and_a_repeated_event_once(fake, start):
    for session in (start("a"), start("b")):
        for call_id in ("toolu_1", "toolu_2"):
            for _ in range(2):
                session.ask_tool(call_id=call_id, command="the same")
            for _ in range(2):
                session.done(call_id)
    assert (fake.spent["CREDITS"], len(fake.holds)) == (4, 4)


@pytest.mark.parametrize("variables", [{}, {"CC_COST": "x"}])
def test_only_our_own_tools_are_exempt_even_with_broken_settings(fake, start, variables):
    fake.allocated["CREDITS"] = 0
    session = start(**variables)
    assert {session.ask_tool(tool)[1] for tool in OWN_TOOLS} == {None}
    lookalikes = (f"{TOOL}balance2", f"{TOOL}x__balance", f"x{TOOL}balance", "mcp__cost__balance")
    assert all(session.ask_tool(tool)[1] for tool in lookalikes)


def test_cycles_own_tools_are_never_gated_and_lookalikes_are(fake, start):
    fake.allocated["CREDITS"] = 0
    session = start()
    servers = ("cycles", "plugin_cycles-budget-guard_cycles")
    assert {session.ask_tool(f"mcp__{server}__cycles_check_balance")[1] for server in servers} == {
        None
    }
    assert fake.posts == []
    lookalikes = ("bicycles", "cycles2", "cycles__evil", "cycles_", "plugin_other_cycles")
    assert all(session.ask_tool(f"mcp__{server}__cycles_reserve")[1] for server in lookalikes)


def test_a_scope_that_is_over_its_limit_has_nothing_left_whatever_remains(fake, start):
    fake.over_limit = True
    session = start()
    assert "until the Cycles operator funds or clears" in session.call()
    (budget,) = status.describe(session.view())["team"]
    assert budget["limits"]["tenant:acme"]["remaining"] == 0
    assert "tenant:acme is over its limit" in " ".join(budget["problems"])


def test_every_tool_that_the_server_lists_is_exempt(home):
    async def names(client):
        return {TOOL + tool.name for tool in (await client.list_tools()).tools}

    assert {f"{TOOL}balance"} < home.mcp(names) <= OWN_TOOLS
