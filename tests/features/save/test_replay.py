"""The replay's figures, against the same sessions billed afresh with each option."""

import random
import re
import tarfile

import pytest

from tests.support import lines, paused
from tests.support.home import SHARED

REAL = SHARED / "data/real/team-sessions.tar.xz"


def savings(command, *arguments, **env):
    found = command("save", "--json", *arguments, **env)
    return {"together": found["together_usd"], **{o["name"]: o["usd"] for o in found["options"]}}


def refresh_usd(steps):
    """The last pause never ends, so its refreshes are wasted."""
    return (sum(added for _, added in steps) * paused.READ + paused.OUTPUT) / 1e6


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("was", "same", "other"), [(300, "5m", "1h"), (3600, "1h", "5m")])
def test_another_lifetime_saves_what_billing_it_would(home, command, seed, was, same, other):
    chance = random.Random(seed)
    pauses = chance.choices([5, 40, 299, 301, 900, 3599, 3601, 20_000], k=40)
    steps = [(pause, chance.randrange(1, 8000)) for pause in pauses]
    cost = paused.write(home, steps, was)
    found = savings(command)
    assert found[f"lifetime_{other}"] == pytest.approx(cost - paused.billed(steps, 3900 - was)[1])
    assert found[f"lifetime_{same}"] == 0


@pytest.mark.parametrize(
    ("lifetime", "pause", "refreshes"), [(300, 400, 2), (300, 1000, 3), (3600, 5000, 2)]
)
def test_refreshes_save_the_rewrites_less_their_own_cost(home, command, lifetime, pause, refreshes):
    steps = paused.with_pauses(pause)
    cost = paused.write(home, steps, lifetime)
    refreshed = paused.billed(steps, lifetime, refreshes)[1] + refreshes * refresh_usd(steps)
    assert savings(command)["refreshes"] == pytest.approx(cost - refreshed)


def test_someone_who_never_comes_back_in_time_gets_no_refreshes(home, command):
    paused.write(home, paused.with_pauses(20 * 3600, pauses=30))
    assert savings(command)["refreshes"] == 0


def test_a_small_context_and_a_model_that_cannot_be_refreshed_get_none(home, command):
    paused.write(home, paused.with_pauses(400, context=3000))
    paused.write(home, paused.with_pauses(400), session="b" * 36, model="claude-haiku-4-5")
    assert savings(command)["refreshes"] == 0


def test_a_rewrite_that_a_change_of_model_caused_is_not_saved(home, command):
    for n in range(24):
        at_ms, model = paused.BEGAN_MS + n * 400_000, (paused.OPUS, lines.MODEL)[n % 2]
        home.append(lines.response(0, at_ms, model=model, usage=paused.usage(0, 100_000 + n)))
    found = savings(command)
    assert found["refreshes"] <= 0
    assert found["lifetime_1h"] < 0


def test_compaction_is_net_of_the_summary_and_the_cold_write(home, command):
    cost = paused.write(home, [(0, 30_000), (5, 170_000), *[(5, 1000)] * 100])
    summary = 30_000 * paused.READ + 170_000 * 5 + 5000 * paused.OUTPUT
    # What follows starts from 40,000 tokens, of which 20,000 are still in the cache.
    after = paused.billed([(0, 40_000), *[(5, 1000)] * 100])[1] - 20_000 * (5 - paused.READ) / 1e6
    compacted = paused.billed([(0, 30_000)])[1] + summary / 1e6 + after
    assert savings(command)["compaction"] == pytest.approx(cost - compacted)
    assert savings(command, "--compact-at", "400k")["compaction"] == 0
    assert savings(command, "--compact-at", "off")["compaction"] == 0


def test_an_option_that_loses_money_says_so(home, command):
    paused.write(home, [(0, 30_000), *[(5, 8000)] * 22])
    assert max(savings(command)[name] for name in ("lifetime_1h", "compaction")) < 0
    told = command("save")
    for title in ("The 1-hour cache", "Compaction at 200,000 tokens"):
        assert next(line for line in told.splitlines() if line.startswith(title)).count(" loses ")
    assert "changes what the model remembers, and no replay measures" in " ".join(told.split())


def test_subagents_count_in_the_bill_but_are_not_replayed(home, command):
    cost = paused.write(home, paused.with_pauses(400))
    alone = savings(command)
    cold = paused.usage(0, 200_000, output=0)
    home.append(lines.response(0, model=paused.OPUS, usage=cold, agent="a"), agent="a")
    assert savings(command) == alone
    assert command("save", "--json")["total_usd"] == pytest.approx(cost + 1)


def test_dates_choose_the_requests(home, command):
    paused.write(home, paused.with_pauses(400))
    july = savings(command)
    paused.write(home, paused.with_pauses(900), session="b" * 36, began_ms=lines.NOON_MS)
    assert savings(command, "--until", "2026-07") == july
    assert command("save", "--json", "--since", "2026-08-01")["requests"] == 31


@pytest.mark.parametrize("pauses", [0, 3])
def test_too_little_history_gives_no_figure(home, command, pauses):
    if pauses:
        paused.write(home, paused.with_pauses(400, pauses))
    told, found = command("save"), command("save", "--json")
    assert "too little history" in told
    assert "$" not in told
    assert (found["options"], found["together_usd"]) == ([], None)


def test_one_named_session_is_replayed_however_short(home, command):
    paused.write(home, paused.with_pauses(400, pauses=1))
    paused.write(home, paused.with_pauses(400), session="b" * 36)
    found = command("save", "--json", "--session", lines.SESSION[:8])
    assert (found["requests"], found["together_usd"] > 0.5) == (4, True)


@pytest.mark.skipif(not REAL.exists(), reason="needs the published sessions")
@pytest.mark.thorough
def test_published_sessions_save_about_what_an_independent_replay_found(home, command):
    with tarfile.open(REAL) as archive:
        archive.extractall(home.claude_dir, filter="data")
    found = command("save", "--json", "--since", "2026-04-01")
    assert found["together_share"] == pytest.approx(0.33, abs=0.03)


def test_each_point_of_compaction_is_priced_as_if_it_had_been_chosen(home, command):
    paused.write(home, [(0, 30_000), *[(5, 4000)] * 60])
    paused.write(home, paused.with_pauses(400, context=3000), session="b" * 36)
    points = command("save", "--json", "--compact-at", "150k")["compact_points"]
    assert [(point["tokens"] // 1000, point["compactions"]) for point in points] == [
        *((80, 5), (120, 2), (150, 2), (160, 1), (200, 1), (300, 0))
    ]
    for point in points:
        chosen = savings(command, "--compact-at", point["tokens"])
        assert (point["usd"], point["together_usd"]) == (chosen["compaction"], chosen["together"])
    assert points[-1]["usd"] == 0 < points[1]["usd"]


def test_the_lines_add_up_to_their_total_where_the_options_alone_do_not(home, command):
    paused.write(home, [(0, 30_000), *[(5, 9000), (400, 9000)] * 20], 3600)
    found = command("save", "--json")
    assert sum(line["usd"] for line in found["together"]) == pytest.approx(found["together_usd"])
    shown = re.findall(r"(saves|loses) +\$([\d.]+)", command("save").partition("Compacting at")[0])
    *lines, total = (float(usd) * (1 if verb == "saves" else -1) for verb, usd in shown)
    assert len(lines) > 1
    assert sum(lines) == pytest.approx(total) == pytest.approx(found["together_usd"], abs=0.005)
