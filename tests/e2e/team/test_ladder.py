"""A team's budget in the ladder: requests go whole, are capped, wait or stop, and never pass it.

On `lines.MODEL` 1,000 tokens of an answer cost a cent, and the longest answer $0.64.
"""

import random

import pytest

from mcp_cost.clock import MINUTE_MS
from mcp_cost.features.team import background
from mcp_cost.features.team.account import PATIENCE_MS
from mcp_cost.features.team.backend import Expense
from mcp_cost.money import USD
from tests.support import lines
from tests.support.home import Home
from tests.support.team import Session

JOB = {"CLAUDE_CODE_ENTRYPOINT": "sdk-cli"}
NO_LIMITS = {"session_usd": None, "step_usd": None, "subagent_usd": None}


@pytest.fixture
def members(tmp_path, database, join):
    """The budget's name, and a session on each of so many machines."""

    def start(usd, count, env=None):
        name, homes = database.budget(usd), [Home(tmp_path / str(n)) for n in range(count)]
        for each in homes:
            join(0, each, name, NO_LIMITS)
        return name, *(Session(each, env=env) for each in homes)

    return start


def fan_out(session, count):
    agents = [f"agent{n}" for n in range(count)]
    for agent in agents:
        session.send("SubagentStart", agent_id=agent, agent_type="Explore")
    return agents


def steering(session):
    return {"refuse", "ask", "wait_ms", "cap"} & set(session.reply)


@pytest.mark.parametrize("model", ["claude-sonnet-5-6", "claude-opus-5-6", "claude-haiku-4-5"])
def test_while_the_team_has_room_a_fan_out_goes_untouched(database, members, model):
    name, session = members(100, 1)
    tickets = []
    for agent in fan_out(session, 20):
        tickets.append((session.begin(agent, model)[0], agent))
        assert not steering(session)
    for ticket, agent in tickets:
        session.end(ticket, 0, agent, model)
        session.send("AgentEnd", agent_id=agent)
    session.request(0.01)
    assert database.held_usd(name) < 6


def test_the_last_whole_answer_that_fits_is_not_cut(members):
    _, session = members(1.28, 1)
    assert [session.request(0.64), session.request(0.64)] == [None, None]
    assert session.total_usd == 1.28


def test_one_long_answer_is_cut_at_the_budget_and_the_stop_says_so(database, members):
    name, session = members(0.5, 1)
    session.request(0.64)
    refusal = session.request(0.01)
    assert "Stopped at the team budget" in refusal
    assert "cut short" in refusal
    assert 0.44 <= database.spent_usd(name) <= 0.5


def test_a_model_that_cannot_be_capped_needs_room_for_its_longest_answer(members):
    _, session = members(0.3, 1)
    haiku = {"model": "claude-haiku-4-5", "output_tokens": 16_000}
    assert [session.request(0.08, **haiku), session.request(0.08, **haiku)] == [None, None]
    assert "$0.14 left" in (refusal := session.request(0.08, **haiku))
    assert "could cost up to $0.16" in refusal


def test_where_no_answer_can_be_shortened_a_fan_out_finishes_and_all_but_one_answer_is_usable(
    database, members
):
    name, session = members(3, 1)
    session.shortens, flying = False, []
    for agent in fan_out(session, 8):
        asked = session.ask(agent)
        while asked.verdict == "wait":
            if flying:
                flying.pop(0).end(0.1)
                session.send("AgentEnd", agent_id=f"agent{round(session.total_usd * 10) - 1}")
            asked.again(2000)
        assert asked.verdict == "admit"
        flying.append(asked)
    for asked in flying:
        asked.end(0.1)
    session.spend_until_stopped(0.1)
    assert 3 - 0.64 <= database.spent_usd(name) == round(session.total_usd, 2) <= 3
    assert "could cost up to $0.64" in session.reply["refuse"]
    assert "CLAUDE_CODE_MAX_OUTPUT_TOKENS" in session.reply["refuse"]


def test_a_request_waits_for_its_own_sessions_requests(members):
    _, session = members(0.7, 1)
    first, _ = session.begin()
    second, _ = session.begin("agent")
    assert "waiting for 1 request under way" in session.reply["waiting"]
    session.end(first, 0.1)
    session.again(second, "agent")
    assert 59_000 < session.again(second, "agent")["cap"] <= 60_000


def test_a_request_waits_for_what_another_machine_holds_and_holds_nothing_itself(database, members):
    name, first, second = members(0.9, 2)
    ticket, _ = first.begin()
    held = database.held_usd(name)
    waiting, _ = second.begin()
    assert "waiting for what other sessions hold" in second.reply["waiting"]
    assert database.held_usd(name) == held
    first.end(ticket, 0.1)
    while "wait_ms" in second.reply:
        second.again(waiting)
    assert not steering(second)


def test_it_waits_for_as_long_as_the_holder_is_at_work(members):
    _, first, second = members(0.7, 2)
    ticket, _ = first.begin()
    waiting, _ = second.begin()
    for _ in range(3):
        first.end(ticket, 0.001)
        ticket, _ = first.begin()
        second.now_ms += PATIENCE_MS // 2
        for _ in range(3):
            assert "wait_ms" in second.again(waiting)


def test_a_slice_that_nobody_draws_on_is_waited_for_once(database, members, member):
    name, session = members(1, 1)
    member(name, "ben").reserve("dead", Expense(8 * USD // 10), 30 * MINUTE_MS)
    began_ms = session.now_ms
    assert session.spend_until_stopped(0.05) == 4
    assert PATIENCE_MS < session.now_ms - began_ms < PATIENCE_MS + 3 * MINUTE_MS
    assert "$0.80 held" in session.reply["refuse"]


def test_between_requests_a_session_holds_nothing_of_a_budget_that_is_nearly_gone(
    database, members
):
    name, session = members(5, 1)
    assert database.held_usd(name) == 0
    session.request(0.1)
    assert (database.spent_usd(name), database.held_usd(name)) == (0.1, 0)
    cancelled, _ = session.begin()
    session.send("Response", ticket=cancelled)
    assert database.held_usd(name) == 0


@pytest.mark.parametrize("usd", [3, 100])
@pytest.mark.parametrize(("later_ms", "event"), [(0, "Stop"), (11 * MINUTE_MS, "Launched")])
def test_what_a_request_in_flight_may_cost_stays_held(database, members, usd, later_ms, event):
    name, session = members(usd, 1)
    session.request(0.1)
    session.begin("background")
    session.now_ms += later_ms
    for _ in range(3):
        session.send(event)
    assert database.held_usd(name) >= 0.64


def test_a_member_who_loses_a_race_for_the_last_room_waits(members, member, sending):
    name, session = members(0.2, 1)

    class Overtaken:
        def __init__(self, backend):
            self.balance, self.note, self.backend = backend.balance, backend.note, backend

        def reserve(self, *arguments):
            member(name, "ben").reserve("quicker", Expense(USD // 5), MINUTE_MS)
            return self.backend.reserve(*arguments)

    sending.wrap = Overtaken
    session.begin(model="claude-haiku-4-5")
    assert "waiting for what other sessions hold" in session.reply["waiting"]


def test_a_request_waits_for_a_background_process_that_is_slow_to_start(
    members, sending, monkeypatch
):
    _, session = members(5, 1)
    monkeypatch.setattr(background, "start", lambda *_: None)
    session.guard.can.patience_s = 0.01
    ticket, _ = session.begin()
    assert "to answer" in session.reply["waiting"]
    monkeypatch.setattr(background, "start", sending)
    session.now_ms += background.PRESUMED_DEAD_MS
    session.again(ticket)
    session.again(ticket)
    assert not steering(session)


LATE = {
    "a breakdown": lambda job: job.send("Breakdown", breakdown={}),
    "a subagent's end": lambda job: job.send("AgentEnd", agent_id="agent0"),
    "a command": lambda job: job.command("status", origin="sdk"),
    "another plugin's call": lambda job: (
        job.send("SideCall", ticket="side", kind="plugin", model=lines.MODEL, max_tokens=100),
        job.send("Response", ticket="side"),
    ),
}


@pytest.mark.parametrize("late", LATE)
def test_a_job_holds_nothing_whatever_comes_between_its_last_turn_and_its_exit(
    database, members, late
):
    name, job = members(50, 1, JOB)
    fan_out(job, 1)
    assert job.request(0.1) is None
    job.send("AgentEnd", agent_id="agent0")
    job.send("Stop")
    LATE[late](job)
    assert (database.spent_usd(name), database.held_usd(name)) == (0.1, 0)


def test_a_job_leases_ahead_again_in_its_next_turn(database, members):
    name, job = members(50, 1, JOB)
    job.request(0.1)
    job.send("Stop")
    job.prompt(origin="sdk")
    assert job.request(0.1) is None
    assert database.held_usd(name) > 0.64


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.thorough(but=["1"])
def test_uneven_answers_in_any_order_use_the_budget_and_never_pass_it(database, members, seed):
    dice = random.Random(seed)
    name, *sessions = members(4, 3, JOB if seed else None)
    loops = {(each, agent): None for each in sessions for agent in fan_out(each, 3)}
    while loops:
        session, agent = loop = dice.choice(list(loops))
        ticket, cap = loops[loop] or (f"{agent}:{session.now_ms}", "unsent")
        if cap != "unsent":
            session.answer(ticket, dice.choice((0.01, 0.05, 0.1, 0.3, 0.64)), cap, agent)
            loops[loop] = None
        elif "refuse" in session.again(ticket, agent):
            del loops[loop]
        elif "wait_ms" in session.reply:
            loops[loop] = ticket, cap
        else:
            loops[loop] = ticket, session.reply.get("cap")
            session.send("Launched", launched=[ticket])
    served = sum(session.total_usd for session in sessions)
    for session in sessions:
        session.leave()
    assert 3.6 <= served <= 4 + 1e-9
    assert (database.spent_usd(name), database.held_usd(name)) == (pytest.approx(served), 0)


def test_no_dialog_or_extension_is_offered_for_a_request_that_the_team_refuses(home, join):
    join(1, limits={"session_usd": 1})
    session = Session(home)
    session.spend_until_stopped(0.4, most=2)
    _, refusal = session.begin()
    assert "Stopped at the team budget" in refusal
    assert "/mcp-cost:extend" not in refusal
    for command in ("extend", "extend 100"):
        assert session.command(command).startswith("More dollars would not lift this stop")
        assert "suggest" not in session.reply


@pytest.mark.parametrize(("usd", "said"), [(1.5, ["$0.70 left, and no answer here"]), (50, [])])
def test_a_dialog_that_offers_more_than_the_team_has_says_so(home, join, usd, said):
    join(usd, limits={"session_usd": 1})
    session = Session(home)
    session.spend_until_stopped(0.4, most=2)
    session.begin()
    assert "Add $1 and go on" in session.reply["ask"]["options"]
    assert len(session.reply["user"]) == len(said)
    assert all(part in text for part, text in zip(said, session.reply["user"], strict=True))
