"""A period against those before it."""

import random
import re

import pytest

from mcp_cost import clock
from mcp_cost.clock import DAY_MS, HOUR_MS
from tests.support.lines import NOON_MS, response

DAY = "2026-08-03"  # A Monday. Its model costs $2 and $10 a million tokens, and $0.20 to read.


def work(home, days_ago, requests=10, context=100_000, output=1000, cold=False, **fields):
    session, agent = f"s{days_ago}{fields.get('cwd', '')}".replace("/", ""), fields.get("agent")
    for n in range(requests):
        read, written = (0, context) if cold and n == 5 else (context, 0)
        usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        at_ms = NOON_MS - days_ago * DAY_MS + n * 1000
        line = response(
            0, at_ms, session=session, usage={**usage, "output_tokens": output}, **fields
        )
        home.append(line, session=session, **({"agent": agent} if agent else {}))


def reasons(command, *period):
    change = command("why", *period, "--json")["change"]
    found = {one["name"]: round(one["usd"], 6) for one in change["reasons"]}
    return {name: usd for name, usd in found.items() if usd}


@pytest.mark.parametrize(
    ("today", "expected"),
    [
        ({}, {}),
        ({"requests": 30}, {"requests in demo": 0.6}),
        ({"context": 150_000}, {"context size": 0.1}),
        ({"output": 3000}, {"answer length": 0.2}),
        ({"model": "claude-haiku-4-5"}, {"models and prices": -0.15}),
        ({"cold": True}, {"cache misses": 0.23}),
        ({"cwd": "/new"}, {"requests in new": 0.3, "requests in demo": -0.3}),
        ({"agent": "a1"}, {"subagents": 0.3, "requests in demo": -0.3}),
    ],
)
def test_the_one_thing_that_changed_gets_the_whole_difference(home, command, today, expected):
    for days_ago in (3, 4, 6):  # A day off is no part of the average.
        work(home, days_ago)
    work(home, 0, **today)
    assert reasons(command, DAY) == expected


def test_whatever_changes_the_reasons_add_up_in_json_and_on_the_screen(home, command):
    dice = random.Random(5)
    for days_ago in range(-6, 21):
        for cwd in dice.sample([f"/p{n}" for n in range(7)], 2):
            model = dice.choice(["claude-haiku-4-5", "claude-opus-4-8", "claude-sonnet-5"])
            sizes = (dice.randint(1, 8), dice.randint(1, 300_000), dice.randint(0, 5000))
            work(home, days_ago, *sizes, dice.random() < 0.5, cwd=cwd, model=model)
    week = ("--since", DAY, "--until", "2026-08-09")
    found, weeks = command("why", *week, "--json"), command("report", "--by", "week", "--json")
    *earlier, now = (row["usd"] for row in weeks["rows"])
    change = found["change"]
    assert (change["earlier_periods"], change["earlier_usd"]) == (
        3,
        pytest.approx(sum(earlier) / 3),
    )
    assert sum(one["usd"] for one in change["reasons"]) == pytest.approx(now - sum(earlier) / 3)
    text = command("why", *week)
    more, word = re.search(r"\$([\d.]+) (more|less) than the average of 3", text).groups()
    shown = [float(sign + usd) for sign, usd in re.findall(r"(?m)^ +([+-])\$([\d.]+)", text)]
    assert sum(shown) == pytest.approx(float(more) * (1 if word == "more" else -1))


def test_a_month_that_is_not_over_is_set_against_as_many_days_of_the_others(
    home, command, monkeypatch
):
    monkeypatch.setattr(clock, "now_ms", lambda: NOON_MS + HOUR_MS)
    for days_ago in (0, 10, 32, 62):  # 3 August, 24 July, 2 July and 2 June.
        work(home, days_ago, 20 if days_ago == 0 else 10)
    assert reasons(command, "month") == {"requests in demo": 0.3}
    assert reasons(command, "last-month") == {"requests in demo": 0.3}
    assert command("why", "2026-06", "--json")["change"] is None
    assert command("why", "--json")["change"] is None
