"""Outages, refusals and malformed answers from Cycles lose no charge and allow no call."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_cost.clock import HOUR_MS, MINUTE_MS
from mcp_cost.controls import status
from mcp_cost.features.team import backend, outbox
from tests.support import lines
from tests.support.cycles import DRIP, DROP, HANG, error
from tests.support.team import denial, eventually

ALLOW = {"decision": "ALLOW", "affected_scopes": [], "reservation_id": "rsv_x"}
DOWN = error(500, "INTERNAL_ERROR")


@pytest.mark.parametrize("fault", [DOWN, DROP, (429, b"", {"Retry-After": "600"})])
def test_an_outage_is_told_once_backs_off_and_is_charged_afterwards(home, fake, start, fault):
    home.limit(session_usd=1)
    session = start()
    fake.faults["reservations"] = [fault]
    assert {session.call() for _ in range(5)} == {None}
    assert fake.posts == ["reservations"]
    assert sum("cannot be reached" in text for text in session.for_user) == 1
    assert session.spend_until_stopped(0.4) == 2
    session.now_ms += MINUTE_MS
    session.send("Stop")
    assert fake.spent["CREDITS"] == (0 if fault[0] == 429 else 5)
    session.now_ms += 10 * MINUTE_MS
    session.send("Stop")
    assert (fake.spent["CREDITS"], fake.held()) == (5, 0)


def test_in_an_outage_sessions_share_the_credits_that_were_last_left(fake, start):
    fake.allocated["CREDITS"] = 4
    sessions = [start("a"), start("b")]
    assert sessions[0].call() is None
    fake.faults["reservations"] = [DOWN] * 9
    *ran, denied = (sessions[n % 2].call() for n in range(4))
    assert ran == [None] * 3
    assert "0 credits of what it last knew to be left" in denied


def test_with_nothing_known_a_call_waits_for_a_persons_yes(fake, start):
    fake.faults.update(balances=[DOWN] * 9, reservations=[DOWN] * 9)
    session = start()
    assert "does not know what is left" in session.call()
    session.ask().choose(1).end(0.01)
    assert session.call() is None


def test_failing_closed_denies_in_an_outage_and_a_new_prompt_tries_at_once(fake, start):
    session = start(CC_FAIL_CLOSED="true")
    fake.faults["reservations"] = [DROP]
    assert "fail closed" in session.call()
    assert "fail closed" in session.call()
    session.prompt()
    assert session.call() is None
    assert (fake.spent["CREDITS"], fake.held()) == (1, 0)


def test_a_refused_charge_is_kept_reported_and_tried_again(fake, start):
    session = start()
    fake.faults["commit"] = [error(409, "BUDGET_FROZEN")]
    session.call()
    assert "1 credit is kept to be charged (Cycles answered BUDGET_FROZEN)" in session.command(
        "status"
    )
    session.now_ms += HOUR_MS
    session.send("Stop")
    assert (fake.spent["CREDITS"], session.outbox()) == (1, [])


def test_a_charge_that_cycles_cuts_short_is_reported(fake, start):
    session = start(CC_COST=10)
    call_id, _ = session.ask_tool()
    fake.allocated["CREDITS"] = 4
    session.done(call_id)
    (budget,) = status.describe(session.view())["team"]
    assert "6 credits less than was spent" in budget["problems"][0]


@pytest.mark.parametrize("fault", [HANG, DRIP])
def test_a_silent_or_dripping_server_meets_one_deadline(fake, start, monkeypatch, fault):
    session = start()
    assert backend.DEADLINE_S == 4
    monkeypatch.setattr(backend, "DEADLINE_S", 0.2)
    fake.faults["reservations"] = [fault] * 3
    assert [session.call() for _ in range(3)] == [None] * 3
    assert "no answer in 0.2 seconds" in session.for_user[0]
    assert fake.posts == ["reservations"]


@pytest.mark.parametrize(
    ("status_code", "code", "advice"),
    [
        *((409, f"BUDGET_{state}", "") for state in ("EXCEEDED", "FROZEN", "CLOSED")),
        *((409, code, "") for code in ("DEBT_OUTSTANDING", "TENANT_CLOSED", "NEW_CODE")),
        (409, "OVERDRAFT_LIMIT_EXCEEDED", ""),
        (401, "UNAUTHORIZED", "CYCLES_API_KEY"),
        (403, "FORBIDDEN", "CYCLES_DEFAULT_TENANT"),
        (400, "UNIT_MISMATCH", "CYCLES_CC_UNIT"),
        (404, "NOT_FOUND", "CYCLES_DEFAULT_"),
    ],
)
def test_a_refusal_is_never_taken_for_an_outage(fake, start, status_code, code, advice):
    fake.faults["reservations"] = [error(status_code, code)]
    denied = start().call()
    assert code in denied
    assert advice in denied


@pytest.mark.parametrize(
    "body",
    [
        None,
        [],
        b"<html>",
        b"[" * 100_000,
        json.dumps({**ALLOW, "reservation_id": "", "pad": " " * 2**20}).encode(),
        {"decision": "ALLOW", "affected_scopes": []},
        {**ALLOW, "reservation_id": 7},
        {**ALLOW, "decision": "MAYBE"},
        {**ALLOW, "decision": "DENY", "reason_code": "NEW_REASON"},
        {**ALLOW, "reserved": {"unit": "TOKENS", "amount": 1}},
        {**ALLOW, "balances": [None]},
    ],
    ids=lambda body: str(body)[-40:],
)
def test_a_malformed_answer_denies_and_any_hold_in_it_is_released(fake, start, body):
    fake.faults["reservations"] = [(200, body)]
    assert "Denied Bash" in start().call()
    named = isinstance(body, dict) and body.get("reservation_id") == "rsv_x"
    assert fake.posts == ["reservations", "release"][: 1 + named]


@pytest.mark.parametrize(
    "caps", [None, "x", {"tool_allowlist": "Bash"}, {"tool_denylist": [1]}, {"max_tokens": "9"}]
)
def test_loosely_typed_caps_deny(fake, start, caps):
    fake.faults["reservations"] = [(200, {**ALLOW, "decision": "ALLOW_WITH_CAPS", "caps": caps})]
    assert "malformed" in start().call()
    assert fake.posts == ["reservations", "release"]


def test_a_failed_commit_is_never_released_and_a_failed_tool_is(fake, start):
    session = start()
    call_id, _ = session.ask_tool()
    session.send("PostToolUseFailure", tool_name="Bash", tool_use_id=call_id)
    session.done(call_id, response="Exit code 1")
    assert fake.posts == ["reservations", "release"]
    fake.faults["commit"] = [DOWN, (200, {"status": "PENDING"})]
    session.call()
    session.leave()
    assert ([job.kind for job in session.outbox()], fake.held()) == (["commit"], 1)
    fake.expire_holds()
    fake.faults["events"] = [DOWN]
    start("next")
    assert [job.kind for job in session.outbox()] == ["record"]
    start("third")
    assert (fake.spent["CREDITS"], fake.posts.count("release"), session.outbox()) == (1, 1, [])


def test_a_new_session_replays_charges_and_leaves_anothers_hold_alone(fake, start):
    first = start()
    running, _ = first.ask_tool()
    fake.faults["commit"] = [DOWN]
    first.call()
    start("second").leave()
    assert (fake.spent["CREDITS"], fake.held()) == (1, 1)
    first.done(running)
    assert fake.spent["CREDITS"] == 2
    assert not {"release", "events"} & set(fake.posts)


def test_charges_are_replayed_only_to_the_same_url_subject_and_unit(fake, start):
    fake.faults["commit"] = [DOWN]
    start().call()
    elsewhere = {"BASE_URL": f"http://localhost:{fake.server_port}"}
    for n, other in enumerate((elsewhere, {"DEFAULT_APP": "other"}, {"CC_UNIT": "TOKENS"})):
        start(f"other{n}", **other).leave()
    assert fake.posts == ["reservations", "commit"]
    start("same")
    assert fake.spent["CREDITS"] == 1


def test_parallel_hook_processes_lose_no_update(home, fake):
    def run(n):
        call = {"tool_name": "Bash", "tool_input": {"n": n}, "tool_use_id": f"toolu_{n}"}
        assert denial(home.hook("PreToolUse", fake.env(), **call)) is None
        home.append(lines.response(content=[{"type": "tool_use", "id": f"toolu_{n}"}]))
        home.hook("PostToolBatch", fake.env(), tool_calls=[{**call, "tool_response": "ok"}])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run, range(6)))
    eventually(lambda: (fake.spent["CREDITS"], fake.held()) == (6, 0))


def test_a_call_whose_record_cannot_be_saved_does_not_run(fake, start, monkeypatch):
    def full_disk(db, job):
        raise sqlite3.OperationalError("database or disk is full")

    session = start()
    monkeypatch.setattr(outbox, "add", full_disk)
    assert "could not be saved" in session.ask_tool()[1]
    assert fake.posts == []
