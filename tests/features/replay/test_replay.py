import json
import random
import shutil

import pytest

from mcp_cost.clock import DAY_MS, HOUR_MS, MINUTE_MS
from mcp_cost.core import estimate
from mcp_cost.core.estimate import Sample
from mcp_cost.core.usage import Usage
from mcp_cost.errors import UserError
from mcp_cost.features.replay import timeline
from mcp_cost.features.replay.attempts import Replay
from mcp_cost.ledger import sessions
from mcp_cost.ledger.db import set_meta
from mcp_cost.providers.prices import Prices, load_table
from tests.features.reports.charged import charge
from tests.support.home import Home
from tests.support.lines import NOON_MS, SESSION, prompt, response
from tests.support.relay import Relay


def stops(outcome, kind="stops"):
    return [(stop["limit"], stop["spent_usd"], stop["past_usd"]) for stop in outcome[kind]]


def work(home, session, *costs, at_ms=NOON_MS, gap_ms=10 * MINUTE_MS, **place):
    made = [
        response(usd, at_ms + n * gap_ms, session=session, **place) for n, usd in enumerate(costs)
    ]
    home.append(prompt(at_ms - 1, session=session, **place), *made, session=session)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.thorough(first=3)
def test_on_random_work_replay_and_the_live_guard_stop_at_the_same_request(
    home, tmp_path, command, seed
):
    dice = random.Random(seed)
    limits = {
        "step_usd": dice.uniform(1, 4),
        "session_usd": dice.uniform(2, 7),
        "rate_usd_per_min": dice.uniform(0.2, 0.6),
        "day_usd": dice.uniform(4, 12),
        "session_output_tokens": dice.randint(150_000, 500_000),
    }
    guarded = Home(tmp_path / "guarded")
    for each in (home, guarded):
        each.configure(
            limits=limits, on_limit="stop", on_rate_limit="stop", worst_case=seed % 3 > 0
        )
    at_ms, expected = NOON_MS, {}
    for session in (f"s{n}" for n in range(5)):
        at_ms += dice.choice([HOUR_MS, DAY_MS])
        relay, contexts, spent = Relay(guarded, session, at_ms), {}, 0
        for n in range(dice.randint(5, 30)):
            at_ms += dice.choice([5_000, 20_000, 50_000, 7 * MINUTE_MS])
            relay.now_ms = at_ms - 3
            agent = dice.choice([None, None, "a1", "a2"])
            if not n or dice.random() < 0.1:
                agent = None
                home.append(prompt(at_ms - 2, session=session), session=session)
                if session not in expected and relay.prompt().get("refuse"):
                    expected[session] = (relay.guard.state.step.stopped.keys[0], spent)
            read, write = contexts.get(agent, 0), dice.randint(1000, 40_000)
            contexts[agent] = read + write
            usage = {
                "output_tokens": dice.randint(100, 40_000),
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": write,
            }
            usd = (usage["output_tokens"] * 10 + read * 0.2 + write * 2.5) / 1e6
            line = response(0, at_ms, usage=usage, session=session, agent=agent)
            home.append(line, session=session, agent=agent)
            if session not in expected and relay.request(usd, agent, **usage):
                expected[session] = (relay.guard.state.step.stopped.keys[0], spent)
            spent += usd
    assert expected
    found = {
        s["session"]: (s["limit"], s["spent_usd"]) for s in command("replay", "--json")["stops"]
    }
    assert found == {name: (key, pytest.approx(usd)) for name, (key, usd) in expected.items()}


def test_a_preset_replaces_the_configured_limits_and_typed_ones_go_on_top(home, command):
    home.limit(step_usd=3.5, session_output_tokens=10**8)
    work(home, SESSION, *[0.5] * 10)
    assert stops(command("replay", "--json")) == [("step_usd", 3.5, 1.5)]
    assert stops(command("replay", "--preset", "standard", "--json")) == []
    typed = ("--limit", "step_usd=off", "session-usd=$1.50", "--json")
    assert stops(command("replay", "--preset", "strict", *typed)) == [("session_usd", 1.5, 3.5)]
    text = command("replay")
    assert "1 of 1 session (100%) would have been stopped" in text
    assert "$1.50 was spent past those points. That is an upper bound, not a saving" in text
    assert json.loads((home.state / "config.json").read_text())["limits"]["step_usd"] == 3.5


def test_use_of_a_plan_is_left_out_of_the_presets_daily_limit_as_it_is_live(home, command):
    charge(home, 300, "codex", "gpt-5.4", "plan", NOON_MS - HOUR_MS)
    work(home, SESSION, 1)
    assert stops(command("replay", "--json")) == []
    assert stops(command("replay", "--limit", "day_usd=200", "--json")) == [("day_usd", 0, 1)]


def test_a_projects_own_limits_apply_to_its_sessions_alone(home, command):
    (home.project / ".claude").mkdir()
    (home.project / ".claude/mcp-cost.json").write_text('{"limits": {"session_usd": 2}}')
    work(home, "inside", 1, 1, 1, cwd=str(home.project))
    work(home, "outside", 1, 1, 1)
    assert [stop["session"] for stop in command("replay", "--json")["stops"]] == ["inside"]


def test_a_nested_run_spends_its_parents_budget_and_starts_no_step(home, command):
    work(home, SESSION, 1, 1)
    work(home, "child", 1, 1, 1, at_ms=NOON_MS + HOUR_MS)
    sessions.note_root(home.db, "child", SESSION)
    outcome = command("replay", "--limit", "step_usd=3", "--json")
    assert (outcome["sessions"], stops(outcome)) == (1, [("step_usd", 3, 2)])


def test_spend_before_the_start_date_still_counts_toward_the_month(home, command):
    work(home, "early", 3, 3, 3)
    work(home, "late", 1, 1, 1, at_ms=NOON_MS + 2 * DAY_MS)
    work(home, "september", 1, 1, 1, at_ms=NOON_MS + 30 * DAY_MS)
    for key in ("month_usd", "project_month_usd"):
        outcome = command("replay", "--since", "2026-08-05", "--limit", f"{key}=10", "--json")
        assert (outcome["sessions"], stops(outcome)) == (2, [(key, 1, 2)])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("replay", "--limit", "session_usd"), "is not KEY=VALUE"),
        (("replay", "--limit", "sesion_usd=5"), 'Did you mean "session_usd"'),
        (("replay", "--limit", "mode=off"), "is not a limit"),
        (("suggest", "--share", "0.05"), "Write 5% or 0.05%"),
        (("suggest", "--share", "100"), "under 100%"),
    ],
)
def test_bad_options_are_refused_with_the_cause(command, arguments, message):
    with pytest.raises(UserError, match=message):
        command(*arguments)


def many_sessions(home, count):
    dice = random.Random(count)
    for n in range(count):
        costs = [round(dice.lognormvariate(-2, 1), 3) + 0.001 for _ in range(dice.randint(1, 25))]
        at_ms, gap_ms = NOON_MS + n * 5 * HOUR_MS, dice.choice([10_000, 4 * MINUTE_MS])
        work(home, f"s{n:03}", *costs, at_ms=at_ms, gap_ms=gap_ms)


@pytest.mark.parametrize(
    ("share", "most"), [((), 3), (("--share", "10%"), 15), (("--share", 0), 0)]
)
@pytest.mark.thorough(first=1)
def test_applied_suggestions_interrupt_the_chosen_share_when_replayed(home, command, share, most):
    many_sessions(home, 150)
    home.configure(on_error="block")
    proposed = command("suggest", *share, "--json")
    assert json.loads((home.state / "config.json").read_text()) == {"on_error": "block"}
    assert command("suggest", *share, "--apply", "--json") == {**proposed, "applied": True}
    saved = json.loads((home.state / "config.json").read_text())
    assert saved == {"on_error": "block", "limits": proposed["limits"]}
    assert 0.6 * most <= command("replay", "--json")["stopped"] <= proposed["interrupted"] <= most
    halved = [f"{key}={value / 2}" for key, value in proposed["limits"].items()]
    assert command("replay", "--limit", *halved, "--json")["stopped"] > most


def test_thin_history_gets_no_limits_and_changes_nothing(home, command):
    many_sessions(home, 19)
    assert "too thin to go by: 19 sessions, and 20 are needed" in command("suggest")
    with pytest.raises(UserError, match="Nothing was changed"):
        command("suggest", "--apply")
    assert not (home.state / "config.json").exists()
    work(home, "twentieth", 1)
    assert "too thin to tell 2% from none" in command("suggest")


def test_a_subscriber_is_offered_no_daily_limit(home, command):
    many_sessions(home, 20)
    set_meta(home.db, "subscriber", True)
    assert list(command("suggest", "--json")["limits"]) == [
        "step_usd",
        "session_usd",
        "rate_usd_per_min",
    ]


def test_the_model_cannot_loosen_limits_through_suggest(home, command):
    many_sessions(home, 20)
    home.limit(session_usd=0.01)
    with pytest.raises(UserError, match="Only the user can loosen"):
        command("suggest", "--apply", CLAUDECODE="1")
    assert json.loads((home.state / "config.json").read_text()) == {"limits": {"session_usd": 0.01}}


@pytest.mark.thorough
def test_passing_over_requests_far_from_a_limit_changes_no_answer(
    home, command, generated, monkeypatch
):
    shutil.copytree(generated[0] / "projects", home.claude_dir / "projects")
    many_sessions(home, 60)
    asked = [
        ("replay", "--preset", "strict"),
        ("replay", "--limit", "subagent_usd=0.2", "week_usd=40", "session_output_tokens=60k"),
        ("suggest", "--share", "10%", "--since", "2026-08-10"),
    ]
    quick = [command(*arguments, "--json") for arguments in asked]
    assert all(found.get("stopped") or found.get("interrupted") for found in quick)
    monkeypatch.setattr(Replay, "_is_near", lambda *_: True)
    monkeypatch.setattr(timeline, "most_sessions", lambda _: 10**6)
    assert [command(*arguments, "--json") for arguments in asked] == quick


def test_the_quick_bound_is_never_below_the_estimate():
    dice = random.Random(1)
    free_cache = {"local": {"input": 3, "output": 9, "cache_write_5m": 0, "cache_write_1h": 0}}
    prices = Prices(load_table(), free_cache)
    for _ in range(3000):
        model = dice.choice(["claude-sonnet-4-5", "claude-opus-4-6", "local", "unheard-of"])
        flags = [dice.random() < 0.2 for _ in range(2)]
        own = [
            Sample(
                NOON_MS,
                model,
                Usage(
                    *(dice.choice([0, int(10 ** dice.uniform(0, 5.4))]) for _ in range(5)),
                    0,
                    *flags,
                ),
            )
            for _ in range(dice.randint(1, 5))
        ]
        now_ms = NOON_MS + dice.choice([1000, 10 * MINUTE_MS, DAY_MS])
        loop = estimate.Loop(own, compacted_ms=dice.choice([0, now_ms]), cappable=True)
        found = estimate.next_request(loop, model, prices, now_ms)
        money, output = estimate.at_most(own, prices, now_ms)
        assert money >= max(found.likely + found.margin, found.bound(1)), own
        assert output >= found.output


def test_a_project_limit_covers_the_repository_and_months_turn_on_the_chosen_day(home, command):
    (home.project / ".git").mkdir()
    work(home, "top", 3, 3, 3, cwd=str(home.project))
    work(home, "inner", 1, 1, 1, at_ms=NOON_MS + 2 * DAY_MS, cwd=f"{home.project}/backend")
    work(home, "elsewhere", 1, 1, 1, at_ms=NOON_MS + 2 * DAY_MS)
    asked = ("replay", "--preset", "standard", "--limit", "project_month_usd=10", "--json")
    (stop,) = command(*asked)["stops"]
    assert (stop["session"], stop["project"]) == ("inner", str(home.project))
    home.configure(month_starts_on=4)
    assert command(*asked)["stops"] == []
