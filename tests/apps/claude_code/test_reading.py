"""Transcripts as they are on disk: growing, cut, damaged and replaced."""

import json
import os
import random

import pytest

from mcp_cost.core.limits import LIMITS
from mcp_cost.ledger import charges, decisions, jsonl, sessions
from tests.support import lines
from tests.support.home import Home
from tests.support.lines import NOON_MS, SESSION, cost_state, encode, prompt, response
from tests.support.relay import Relay

FORK = "00000000-0000-4000-8000-00000000000f"  # Sorts first, so it is read before its parent.


def contents(home):
    """The ledger and its running sums, in a form that does not depend on the order of writes."""
    queries = (
        "SELECT key, part, session, agent, at_ms, output, cost FROM charges WHERE kind = 'request'",
        "SELECT session, sum(cost) FROM charges WHERE kind = 'unitemised' GROUP BY 1",
        "SELECT session, agent, cost, output FROM agent_sums WHERE cost OR output",
        "SELECT sum(cost), sum(output), sum(requests) FROM slot_sums",
    )
    return [sorted(home.db.execute(query)) for query in queries]


def history(dice):
    """Files of a session that is resumed, fans out, misses side calls and is forked."""
    files, at_ms, total = {(SESSION, None): []}, NOON_MS, 0.0
    main = files[SESSION, None]

    def respond(into, **place):
        nonlocal at_ms, total
        usd, name = dice.randint(2, 900) / 1000, f"msg_{dice.getrandbits(96):024x}"
        for block in range(dice.randint(1, 3), 0, -1):
            at_ms += dice.randint(1, 90_000)
            into.append(response(usd if block == 1 else 0.00001, at_ms, id=name, **place))
        total += usd + dice.choice([0, 0, 0.05])

    for run in range(dice.randint(1, 3)):
        at_ms += 1000
        main.append(prompt(at_ms))
        for turn in range(dice.randint(1, 5)):
            agent = dice.choice([None, f"a{run}{turn}"])
            respond(files.setdefault((SESSION, agent), []), agent=agent)
        respond(main)
        main.append(cost_state(total))
    if dice.random() < 0.6:
        fork = files[FORK, None] = [{**r, "sessionId": FORK} for r in main if "timestamp" in r]
        at_ms += 1000
        fork.append(prompt(at_ms, session=FORK))
        respond(fork, session=FORK)
        fork.append(cost_state(total, FORK))
    return {place: encode(*records) for place, records in files.items()}, total


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.thorough(first=12)
def test_however_a_history_is_cut_into_appends_the_ledger_equals_one_clean_read(tmp_path, seed):
    dice = random.Random(seed)
    files, total = history(dice)
    clean, pieces = Home(tmp_path / "clean"), Home(tmp_path / "pieces")
    for (session, agent), data in files.items():
        clean.append(data, session=session, agent=agent)
    clean.scan()
    while files:
        session, agent = place = dice.choice(list(files))
        cut = dice.randint(1, 2500)
        pieces.append(files[place][:cut], session=session, agent=agent)
        files = {p: d for p, d in {**files, place: files[place][cut:]}.items() if d}
        pieces.scan()
    assert contents(pieces) == contents(clean)
    assert clean.ledger_usd() == pytest.approx(total)


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.thorough(first=8)
def test_the_relays_reports_and_the_lines_count_once_in_any_order(home, seed):
    dice, relay, unwritten, open_requests = random.Random(seed), Relay(home), [], []
    home.configure(mode="off")
    relay.prompt()
    for step in range(40):
        if step < 30 and dice.random() < 0.5:
            agent, usd = dice.choice([None, "a1", "a2"]), dice.choice([0.1, 0.1, 0.25])
            open_requests.append((relay.begin(agent)[0], usd, agent))
            unwritten.append((response(usd, relay.now_ms, agent=agent), agent))
        elif open_requests:
            relay.end(*open_requests.pop(dice.randrange(len(open_requests))))
        if step < 30 and dice.random() < 0.2:
            relay.total_usd += 0.03  # A web search.
        while unwritten and dice.random() < 0.4:
            line, agent = unwritten.pop(0)
            home.append(line, agent=agent)
            home.scan()
    for request in open_requests:
        relay.end(*request)
    relay.send("Stop")
    for line, agent in unwritten:
        home.append(line, agent=agent)
    home.append(cost_state(relay.total_usd))
    home.scan()
    assert home.ledger_usd() == pytest.approx(relay.total_usd)
    assert charges.select(home.db, "ticket = key") == []
    assert relay.guard.state.tally.used(LIMITS["session_usd"], 0, "", 0) == round(
        relay.total_usd * 1e8
    )


WHOLE = encode(response(0.5, id="msg_" + "1" * 24, content=[{"type": "text", "text": "hi"}]))
TORN = encode(response(7, content=[{"type": "text", "text": "hi"}]))[:150]


@pytest.mark.parametrize(
    "damaged",
    [
        b"\0" * 5000 + WHOLE,
        WHOLE[:-1] + b"\0" * 50 + b"\n",
        TORN + b"\0\0\0" + WHOLE,
        TORN + WHOLE,
        WHOLE[:-1] + encode(prompt()),
        b"\xef\xbb\xbf" + WHOLE,
        WHOLE.replace(b"\n", b"\r\n"),
        WHOLE.replace(b"hi", b"\xff\xfe\xc3"),
        WHOLE.replace(b"hi", b"\\ud83d"),
        WHOLE.replace(b"hi", b"a\x00\x1bb"),
        WHOLE.replace(b"/demo", b"/\\udc80").replace(b"msg_", b"msg_\\ud83d"),
        WHOLE.replace(b"hi", b"x" * 11_000_000),
        json.dumps(json.loads(WHOLE), sort_keys=True).encode() + b"\n",
        b'{"usage":' * 100_000 + b"\n" + WHOLE,
        b'["usage"]\n"usage"\n{"type":"assistant","message":"usage"}\n' + WHOLE,
    ],
    ids=range(15),
)
def test_a_bad_byte_costs_no_more_than_its_own_broken_record(home, damaged):
    home.append(damaged, response(0.25))
    home.scan()
    assert home.ledger_usd() == 0.75


def test_a_line_past_the_limit_is_skipped_and_logged(home, monkeypatch):
    monkeypatch.setattr(jsonl, "MAX_LINE_BYTES", 2**20)
    home.append(response(9, content=[{"text": "x" * 3 * 2**20}]), response(0.25))
    home.scan()
    assert home.ledger_usd() == 0.25
    assert "Skipped 1 line(s) over 1 MiB" in decisions.recent(home.db, 1)[0].text


@pytest.mark.parametrize("new_inode", [False, True])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_file_that_is_cut_or_replaced_is_read_again_and_loses_nothing(home, count, new_inode):
    home.append(response(1), response(1))
    home.scan()
    draft = home.root / "draft" if new_inode else home.transcript()
    draft.write_bytes(encode(*(response(1) for _ in range(count))))
    os.replace(draft, home.transcript())
    home.scan()
    assert home.ledger_usd() == 2 + count


def test_the_final_count_replaces_a_stub_from_an_earlier_read(home):
    for usd in (0.00001, 0.5, 0.00002):
        home.append(response(usd, id="msg_" + "2" * 24))
        home.scan()
    assert home.ledger_usd() == 0.5


def test_usage_nested_in_progress_lines_counts_once_and_echoes_never(home):
    inner = response(0.5, agent="a1")
    data = {"type": "agent_progress", "agentId": "a1", "message": inner}
    only_nested = {**data, "message": response(0.25)}
    echo = prompt(
        text=[{"type": "tool_result"}], toolUseResult={"usage": {"output_tokens": 99_999}}
    )
    home.append(*(lines.record("progress", NOON_MS, data=d) for d in (data, only_nested)), echo)
    home.append(inner, agent="a1")
    home.scan()
    assert list(home.db.execute("SELECT agent, cost FROM agent_sums")) == [("a1", 75_000_000)]


def test_a_side_question_that_repeats_the_main_loop_takes_nothing_from_it(home):
    line = response(0.5)
    home.append({**line, "agentId": "aside", "isSidechain": True}, agent="aside")
    home.scan()
    home.append(line)
    home.scan()
    assert [(row.agent, row.cost) for row in charges.select(home.db, "1")] == [("", 50_000_000)]


def test_unitemised_spend_survives_a_resume_and_gives_way_to_a_late_line(home):
    home.append(prompt(), response(1, NOON_MS + 1), cost_state(1.5))
    home.append(prompt(NOON_MS + 9000), response(2, NOON_MS + 9001))
    home.scan()
    assert home.ledger_usd() == 3.5
    home.append(response(0.5, NOON_MS + 50, agent="a1"), agent="a1")
    home.scan()
    assert home.ledger_usd() == 3.5
    assert charges.unitemised(home.db, SESSION) == []


def test_a_negotiated_discount_is_not_booked_back_as_unitemised(home):
    home.configure(prices={lines.MODEL: {"input": 1, "output": 5}})
    home.append(response(1), cost_state(1))
    home.scan()
    assert home.ledger_usd() == 0.5


def test_a_real_fork_marked_by_its_birth_yields_to_a_parent_that_went_on_later(home):
    shared = response(1, NOON_MS)
    home.append(shared, response(4, NOON_MS + 9000))
    born = lines.record("queue-operation", NOON_MS + 10, FORK)
    home.append(
        born, {**shared, "sessionId": FORK}, response(2, NOON_MS + 20, session=FORK), session=FORK
    )
    home.scan()
    totals = dict(home.db.execute("SELECT session, cost / 1e8 FROM agent_sums"))
    assert totals == {SESSION: 5, FORK: 2}


def test_only_a_persons_prompt_starts_a_step(home):
    home.append(
        prompt(NOON_MS),
        prompt(NOON_MS + 1, "<task-notification>done"),
        prompt(NOON_MS + 2, turnOrigin="scheduled"),
        prompt(NOON_MS + 3, isMeta=True),
        prompt(NOON_MS + 4, [{"type": "text", "text": "[Request interrupted by user]"}]),
    )
    home.scan()
    assert sessions.last_prompt(home.db, SESSION) == NOON_MS
