"""Named budgets, from the command to the guard's verdict."""

import json

import pytest

from mcp_cost import clock
from mcp_cost.errors import UserError
from tests.features.reports.charged import charge
from tests.support.lines import NOON_MS
from tests.support.relay import Relay


@pytest.fixture
def clients(home, command, monkeypatch):
    monkeypatch.setattr(clock, "now_ms", lambda: NOON_MS)
    top = home.root / "clients"
    for name in ("acme/api", "acme/web", "acme2/api"):
        (top / name / ".git/worktrees/fix").mkdir(parents=True)
    (top / "fix").mkdir()
    (top / "fix/.git").write_text(f"gitdir: {top}/acme/api/.git/worktrees/fix\n")
    command("budget", "set", "acme", "--folder", top / "acme", "--month-usd", "$2")
    return top


def session_in(home, folder, name=None):
    home.project = folder
    return Relay(home, name or folder.name)


def saved(home):
    return json.loads((home.state / "config.json").read_text()).get("budgets")


def test_it_holds_across_repositories_worktrees_and_apps_and_spares_other_clients(
    home, command, clients
):
    charge(home, 0.5, "codex", "gpt-5.4", "api", folder=str(clients / "acme/web"))
    assert session_in(home, clients / "acme/api").spend_until_stopped(0.4, most=2) == 2
    worktree = session_in(home, clients / "fix")
    assert worktree.request(0.4) is None
    last = worktree.ask()
    assert 0 < last.reply["cap"] <= 30_000  # What $0.30 buys.
    last.launch().end(0.3)
    stop = worktree.request(0.4)
    assert "acme budget's monthly limit: $2.00 of $2.00" in stop
    assert "budget set acme --month-usd" in stop
    assert session_in(home, clients / "acme2/api", "other").spend_until_stopped(0.4, most=8) == 8

    rows = command("report", "--by", "budget", "--json")["rows"]
    assert {row["key"]: row["usd"] for row in rows} == {"": 3.2, "acme": 2}
    assert "$2.00 of $2.00 this month" in command("budget", "list")
    inside, outside = (command("status", "--json", cwd=clients / f) for f in ("fix", "acme2/api"))
    assert inside["tightest"] == {"limit": "budgets.acme.month_usd", "remaining_usd": 0}
    assert "budgets.acme.month_usd" not in outside["limits"]


def test_another_sessions_request_in_flight_is_held_against_its_own_budget_only(
    home, command, clients
):
    def held():
        found = command("status", "--json", "--session", "api")
        return found["limits"]["budgets.acme.month_usd"]["held"]

    session_in(home, clients / "acme/api")
    session_in(home, clients / "acme2/api", "other").begin()
    assert held() == 0
    session_in(home, clients / "acme/web").begin()
    assert held() > 0


def test_a_session_keeps_its_budget_until_the_user_lifts_it(home, command, clients):
    relay = session_in(home, clients / "acme/api")
    assert relay.spend_until_stopped(0.4) == 5
    (home.state / "config.json").write_text("{}")
    relay.prompt()
    assert relay.request(0.4)
    assert "budgets.acme.month_usd is $3.00" in relay.command("extend 1")
    assert relay.spend_until_stopped(0.4) == 2
    relay.command("reload")
    assert relay.spend_until_stopped(0.4, most=4) == 4


def test_a_budget_made_or_lowered_binds_a_running_session_at_once(home, command, clients):
    relay = session_in(home, clients / "acme2/api")
    relay.request(0.4)
    command("budget", "set", "second", "--folder", clients / "acme2", "--day-usd", "1")
    relay.prompt()
    assert relay.spend_until_stopped(0.4) == 1


def test_a_model_can_tighten_one_but_not_loosen_it(home, command, clients):
    for loosening in (
        ("remove", "acme"),
        ("set", "acme", "--month-usd", "3"),
        ("set", "ACME", "--month-usd", "off", "--day-usd", "1"),
        ("set", "acme", "--folder", clients / "acme/api"),
    ):
        with pytest.raises(UserError, match="Only the user"):
            command("budget", *loosening, CLAUDECODE=1)
    both = [str(clients / name) for name in ("acme", "acme2")]
    command("budget", "set", "acme", "--folder", *both, "--day-usd", "1", CLAUDECODE=1)
    assert saved(home) == {"acme": {"folders": both, "month_usd": 2, "day_usd": 1}}
    command("budget", "remove", "acme", CLAUDECODE="")
    assert saved(home) is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("set", "new", "--month-usd", "5"), "needs --folder"),
        (("set", "new", "--folder", "nowhere"), "is not a folder"),
        (("set", "a.b", "--folder", "."), "is no name"),
        (("set", "acme", "300"), "Put --folder before"),
        (("set", "acme", "--month-usd", "1,5"), "decimal comma"),
        (("remove", "acne"), "You have acme"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(home, command, clients, arguments, message):
    before = saved(home)
    with pytest.raises(UserError, match=message):
        command("budget", *arguments)
    assert saved(home) == before


def test_budgets_that_cannot_be_read_are_not_written_over(home, command, clients):
    home.configure(budgets={"acme": {"folders": ["clients/acme"], "month_usd": 2}})
    with pytest.raises(UserError, match="in full, from / or ~"):
        command("budget", "set", "new", "--folder", ".")
    assert list(saved(home)) == ["acme"]


def test_settings_that_look_like_one_projects_say_that_they_are_not(home, command, clients):
    assert "for every project" in command("limit", "project_month_usd", "50")
    (clients / "acme/.claude").mkdir()
    (clients / "acme/.claude/mcp-cost.json").write_text('{"limits": {"month_usd": 1}}')
    relay = session_in(home, clients / "acme/api")
    assert "acme/.claude/mcp-cost.json is ignored here" in " ".join(relay.for_user)
    assert not session_in(home, clients / "acme").for_user


def test_limit_alone_lists_them_and_a_wrong_key_gets_the_nearest(command, clients):
    listed = " ".join(command("limit").split())
    assert "session_usd $100.00" in listed
    assert "budgets.acme.month_usd $2.00" in listed
    for typed, meant in (
        *(("daily", "day_usd"), ("per-day", "day_usd"), ("rate", "rate_usd_per_min")),
        *(("sesion_usd", "session_usd"), ("monthly", "month_usd"), ("on_eror", "on_error")),
    ):
        with pytest.raises(UserError, match=f'Did you mean "{meant}"'):
            command("limit", typed, "5")
