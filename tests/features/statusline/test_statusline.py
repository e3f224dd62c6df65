"""The two status lines, what the full one books, and installing it."""

import json
import random
import re
import subprocess

import pytest

from mcp_cost import clock
from mcp_cost.clock import DAY_MS, HOUR_MS, MINUTE_MS
from mcp_cost.features.statusline.draw import draw
from mcp_cost.ledger import sums
from mcp_cost.ledger.db import get_meta
from tests.support import lines
from tests.support.home import BARE_PYTHON, DATA, REPO
from tests.support.lines import NOON_MS
from tests.support.relay import Relay
from tests.support.subscription import OTHER, pace_at, remaining, report, windows

SAMPLE = json.loads((DATA / "claude-code/statusline.json").read_text())
RESETS_MS = NOON_MS + HOUR_MS + 10 * MINUTE_MS
THEIRS = b'\xef\xbb\xbf{\r\n\t"statusLine": {"type": "command", "padding": 1,\r\n'
THEIRS += b'"command": "grep -o \'Opus 5.6\'; exit 3 # mine"}, "model": "opus"}'


def payload(home, usd=0, used=None, session=lines.SESSION, **fields):
    given = {**SAMPLE, "session_id": session, "transcript_path": str(home.transcript(session))}
    given |= {"workspace": {"project_dir": str(home.project)}, "cost": {"total_cost_usd": usd}}
    if used is not None:
        given["rate_limits"] = {
            "five_hour": {"used_percentage": used, "resets_at": RESETS_MS // 1000}
        }
    return json.dumps({**given, **fields}).encode()


def drawn(home, *figures, now_ms=NOON_MS + 1000, env=None, **fields):
    env = {**home.env, "NO_COLOR": "1", **(env or {})}
    return draw(payload(home, *figures, **fields), env, now_ms)


def test_the_relay_shows_a_compact_line_with_no_set_up(home):
    relay = Relay(home)
    assert relay.started["status"] == "session $0.00 of $100"
    relay.reading["context"]["tokens"] = 120_000
    relay.request(1.25)
    assert relay.send("Stop")["status"] == "session $1.25 of $100 | context 12%"
    home.configure(status_line={"compact": False})
    assert relay.send("Stop")["status"] == ""


def test_the_full_line_shows_limits_context_pace_and_the_slot_in_dollars(home):
    opened_ms = RESETS_MS - 5 * HOUR_MS
    for usd, at_ms in ((9, opened_ms - 1), (4.25, opened_ms)):
        home.append(lines.response(usd, at_ms, session=OTHER), session=OTHER)
    home.scan()
    relay = Relay(home)
    relay.prompt()
    report(relay, 35, resets_ms=RESETS_MS)
    relay.request(1)
    assert drawn(home) == (
        "active | 5h $5.25 of about $15, 35% | session $1.00 of $100 | rate $0.20 of $3/min | "
        "step $1.00 of $25 | context 2% | pace healthy"
    )
    assert drawn(home, env={"COLUMNS": "60"}) == "active | 5h 35% | $1.00/$100 | ctx 2% | healthy"


@pytest.mark.parametrize(
    ("usd", "used", "calibrating"), [(1, 0.4, True), (0.04, 9, True), (0.05, 0.5, False)]
)
def test_the_slot_is_calibrating_below_half_a_percent_or_five_cents(home, usd, used, calibrating):
    home.append(lines.response(usd))
    assert ("5h calibrating" in drawn(home, usd, used)) == calibrating


def test_a_subscriber_sees_the_week_first_and_whether_it_will_last(home):
    relay = Relay(home)
    windows(relay, 10, 30).request(1.25)
    assert relay.send("Stop")["status"].startswith("week 30%, on track | 5h 10% | session $1.25")
    windows(relay, 10, 78).request(1)
    assert relay.send("Stop")["status"].startswith("week 78%, runs out Tue | 5h 10% | session")
    assert drawn(home).startswith("active | week 78%, runs out Tue | 5h ")
    assert drawn(home, env={"COLUMNS": "34"}) == "active | week 78% too fast"
    assert relay.command("status").split("\n\n")[1].splitlines() == [
        "22% of the weekly window is left; it resets at Thu 06 Aug 12:00 (in 3d).",
        "90% of the 5-hour window is left; it resets at 14:00 (in 2h).",
        "At this pace the week runs out tomorrow, two days early.",
    ]


def test_a_full_context_is_not_called_the_pace(home):
    relay = Relay(home)
    relay.reading["context"]["tokens"] = 950_000
    relay.request(1)
    full = {"context_window_size": 1_000_000, "used_percentage": 95}
    assert relay.send("Stop")["status"] == "session $1.00 of $100 | context 95%"
    assert drawn(home, context_window=full).endswith("context 95% | pace healthy")
    assert "Pace is healthy" in relay.command("status")
    assert "Pace is healthy" in relay.command("pace")


def test_the_context_is_a_share_of_where_it_will_be_compacted(home):
    relay = Relay(home)
    relay.send("Breakdown", breakdown={"rawMaxTokens": 400_000, "autoCompactThreshold": 367_000})
    used = {"context_window_size": 1_000_000, "current_usage": {"input_tokens": 300_000}}
    assert "context 75%" in drawn(home, context_window=used)


def test_a_gateways_limit_and_a_models_week_are_recorded_from_the_line(home):
    resets = {"resets_at": (NOON_MS + DAY_MS) // 1000}
    limits = {name: {"used_percentage": 40, **resets} for name in ("seven_day_opus", "spend_limit")}
    assert re.search(r"opus week 40%.*gateway 40%", drawn(home, rate_limits=limits))
    assert remaining(pace_at(home, NOON_MS + 2000)) == {"model_weekly": 60, "spend_limit": 60}


@pytest.mark.parametrize("columns", ["0", "00", "", "-1", "wide", "²"])
def test_a_width_that_says_nothing_prints_the_whole_line(home, columns):
    assert drawn(home, env={"COLUMNS": columns}) == drawn(home) != ""


def test_each_state_is_named(home):
    home.limit(session_usd=1)
    relay = Relay(home)
    relay.spend_until_stopped(0.4)
    assert drawn(home).startswith("halted: session limit | session $0.80 of $1 |")
    relay.command("pause 30m")
    assert drawn(home).startswith("limits off for 30m |")
    for mode, word in (("observe", "observing"), ("off", "off")):
        home.configure(mode=mode)
        assert drawn(home, session=OTHER).startswith(f"{word} |")


@pytest.mark.parametrize(("usd", "code"), [(5.99, 32), (6, 33), (9, 31)])
def test_a_figure_turns_amber_at_60_percent_and_red_at_90(home, usd, code):
    home.limit(session_usd=10)
    assert f"\033[{code}msession ${usd:.2f} of $10\033[0m" in drawn(home, usd, env={"NO_COLOR": ""})


def test_the_line_fits_every_width(home):
    home.limit(session_usd=10, week_usd=10)
    home.append(lines.response(9.5))
    for columns in range(1, 200, 3):
        text = drawn(home, 9.5, 82, env={"COLUMNS": str(columns), "NO_COLOR": ""})
        assert 0 < len(re.sub(r"\033\[\d+m", "", text)) <= max(1, columns - 4)


def test_any_input_draws_one_line(home):
    chance = random.Random(2)
    odd = [
        None,
        True,
        -1,
        1e400,
        10**30,
        "x\n\ud800",
        [],
        {},
        {"five_hour": {"used_percentage": []}},
    ]
    for _ in range(150):
        given = json.loads(payload(home, 1, 50))
        holder = chance.choice(
            [
                given,
                given["cost"],
                given["context_window"],
                given["model"],
                given["rate_limits"]["five_hour"],
            ]
        )
        holder[chance.choice(list(holder))] = chance.choice(odd)
        assert re.fullmatch(
            r"active.*pace.*",
            draw(json.dumps(given).encode(), {**home.env, "NO_COLOR": "1"}, NOON_MS),
        )
    assert "not Claude Code's status-line JSON" in draw(b"\xff{", home.env, NOON_MS)
    assert "over the limit" in draw(b" " * 1_000_001, home.env, NOON_MS)


def test_it_runs_on_bare_python_and_reads_no_other_sessions_transcript(home):
    home.append(lines.response(2))
    home.append(lines.response(5, session=OTHER), session=OTHER)
    env = {**home.env, "MCP_COST_PYTHON": str(BARE_PYTHON)}
    command = ["sh", REPO / "hooks/run.sh", "statusline"]
    done = subprocess.run(command, input=payload(home, 2), env=env, capture_output=True)
    assert b"session $2.00 of $100" in done.stdout
    assert home.ledger_usd() == 2


def test_the_total_beyond_the_lines_is_booked_and_gives_way_to_a_late_line(home):
    home.append(lines.response(1))
    drawn(home, 1.5)
    drawn(home, 2.5)
    assert home.ledger_usd() == 2.5
    home.append(lines.response(1, NOON_MS + 500))
    drawn(home, 2.5)
    assert home.ledger_usd() == 2.5


def test_nothing_is_booked_for_a_session_that_the_relay_guards(home):
    Relay(home).request(1)
    drawn(home, 3)
    assert home.ledger_usd() == 1


@pytest.mark.parametrize("kind", ["resumed", "fork", "fork of an unread session"])
def test_an_old_total_is_not_spend_of_today(home, kind):
    old = lines.response(1, NOON_MS - 2 * DAY_MS)
    home.append(old)
    if kind == "fork":
        home.append(lines.cost_state(4))
        home.scan()
    session = lines.SESSION if kind == "resumed" else OTHER
    if session == OTHER:
        home.append({**old, "sessionId": OTHER}, session=OTHER)
    drawn(home, 4, session=session, prompt_cache=None)
    assert sums.period(home.db, NOON_MS - HOUR_MS, NOON_MS + HOUR_MS) == 0
    work = (lines.prompt(session=session), lines.response(0.5, session=session))
    home.append(*work, session=session)
    drawn(home, 4.5, session=session)
    assert sums.period(home.db, NOON_MS - HOUR_MS, NOON_MS + HOUR_MS) == 50_000_000
    assert home.ledger_usd() == 4.5


def test_limits_mark_a_subscriber_and_their_absence_after_a_response_an_api_key(home):
    drawn(home, 0, 10)
    drawn(home, prompt_cache=None)
    assert get_meta(home.db, "subscriber") is True
    drawn(home)
    assert get_meta(home.db, "subscriber") is False


@pytest.mark.parametrize(
    ("old", "new", "transcripts"), [(30, 80, True), (80, 30, True), (30, 80, False)]
)
def test_an_idle_sessions_line_does_not_overwrite_a_newer_reading(home, old, new, transcripts):
    if transcripts:
        home.append(lines.response(0.1, NOON_MS - HOUR_MS))
        home.append(lines.response(0.1, session=OTHER), session=OTHER)
    drawn(home, 0.1, old)
    drawn(home, 0.1, new, session=OTHER)
    assert f", {new}% |" in drawn(home, 0.1, old, now_ms=NOON_MS + MINUTE_MS)
    found = pace_at(home, NOON_MS + MINUTE_MS)
    assert (remaining(found)["short_window"], found["signal_quality"]) == (100 - new, "measured")


def run_installed(home):
    command = json.loads((home.claude_dir / "settings.json").read_text())["statusLine"]["command"]
    env = {**home.env, "NO_COLOR": "1"}
    done = subprocess.run(command, shell=True, input=payload(home), env=env, capture_output=True)
    return [line.split(" |")[0] for line in done.stdout.decode().splitlines()]


@pytest.mark.parametrize(
    ("how", "shown"), [("--compose", ["Opus 5.6", "active"]), ("--replace", ["active"])]
)
@pytest.mark.thorough(first=1)
def test_install_keeps_mode_and_symlink_and_uninstall_restores_every_byte(home, how, shown):
    real, link = home.root / "dotfiles.json", home.claude_dir / "settings.json"
    real.write_bytes(THEIRS)
    real.chmod(0o640)
    link.symlink_to(real)
    assert [home.cli("statusline", "install", *flag).returncode for flag in ([how], [])] == [0, 0]
    assert run_installed(home) == shown
    assert (home.claude_dir / "settings.json.before-mcp-cost").read_bytes() == THEIRS
    assert home.cli("statusline", "uninstall").stdout == "Your own status line is back.\n"
    assert (real.read_bytes(), real.stat().st_mode & 0o777, link.is_symlink()) == (
        THEIRS,
        0o640,
        True,
    )
    assert [path.name for path in home.claude_dir.glob("settings*")] == ["settings.json"]


def test_install_asks_before_displacing_a_line_and_leaves_a_broken_file_alone(home):
    path = home.claude_dir / "settings.json"
    for content, why in ((b'{"model": "opus",}', "trailing comma"), (THEIRS, "--compose")):
        path.write_bytes(content)
        assert why in home.cli("statusline", "install").stderr
        assert path.read_bytes() == content
    home.cli("statusline", "install", input="compose\n")
    assert run_installed(home) == ["Opus 5.6", "active"]


def test_uninstall_keeps_later_changes_and_removes_a_file_that_was_not_there(home):
    path = home.claude_dir / "settings.json"
    home.cli("statusline", "install")
    installed = json.loads(path.read_text())
    home.cli("statusline", "uninstall")
    assert not path.exists()
    path.write_text(json.dumps({**installed, "theme": "dünn"}))
    home.cli("statusline", "uninstall")
    assert json.loads(path.read_text()) == {"theme": "dünn"}


@pytest.mark.parametrize("own", [r"cat | wc -c; printf '\033[1mit'\''s\n\n'; exit 3 # mine", None])
def test_record_only_records_the_windows_and_leaves_the_users_line_as_it_was(home, command, own):
    path, theirs = home.claude_dir / "settings.json", {"type": "command", "padding": 1}
    path.write_text(before := json.dumps({"statusLine": {**theirs, "command": own}} if own else {}))
    command("statusline", "install", "--record-only")
    command("statusline", "install")
    line = json.loads(path.read_text())["statusLine"]
    week = {"used_percentage": 38, "resets_at": (clock.now_ms() + DAY_MS) // 1000}
    given = payload(home, rate_limits={"seven_day": week}) + b"\n"
    ours, alone = (
        subprocess.run(text, shell=True, input=given, env=home.env, capture_output=True)
        for text in (line.pop("command"), own or "true")
    )
    assert (ours.stdout, ours.stderr, ours.returncode) == (alone.stdout, b"", alone.returncode)
    assert line == (theirs if own else {"type": "command"})
    assert remaining(command("pace", "--json")) == {"weekly": 62}
    assert Relay(home, OTHER).started["status"]
    command("statusline", "uninstall")
    assert path.read_text() == before
