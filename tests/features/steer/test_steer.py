"""`extend` and `stop`, between real processes."""

import shlex
import sys

import pytest

from mcp_cost import clock, processes
from mcp_cost.controls import editing, orders, sessions
from mcp_cost.errors import UserError
from mcp_cost.ledger import decisions
from tests.support.running import COMMAND, Desk, at_the_limit
from tests.support.subscription import windows

# What the command does once its own checks have passed.
ORDER = shlex.join(
    [
        sys.executable,
        "-c",
        "import os, time; from mcp_cost.controls import orders, sessions; "
        "from mcp_cost.ledger.db import connect; from mcp_cost.paths import Paths; "
        "db = connect(Paths(os.environ).ledger, 0); time.sleep(0.05); "
        "print(orders.extend(db, *(s for s in sessions.running(db) if s.slot == 'one'), '5'))",
    ]
)


@pytest.fixture
def desk(home):
    home.limit(session_usd=1)
    with Desk(home) as desk:
        yield desk


def state_of(home, name):
    return next(state for state in sessions.running(home.db) if state.session == name)


def limit(home, relay):
    return home.view(relay.now_ms, relay.session).limit("session_usd") / 1e8


@pytest.mark.parametrize(("amount", "raised"), [("'$5'", 6), ("", 2)])
def test_a_person_answers_and_the_same_request_goes_on(home, desk, amount, raised):
    asked, other = at_the_limit(desk.session("one")), at_the_limit(desk.session("other"))
    said = desk.type(desk.person, f"{COMMAND} extend {amount} --session on", asked, other)
    assert said == f"one: It goes on. The session limit is now ${raised}.00 for it.\n"
    assert (asked.verdict in ("admit", "cap"), other.verdict) == (True, "wait")
    log = [(entry.kind, entry.actor) for entry in decisions.recent(home.db, 9, "one")]
    assert log == [("ask", "guard"), ("answer", "user"), ("grant", "user")]


def test_a_terminal_that_was_opened_later_is_a_persons(home, desk):
    asked = at_the_limit(desk.session("one"))
    window = shlex.join([sys.executable, "-c", "import pty, sys; pty.spawn(sys.argv[1:])"])
    assert "It goes on" in desk.type(desk.person, f"({window} {ORDER} &)", asked)


@pytest.mark.parametrize(
    ("whose", "line", "why"),
    [
        ("own", f"{COMMAND} extend 5 --session one", "a terminal of their own"),
        ("own", ORDER, "inside a coding agent"),
        ("another's", ORDER, "inside a coding agent"),
        ("own", f"({ORDER} &)", "no terminal"),
        (
            "unguarded",
            f"GEMINI_CLI=1 sh -c 'env -u GEMINI_CLI \"$@\"; true' sh {ORDER}",
            "inside a",
        ),
    ],
    ids=["command", "own code", "another session", "orphan", "another app"],
)
def test_no_model_can(home, desk, whose, line, why):
    relay = desk.session("one")
    asked = at_the_limit(relay)
    shell = {"own": relay.app, "another's": desk.session("two").app, "unguarded": desk.person}
    assert why in desk.type(shell[whose], line, asked)
    assert (asked.verdict, limit(home, relay)) == ("wait", 1)
    assert decisions.recent(home.db, 1)[0][2:5] == ("denial", "model", "extend")


@pytest.mark.parametrize("named", ["a person's shell", "1:1", "x", 5, ["-1:"]])
def test_a_forged_row_lifts_nothing(home, desk, named):
    relay = desk.session("one")
    asked = at_the_limit(relay)
    process = processes.lineage(desk.person.pid)[0] if named == "a person's shell" else named
    orders.put(home.db, state_of(home, "one"), extend=process)
    assert (asked.again().verdict, limit(home, relay)) == ("wait", 1)


def test_a_session_that_waits_at_the_reserve_may_use_that_much_of_it(home, desk):
    home.configure(pace={"reserve_percent": 10})
    relay = windows(desk.session("one"), 95, short_ms=clock.now_ms() + clock.HOUR_MS)
    relay.request(0.01)
    home.configure(pace={"reserve_percent": 10, "wait_for_reset": True})  # No reload is needed.
    asked = relay.ask()
    assert asked.verdict == "wait"
    assert "reserve for $5.00 of work" in desk.type(desk.person, ORDER, asked)
    asked.end(3)
    assert (relay.request(2.5), relay.ask().verdict) == (None, "wait")


def test_a_session_that_waits_at_the_rate_limit_goes_on(home, desk):
    home.limit(rate_usd_per_min=0.2)
    relay = desk.session("one")
    relay.request(1)
    asked = relay.ask()
    assert asked.verdict == "wait"
    assert "$1.20/min" in desk.type(desk.person, ORDER, asked)
    assert asked.verdict == "admit"


@pytest.mark.parametrize(
    ("amount", "says"), [("", "not asking or waiting"), ("0", "above zero"), ("lots", "lots")]
)
def test_an_order_that_cannot_be_meant_is_refused_at_once(home, desk, amount, says):
    desk.session("one")
    with pytest.raises(UserError, match=says):
        editing.extend(home.db, home.env, state_of(home, "one"), amount)


@pytest.mark.parametrize("before", ["status", "pause"])
def test_a_stop_ends_every_loop_at_its_next_request_until_a_new_prompt(home, desk, command, before):
    relay, other = desk.session("one"), desk.session("other")
    relay.command(before)
    relay.start("helper")
    under_way = relay.ask()
    assert command("stop", "--session", "one") == "one stops before its next request.\n"
    under_way.end(0.1)
    assert "on an order from a terminal" in relay.request(0.1)
    assert "its work is kept" in relay.request(0.1, "helper")
    assert (home.ledger_usd(), other.request(0.1)) == (0.1, None)
    relay.prompt()
    assert relay.request(0.1) is None


def test_stopping_all_closes_a_question_and_spares_an_idle_sessions_next_prompt(
    home, desk, command
):
    asked, idle = at_the_limit(desk.session("one")), desk.session("idle")
    command("stop", "--all")
    assert asked.again().verdict == "stop"
    assert ("refuse" in idle.prompt(), idle.request(0.1)) == (False, None)


def test_the_session_must_be_named_and_running(home, desk, command):
    desk.session("one"), desk.session("other")
    for arguments, says in (
        (["stop"], "either"),
        (["extend"], "which session"),
        (["stop", "--session", "o"], "More than one"),
        (["stop", "--session", "gone"], "No session 'gone' is running"),
    ):
        with pytest.raises(UserError, match=says):
            command(*arguments)
