"""The dialog at a limit, and going on after a stop."""

import json
import os

import pytest

from mcp_cost.clock import MINUTE_MS
from mcp_cost.ledger import decisions
from tests.support.relay import HEADLESS, Relay


def at_the_limit(home, env=None, **config):
    home.configure(**{"limits": {"session_usd": 1}, **config})
    relay = Relay(home, env=env)
    relay.prompt()
    relay.ask().end(0.4)
    relay.start("a")
    relay.ask("a").end(0.15)
    relay.ask().end(0.4)
    return relay


def answers(home):
    return [one.text for one in decisions.recent(home.db, 50) if one.kind == "answer"]


def test_the_dialog_says_what_was_spent_on_what_and_what_is_running(home):
    assert at_the_limit(home).ask().reply["ask"] == {
        "text": "At the session limit: $0.95 of $1.00 spent, and the next request would cost about "
        "$0.40.\nSpent: $0.80 on the main conversation, $0.15 on 1 Explore subagent.\n"
        "Running: 1 subagent.\nGo on? To add another amount, type it in dollars.",
        "options": ("Stop here", "Add $1 and go on", "No limit for this step"),
    }


def test_there_is_one_dialog_and_a_yes_lets_every_held_loop_go(home):
    relay = at_the_limit(home)
    main, agent = relay.ask(), relay.ask("a")
    assert (main.verdict, agent.verdict) == ("ask", "wait")
    assert agent.again(10 * MINUTE_MS).verdict == "wait"
    assert main.choose(1).verdict == "admit"
    assert main.reply["wake"] == agent.ticket
    main.end(0.1)
    assert agent.again().verdict == "admit"
    assert answers(home) == ["Asked, and the answer was: add $1."]


@pytest.mark.parametrize("choice", [0, None])
def test_stop_and_esc_end_every_loop_and_the_parent_is_told_how_to_resume(home, choice):
    relay = at_the_limit(home)
    main, agent = relay.ask(), relay.ask("a")
    assert "Stopped at the session limit" in main.choose(choice).reply["refuse"]
    assert "resume it with SendMessage to a" in agent.again().reply["refuse"]
    assert relay.ask().reply["refuse"].startswith("mcp-cost: Still stopped.")
    assert answers(home) == ["Asked, and the answer was: stop here."]


@pytest.mark.parametrize("typed", ["2.5", "$2.50", " 2.50 "])
def test_another_amount_can_be_typed(home, typed):
    relay = at_the_limit(home)
    assert relay.ask().choose(typed).verdict == "admit"
    assert "$3.50" in relay.command("status")


@pytest.mark.parametrize("typed", ["yes", "-5", "0", "1e999", "2,5"])
def test_what_is_no_amount_is_asked_again_and_at_last_stops(home, typed):
    asked = at_the_limit(home).ask()
    assert [asked.choose(typed).verdict for _ in range(4)] == ["ask", "ask", "ask", "stop"]


def test_no_limit_lasts_for_one_step(home):
    relay = at_the_limit(home)
    relay.ask().choose(2).end(0.4)
    assert relay.spend_until_stopped(0.4, most=10) == 10
    assert relay.ask(event="UserPromptSubmit", prompt="more", origin="composer").verdict == "ask"


def test_keys_typed_ahead_are_no_answer(home):
    asked = at_the_limit(home).ask()
    assert asked.choose(2, after_ms=100).verdict == "ask"
    assert answers(home) == []
    assert asked.choose(1).verdict == "admit"


def test_an_answer_to_no_question_or_to_anothers_lifts_nothing(home):
    relay = at_the_limit(home)
    assert relay.ask(choice="No limit for this step").verdict == "ask"
    relay.now_ms += 2000
    assert relay.ask("a", choice="No limit for this step").verdict == "wait"
    assert answers(home) == []


def test_a_scheduled_prompt_neither_answers_nor_opens_the_dialog_again_after_a_no(home):
    relay = at_the_limit(home)
    asked = relay.ask()
    scheduled = {"event": "UserPromptSubmit", "origin": "scheduled-trigger", "prompt": "2"}
    assert relay.ask(**scheduled).verdict == "wait"
    asked.choose(0)
    assert relay.ask(**scheduled).verdict == "stop"


def test_a_nested_run_is_stopped_and_not_asked(home):
    parent = at_the_limit(home).send("PreToolUse", tool_name="Bash")["parent"]
    nested = Relay(home, "nested", env={"MCP_COST_PARENT": parent}, pid=os.getpid())
    assert nested.spend_until_stopped(0.04) <= 1
    assert nested.ask().verdict == "stop"


@pytest.mark.parametrize(("env", "config"), [(HEADLESS, {}), ({}, {"on_limit": "stop"})])
def test_headless_or_told_not_to_ask_it_stops(home, env, config):
    assert at_the_limit(home, env, **config).ask().verdict == "stop"


@pytest.mark.parametrize(
    ("bound", "options"), [(1, None), (1.2, None), (1.5, ("Stop here", "Add $0.50 and go on"))]
)
def test_a_managed_limit_offers_nothing_that_it_cannot_give(home, bound, options):
    managed = home.root / "managed.json"
    managed.write_text(json.dumps({"limits": {"session_usd": bound}}))
    asked = at_the_limit(home, {"MCP_COST_MANAGED_FILE": str(managed)}).ask()
    assert asked.reply.get("ask", {}).get("options") == options
    assert ("refuse" in asked.reply) == (options is None)


@pytest.mark.parametrize(("choice", "sent", "afresh"), [(0, 0, 0), (1, 1, 0), (2, 0, 1)])
def test_a_cold_cache_is_asked_about_before_the_money_is_spent(home, choice, sent, afresh):
    relay = Relay(home)
    relay.ask().end(0.08, cache_read_input_tokens=400_000)
    typed = {"event": "UserPromptSubmit", "prompt": "more", "origin": "composer"}
    assert relay.ask(**typed).verdict == "admit"
    relay.now_ms += 6 * MINUTE_MS
    asked = relay.ask(**typed)
    assert "rewrites it for about $1.00. Send it?" in asked.reply["ask"]["text"]
    asked.choose(choice)
    assert (asked.verdict == "admit", "afresh" in asked.reply) == (sent, afresh)


def test_a_finished_agents_result_is_taken_in_during_a_stop(home):
    relay = at_the_limit(home, on_limit="stop")
    assert relay.ask().verdict == "stop"
    result = relay.prompt("<task-notification>found it</task-notification>", "task-notification")
    assert "refuse" not in result
    assert relay.ask().verdict == "stop"


def test_extend_with_no_amount_adds_enough_and_offers_to_carry_on(home):
    relay = at_the_limit(home, on_limit="stop")
    relay.ask()
    command = {"command_name": "mcp-cost:extend", "command_args": "", "origin": "composer"}
    reply = relay.send("UserPromptExpansion", **command)
    assert reply["reply"].startswith("session_usd is $2.00 for this session.")
    assert reply["suggest"] == "Carry on where you stopped."
    assert relay.ask().verdict == "admit"


@pytest.mark.parametrize(("by_command", "requests"), [(True, 5), (False, 2)])
def test_a_limit_raised_in_the_terminal_applies_after_clear_if_a_person_raised_it(
    home, command, by_command, requests
):
    relay = at_the_limit(home, on_limit="stop")
    if by_command:
        command("limit", "session_usd", 2)
    else:
        home.configure(limits={"session_usd": 2}, on_limit="stop")
    relay.session = "cleared"
    relay.send("SessionStart", source="clear")
    assert relay.spend_until_stopped(0.4) == requests
