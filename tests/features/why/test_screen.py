"""How `why` reads: in the terminal, in Claude Code and to the model."""

import random
import re

import pytest
from rich.cells import cell_len

from mcp_cost import clock
from mcp_cost.clock import DAY_MS, HOUR_MS
from mcp_cost.errors import UserError
from mcp_cost.features.why import splits
from mcp_cost.spend import slash
from tests.support.conversation import Conversation
from tests.support.home import REPO
from tests.support.lines import NOON_MS, SESSION, response
from tests.support.relay import Relay


def a_day_of_work(home, at_ms=NOON_MS - 3 * HOUR_MS):
    """The made-up day that docs/why.md shows."""

    def begin(session, hours, folder, title):
        talk = Conversation(
            home, hours, at_ms + hours * HOUR_MS, 24_000, session=session, cwd=folder
        )
        talk.say(text=title)
        talk.work(6)
        return talk

    talk = begin("3f9c1a70", 0, "/work/shop", "Fix the flaky checkout test")
    talk.say()
    talk.answer(("Bash", "Bash", 85_000))
    for _ in range(9):
        talk.work(14)
        talk.say()
    talk = begin("b27e04d5", 2, "/work/shop", "Triage the open tickets")
    for n in range(45):
        talk.answer(("mcp__tracker__get", "", 3500), ("Read", "", 900), output=700)
        if n % 9 == 8:
            talk.say()
    talk = begin("81d6c3e2", 5, "/work/billing", "Review the invoice migration")
    talk.answer(("Read", "", 30_000), ("Agent", "", 6000))
    for _ in range(9):
        talk.work(3)
        talk.pause(12)
        talk.say()


def test_the_example_in_the_docs_is_real_output(home, command):
    a_day_of_work(home)
    talk = Conversation(home, 9, NOON_MS - 72 * HOUR_MS, 24_000, session="s", cwd="/work/shop")
    talk.work(140)
    text = command("why", "2026-08-03", COLUMNS=100).partition("\nTheir costliest steps")[0]
    assert f"\n{text}```" in (REPO / "docs/why.md").read_text()


@pytest.mark.parametrize("width", [40, 80, 120])
def test_it_fits_one_screen_and_each_list_adds_up_to_the_cent(home, command, width):
    a_day_of_work(home)
    talk = Conversation(home, cwd="/日本語の長い名前" * 5)
    talk.say(text="長い題名\x1b]0;x\x07\u202e" * 20)
    for n in range(30):
        talk.answer((f"mcp__{'長' * 30}\x1b[2J{n}__x", "", 9000 if n else 400_000))
    text = command("why", COLUMNS=width)
    assert "長" in text
    assert max(map(cell_len, text.splitlines())) <= width
    assert not {"\x1b", "\x07", "\u202e"} & set(text)
    assert width < 120 or len(text.splitlines()) <= 44
    total, by_kind, by_cause = (
        sum(int(cents.replace(".", "")) for cents in re.findall(r"\$(\d+\.\d\d)", part))
        for part in text.split("\n\n")[:3]
    )
    assert total == by_kind == by_cause == round(100 * command("report", "--json")["totals"]["usd"])


def test_the_costliest_step_is_numbered_as_in_the_sessions_tree(home, command):
    a_day_of_work(home)
    step = command("why", "--json")["steps"][0]
    assert (step["session"], step["step"]) == ("3f9c1a70", 2)
    assert "Bash results" in step["advice"]
    row = command("report", "--session", "3f9c", "--json")["rows"][1]
    assert (row["key"], row["first_at"]) == ("2", step["first_at"])


def test_rounded_parts_always_add_up_and_none_is_negative():
    dice = random.Random(1)
    for _ in range(500):
        parts = {str(n): dice.choice([0, dice.random(), dice.uniform(0, 99)]) for n in range(9)}
        total = round(sum(parts.values()))
        rounded = splits.apportion(parts, total)
        assert sum(rounded.values()) == total
        assert all(
            abs(rounded[name] - part) < 1 and rounded[name] >= 0 for name, part in parts.items()
        )


def test_a_period_is_a_word_for_both_commands(home, command):
    now_ms = clock.now_ms()
    home.append(*(response(2**n, now_ms - n * DAY_MS) for n in range(4)))
    for period, usd in ((["yesterday"], 2), (["Today"], 1), (["3d"], 7), (["3", "days"], 7)):
        assert command("why", *period, "--json")["usd"] == usd
        assert command("report", *period, "--json")["totals"]["usd"] == usd
    assert "Nothing was spent" in command("why", "2020-01")
    assert command("why", "2020-01", "--json")["causes"] == []
    with pytest.raises(UserError, match="not both"):
        command("why", "today", "--since", "7d")


def test_the_slash_commands_answer_for_this_session_or_a_period(home):
    relay = Relay(home, now_ms=NOON_MS + DAY_MS)
    assert "spent nothing yet" in relay.command("why")
    a_day_of_work(home)
    talk = Conversation(home, at_ms=NOON_MS + DAY_MS - HOUR_MS)
    talk.say()
    talk.work(3)
    assert f"${talk.truth.total():.2f} in 1 session" in relay.command("why")
    assert "in 3 sessions, on 2026-08-03." in relay.command("why yesterday")
    assert "in 1 session, all time, in /work/billing." in relay.command("why --project=billing")
    assert re.findall(r"(?m)^  (\S+)", relay.command("report")) == [
        "2026-08-03",
        "2026-08-04",
        "Total",
    ]
    assert re.findall(r"(?m)^  (\S+)", relay.command("report today by session")) == [
        SESSION[:8],
        "Total",
    ]
    for typed, message in (
        ("why soon", "is not a date"),
        ("why --by day", "has no --by"),
        ("report --by colour", "--by takes day, week"),
        ("report --json", "is not taken here"),
        ("report --project 'a", "A quote is not closed"),
        ("report --since", "needs a value"),
    ):
        assert message in relay.command(typed)


def test_a_slash_command_that_runs_out_of_time_says_so_and_still_adds_up(
    home, command, monkeypatch
):
    a_day_of_work(home)
    relay, total = Relay(home), f"${command('report', '--json')['totals']['usd']:.2f}"
    with monkeypatch.context() as patch:
        patch.setattr(slash, "ANSWER_IN_S", 0)
        hurried = relay.command("why today")
    assert f"{total} 100%  other" in hurried
    assert "Run this again" in hurried
    assert "Run this again" not in relay.command("why today")


def test_the_command_hooks_answer_on_a_bare_python(home):
    a_day_of_work(home)
    for name, expected in (("why", "tracker (MCP server)"), ("report", "Total")):
        fields = {"command_name": f"mcp-cost:{name}", "command_args": "2026-08"}
        assert expected in home.hook("UserPromptExpansion", **fields)["reason"]
