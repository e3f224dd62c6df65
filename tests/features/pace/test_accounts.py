"""Each account's figures stay its own, and each window can have its own reserve."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

from mcp_cost.clock import DAY_MS, HOUR_MS, MINUTE_MS
from mcp_cost.config import document, layers
from mcp_cost.features.pace import queries
from mcp_cost.features.pace.words import current_pace
from mcp_cost.ledger import charges, sessions
from mcp_cost.ledger.history import AllowanceReading
from mcp_cost.paths import project_config
from tests.support.home import DATA
from tests.support.lines import NOON_MS, SESSION
from tests.support.relay import Relay
from tests.support.subscription import OTHER, pace_at, remaining, windows

ELSEWHERE = {"short_ms": NOON_MS + 4 * HOUR_MS, "week_ms": NOON_MS + 6 * DAY_MS}


def sign_in(home, name):
    account = {"accountUuid": f"uuid-of-{name}", "emailAddress": f"{name}@example.com"}
    (home.claude_dir / ".claude.json").write_text(json.dumps({"oauthAccount": account}))


def at_the_reserve(home):
    home.configure(pace={"reserve_percent": 10})
    relay = windows(Relay(home), 95, 50)
    relay.request(0.01)
    assert "in reserve" in relay.request(0.01)
    return relay


@pytest.mark.parametrize("resets", [ELSEWHERE, {"short_ms": NOON_MS + 4 * HOUR_MS}, {}])
@pytest.mark.parametrize("first", ["full", "fresh"])
def test_two_accounts_open_at_once_each_keep_their_own_figures(home, resets, first):
    home.configure(pace={"reserve_percent": 10})
    both = {"full": Relay(home), "fresh": Relay(home, OTHER)}
    figures = {"full": (95, 50), "fresh": (5, 5)}
    for name in sorted(both, key=first.__ne__):
        both[name].now_ms += 100 * (name != first)
        assert "refuse" not in both[name].prompt()
        windows(both[name], *figures[name], **(resets if name == "fresh" else {}))
        assert both[name].request(0.01) is None
    both["fresh"].now_ms = both["full"].now_ms = NOON_MS + 1000
    assert [both["fresh"].request(0.01) for _ in range(2)] == [None, None]
    assert "in reserve" in both["full"].request(0.01)
    assert "95% of the 5-hour window is left" in both["fresh"].command("status")
    assert "\n5% of the 5-hour window is left" in both["full"].command("status")


@pytest.mark.parametrize("session", [OTHER, SESSION])
def test_with_no_login_on_file_the_first_response_says_whose_a_session_is(home, session):
    at_the_reserve(home)
    relay = Relay(home, session, NOON_MS + 1000, source="resume")
    assert "5h" not in relay.started["status"]
    assert relay.prompt()["context"] == []
    assert windows(relay, 96, 50).request(0.01) is None
    assert "in reserve" in relay.request(0.01)
    assert len(queries.accounts(home.db, "claude-code")) == 1


def test_the_same_login_is_held_at_once_and_another_is_not(home):
    sign_in(home, "first")
    stopped = at_the_reserve(home)
    assert "in reserve" in Relay(home, OTHER).prompt()["refuse"]
    sign_in(home, "second")
    for relay in (Relay(home, "new"), stopped):
        assert "refuse" not in relay.prompt()
        assert windows(relay, 5, 5, **ELSEWHERE).request(0.01) is None
    sign_in(home, "first")
    assert "in reserve" in Relay(home, "back").prompt()["refuse"]
    stored = b"".join(path.read_bytes() for path in home.state.rglob("*.*"))
    assert (b"uuid-of" in stored, b"example.com" in stored) == (False, False)


def test_one_accounts_use_moves_no_estimate_of_anothers(home):
    home.scan()
    own, other = windows(Relay(home), 10, 50), windows(Relay(home, OTHER), 5, 5, **ELSEWHERE)
    own.request(1)
    other.now_ms += MINUTE_MS
    other.request(0.9)
    assert remaining(pace_at(home, NOON_MS + HOUR_MS)) == {"short_window": 90, "weekly": 50}


def test_an_account_is_known_again_in_its_next_week(home):
    windows(Relay(home), 10, 50).request(0.01)
    windows(Relay(home, OTHER, NOON_MS + 1000), 5, 5, **ELSEWHERE).request(0.01)
    later = Relay(home, "later", NOON_MS + 8 * DAY_MS)
    windows(later, week=7, week_ms=NOON_MS + 10 * DAY_MS).request(0.01)
    assert [queries.readings(home.db, n)["weekly"].used for n in (0, 1)] == [7, 5]


def test_the_first_releases_readings_and_calibrations_come_through_and_stay_its_accounts(home):
    short = ("short_window", 58.0, NOON_MS + 2 * HOUR_MS, NOON_MS, "relay", "")
    model = ("model_weekly", 23.0, NOON_MS + 3 * DAY_MS, NOON_MS, "calibrate", "sonnet")
    sizes = (9_000_000, NOON_MS, 9_500_000, NOON_MS)
    home.state.mkdir()
    with contextlib.closing(sqlite3.connect(home.paths.ledger)) as db, db:
        db.executescript((DATA / "ledger-format-1.sql").read_text())
        db.execute("INSERT INTO readings VALUES (?, ?, ?, ?, ?, ?)", short)
        rows = [(*short, *sizes), (*model, *sizes)]
        db.executemany("INSERT INTO calibrations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
    found = pace_at(home)
    assert remaining(found) == {"short_window": 42, "model_weekly": 77}
    assert {w.get("budget_weighted_tokens") for w in found["windows"].values()} >= {9_000_000}
    sign_in(home, "first")
    same = windows(Relay(home), 59, 10)
    other = windows(Relay(home, OTHER), 59, 10, **ELSEWHERE)
    for relay in (same, other):
        relay.request(0.01)
    assert ["weekly sonnet" in relay.command("pace") for relay in (same, other)] == [True, False]


@pytest.mark.parametrize(
    ("reserve", "stopped_by"),
    [
        ({"weekly": 30}, "30% of your allowance in reserve: 25% of the weekly"),
        ({"seven_day": "30%", "weekly": 5}, "30% of your allowance in reserve: 25% of the weekly"),
        ({"short_window": 15, "weekly": 20}, "15% of your allowance in reserve: 12% of the 5-hour"),
        ({"five_hour": 10, "weekly": None}, None),
        (30, "25% of the weekly"),
    ],
)
def test_each_window_can_have_its_own_reserve(home, reserve, stopped_by):
    home.configure(pace={"reserve_percent": reserve})
    relay = windows(Relay(home), 88, 75)
    relay.request(0.01)
    refusal = relay.request(0.01)
    assert stopped_by in refusal if stopped_by else refusal is None


@pytest.mark.parametrize(
    ("reserve", "problem"),
    [({"week": 5}, "'week' is not one of"), ({"weekly": 100}, "range"), ({"weekly": {}}, "number")],
)
def test_a_wrong_reserve_is_named(reserve, problem):
    assert problem in document.validate("f", {"pace": {"reserve_percent": reserve}}, "")[1][0]


def test_a_project_can_raise_one_windows_reserve_but_lower_none(home):
    home.configure(pace={"reserve_percent": 10})
    path = Path(project_config(str(home.project)))
    path.parent.mkdir()
    path.write_text('{"pace": {"reserve_percent": {"weekly": 30, "short_window": 1}}}')
    reserve = layers.load(home.paths, {}, str(home.project))["pace.reserve_percent"]
    assert (reserve["weekly"], reserve["short_window"], reserve["model_weekly"]) == (30, 10, 10)


def test_one_apps_allowance_and_use_are_never_anothers(home):
    at_the_reserve(home)
    for minutes, used in ((300, 5), (10080, 20), (43200, 99)):
        reading = AllowanceReading(str(minutes), NOON_MS, used, minutes, NOON_MS + 2 * HOUR_MS)
        sessions.note_allowance(home.db, "codex", reading)
    sessions.note_guarded(home.db, "thread", "codex")
    place = ("thread", "", "", NOON_MS + HOUR_MS - 1, "gpt-6.3-astra")
    charges.add(home.db, [charges.Charge("r", 0, "request", *place, output=10**6, app="codex")])
    assert remaining(current_pace(home.view(NOON_MS + 1000, "thread"))) == {
        "short_window": 95,
        "weekly": 80,
        "context": 100,
    }
    later = pace_at(home, NOON_MS + HOUR_MS)
    assert (remaining(later), later["signal_quality"]) == (
        {"short_window": 5, "weekly": 50},
        "measured",
    )
