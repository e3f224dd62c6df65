"""`why` against sessions whose causes are known, and against real ones."""

import contextlib
import json
import random
import shutil
import sqlite3
import tarfile

import pytest

from mcp_cost.apps.claude_code.history.sizes import Sizes
from mcp_cost.clock import DAY_MS
from mcp_cost.features.why import commands
from mcp_cost.ledger import jsonl, scan
from tests.support.conversation import Conversation
from tests.support.home import DATA, SHARED
from tests.support.lines import NOON_MS, SESSION, cost_state, encode, response

ARCHIVE = SHARED / "data/real/team-sessions.tar.xz"


def by_cause(found):
    return {cause["name"]: cause["usd"] for cause in found["causes"]}


def adds_up(command, *filters):
    found, totals = (command(name, *filters, "--json") for name in ("why", "report"))
    total = pytest.approx(totals["totals"]["usd"], abs=1e-7)
    assert (found["usd"], sum(found["by_kind"].values()), sum(by_cause(found).values())) == (
        total,
    ) * 3
    assert min(*found["by_kind"].values(), *by_cause(found).values()) >= 0
    return found


def huge_result(talk):
    talk.answer(("Read", "Read", 90_000), ("Bash", "Bash", 500))
    talk.work(40)


def chatty_server(talk):
    for n in range(30):
        talk.answer(
            (f"mcp__tracker__get_{n % 3}", "tracker (MCP server)", 4000), ("Grep", "Grep", 200)
        )
        talk.work(1)


def long_pauses(talk):
    for _ in range(8):
        talk.work(4)
        talk.pause(20)
        talk.say()


def changes_of_model(talk):
    for model in ["claude-haiku-4-5", talk.model] * 4:
        talk.work(3)
        talk.switch(model)


def long_reports(talk):
    for _ in range(5):
        talk.answer(("Agent", "subagent results", 15_000))
        talk.work(4)


def pasted_log(talk):
    talk.work(1)
    talk.say(70_000)
    talk.work(20)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (huge_result, "Read"),
        (chatty_server, "tracker (MCP server)"),
        (long_pauses, "rewrite after a pause"),
        (changes_of_model, "rewrite after a change of model"),
        (long_reports, "subagent results"),
        (pasted_log, "prompts"),
    ],
)
def test_a_known_cause_comes_first_and_is_within_a_tenth(home, command, script, cause, seed):
    talk = Conversation(home, seed)
    talk.say()
    script(talk)
    talk.answer()
    found = by_cause(adds_up(command))
    assert next(iter(found)) == cause
    assert found[cause] == pytest.approx(talk.truth[cause], rel=0.1)
    assert found == pytest.approx(talk.truth, abs=0.02 * talk.truth.total())


def test_a_result_stops_costing_at_a_compaction(home, command):
    talk = Conversation(home)
    talk.say()
    huge_result(talk)
    before = by_cause(adds_up(command))["Read"]
    talk.compact(3000)
    talk.work(30)
    found = by_cause(adds_up(command))
    assert found["Read"] == pytest.approx(before)
    assert found == pytest.approx(talk.truth, abs=0.01)


def test_a_day_pays_for_reading_what_an_earlier_day_added(home, command):
    talk = Conversation(home)
    talk.say()
    huge_result(talk)
    first_day = talk.truth.copy()
    talk.pause(24 * 60)
    talk.work(30)
    found = by_cause(adds_up(command, "2026-08-04"))
    assert found == pytest.approx(talk.truth - first_day, abs=0.01)
    assert by_cause(adds_up(command, "--until", "2026-08-03")) == pytest.approx(first_day, abs=0.01)


@pytest.mark.parametrize("fork", ["0-sorts-first", "z-sorts-last"])
@pytest.mark.parametrize("relabelled", [True, False])
def test_a_fork_pays_to_read_what_it_copied_and_leaves_its_parent_alone(
    home, command, fork, relabelled
):
    talk = Conversation(home)
    talk.say()
    huge_result(talk)
    copied, context, cached = home.transcript().read_bytes(), list(talk.context), talk.cached
    talk.work(10)
    home.scan()
    child = Conversation(home, 1, talk.at_ms, session=fork)
    child.context, child.cached = context, cached
    home.append(
        copied.replace(SESSION.encode(), fork.encode()) if relabelled else copied, session=fork
    )
    child.work(10)
    for session, truth in ((SESSION, talk.truth), (fork, child.truth)):
        assert by_cause(adds_up(command, "--session", session)) == pytest.approx(truth, abs=0.01)


def test_a_subagent_has_a_context_of_its_own(home, command):
    main, agent = Conversation(home), Conversation(home, 1, NOON_MS + 5000, 8000, agent="a1")
    for talk in (main, agent):
        talk.say()
        talk.work(3)
    huge_result(agent)
    main.work(20)
    assert by_cause(adds_up(command)) == pytest.approx(main.truth + agent.truth, abs=0.01)


def test_growth_that_no_line_explains_is_other(home, command):
    talk = Conversation(home)
    talk.say()
    talk.work(2)
    talk.context.append(("other", 50_000))
    talk.work(10)
    home.append(cost_state(talk.truth.total() + 0.5))
    found = adds_up(command)
    assert by_cause(found)["other"] == pytest.approx(talk.truth["other"] + 0.5, rel=0.02)
    assert found["by_kind"]["unitemised"] == pytest.approx(0.5)


def test_a_response_billed_for_its_answer_alone_is_output(home, command):
    home.append(response(2))
    assert by_cause(adds_up(command)) == {"model output": 2}


def test_reading_a_little_at_a_time_gives_what_reading_at_once_does(home, command, monkeypatch):
    talk = Conversation(home)
    talk.say()
    chatty_server(talk)
    whole, text = command("why", "--json"), home.transcript().read_bytes()
    shutil.rmtree(home.state)
    home.transcript().unlink()
    monkeypatch.setattr(jsonl, "STRETCH_BYTES", 30_000)
    for start in range(0, len(text), 300_001):
        home.append(text[start : start + 300_001])
        found = adds_up(command)
    assert found == whole
    home.transcript().write_bytes(text[: len(text) // 2])  # Replaced, and then restored.
    adds_up(command)
    home.transcript().write_bytes(text)
    assert command("why", "--json") == whole


@pytest.mark.parametrize(
    "sample", sorted((DATA / "claude-code/transcripts").iterdir()), ids=lambda p: p.name
)
def test_claude_codes_lines_measure_the_same_in_place_as_decoded(sample):
    for path in sample.rglob("*.jsonl"):
        compact = [encode(json.loads(line)) for line in path.read_bytes().splitlines()]
        spaced = [json.dumps(json.loads(line)).encode() + b"\n" for line in compact]
        both = [Sizes(path.stem, "a" * ("agent-" in path.name), {}, 0) for _ in range(2)]
        for sizes, given in zip(both, (compact, spaced)):
            sizes.add_lines(given, json.loads)
        in_place, decoded = both
        assert in_place.sessions == decoded.sessions
        assert in_place.entries == [
            (*entry, pytest.approx(added, rel=0.1, abs=60)) for *entry, added in decoded.entries
        ]


def test_every_counting_case_and_sample_adds_up(home, command):
    folders = [*DATA.glob("cases/*/projects"), *DATA.glob("claude-code/transcripts/*")]
    assert len(folders) > 20
    for folder in folders:
        shutil.rmtree(home.claude_dir)
        shutil.copytree(folder, home.claude_dir / "projects")
        adds_up(command)


@pytest.mark.skipif(not ARCHIVE.exists(), reason="../shared is absent")
@pytest.mark.thorough
def test_real_team_sessions_add_up_and_little_is_left_unplaced(home, command):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(home.claude_dir, filter="data")
    found = adds_up(command, "--since", "2026-04")
    assert found["by_kind"]["cache_read"] / found["usd"] == pytest.approx(0.66, abs=0.05)
    assert by_cause(found)["other"] < 0.05 * found["usd"]


def test_a_first_release_ledger_whose_transcripts_are_gone_is_all_other(home, command):
    home.state.mkdir()
    with contextlib.closing(sqlite3.connect(home.paths.ledger)) as db:
        db.executescript((DATA / "ledger-format-1.sql").read_text())
    found = adds_up(command)
    assert by_cause(found) == {"other": 0.0662}
    assert found["by_kind"]["output"] > 0
    assert "What filled its context is not known." in command("why")


def test_causes_once_read_outlive_the_transcript_and_no_text_is_stored(home, command):
    talk = Conversation(home)
    talk.say()
    huge_result(talk)
    home.append({"type": "ai-title", "aiTitle": "A private title"})
    before = command("why", "--json")
    assert before["sessions"][0]["title"] == "A private title"
    home.transcript().unlink()
    home.append(response(1, NOON_MS + DAY_MS), agent="late")
    after = command("why", "2026-08-03", "--json")
    assert (after["causes"], after["sessions"][0]["title"]) == (before["causes"], "")
    assert not [path for path in home.state.iterdir() if b"private" in path.read_bytes()]


def test_damaged_lines_and_odd_values_still_add_up(home, command):
    talk, dice = Conversation(home), random.Random(1)
    talk.say()
    for n in range(60):
        talk.answer(("Read", "Read", 100), ("mcp__a__b", "", 50))
        if n % 20 == 19:
            talk.compact(100)
    odd = [None, 1.5, -1, True, "", "\ud800", [], [None], [[1]], {}, {"type": []}]

    def spoilt(value):
        if dice.random() < 0.02:
            return dice.choice(odd)
        if isinstance(value, dict):
            return {name: spoilt(inner) for name, inner in value.items()}
        return list(map(spoilt, value)) if isinstance(value, list) else value

    spoilt_lines = [
        encode(spoilt(json.loads(line))) for line in home.transcript().read_bytes().splitlines()
    ]
    torn = [
        line[: dice.randrange(len(line))] if dice.random() < 0.05 else line for line in spoilt_lines
    ]
    home.transcript().write_bytes(b"".join(torn))
    assert by_cause(adds_up(command))["Read"] > 0
    assert "By cause" in command("why")


@pytest.mark.thorough
def test_a_long_history_shared_among_processes_gives_what_one_process_does(
    home, command, generated, monkeypatch
):
    shutil.copytree(generated[0] / "projects", home.claude_dir / "projects")
    monkeypatch.setattr(commands, "ALONE_FOR_S", 0)
    # The ledger's pass measures the start of each file, and a second pass the rest.
    monkeypatch.setattr(jsonl, "STRETCH_BYTES", 2**18)
    monkeypatch.setattr(scan, "PARALLEL_FROM_BYTES", 0)
    shared = command("why", "--json")
    home.db.executescript("DELETE FROM cause_files; DELETE FROM cause_splits")
    monkeypatch.setattr(scan, "PARALLEL_FROM_BYTES", 2**40)
    monkeypatch.setattr(commands, "ALONE_FOR_S", 1000)
    assert adds_up(command)["causes"] == shared["causes"]
    assert by_cause(shared).get("other", 0) < 0.05 * shared["usd"]
