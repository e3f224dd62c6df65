import csv
import io
import json
import random
import re
import shutil
from collections import Counter
from datetime import date

import pytest
from rich.cells import cell_len

from mcp_cost import clock
from mcp_cost.clock import DAY_MS, HOUR_MS, MINUTE_MS
from mcp_cost.core.dates import parse_days
from mcp_cost.errors import UserError
from mcp_cost.ledger import sessions
from mcp_cost.spend.summary import GROUPINGS
from tests.support.conversation import Conversation
from tests.support.home import DATA
from tests.support.lines import NOON_MS, SESSION, cost_state, prompt, response
from tests.support.relay import Relay
from tests.support.subscription import measure_week

TOKENS = ("input", "output", "cache_read", "cache_write_5m", "cache_write_1h")
OTHER = "bbbbbbbb-0000-4000-8000-000000000002"


def usd_by_key(report):
    return {row["key"]: row["usd"] for row in report["rows"]}


def cached(at_ms, read, write, **fields):
    usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": write}
    return response(0, at_ms, usage=usage, **fields)


def test_every_grouping_equals_the_generators_truth_and_outlives_the_transcripts(
    home, command, generated
):
    folder, truth = generated
    assert any(session["resumed_from"] for session in truth["sessions"].values())
    shutil.copytree(folder / "projects", home.claude_dir / "projects")
    reports = {by: command("report", "--by", by, "--json") for by in GROUPINGS}

    by_session = {name: session["total"] for name, session in truth["sessions"].items()}
    for by, true_rows in (
        ("day", truth["days"]),
        ("model", {m.removesuffix("-20251001"): row for m, row in truth["models"].items()}),
        ("session", by_session),
    ):
        assert {
            r["key"]: [r["requests"], *(r[n] for n in TOKENS)] for r in reports[by]["rows"]
        } == {key: [row["responses"], *(row[n] for n in TOKENS)] for key, row in true_rows.items()}
        true_usd = {key: row["usd"] for key, row in true_rows.items()}
        assert usd_by_key(reports[by]) == pytest.approx(true_usd, abs=1e-6)
    main = sum(session["main"]["usd"] for session in truth["sessions"].values())
    assert usd_by_key(reports["agent"])["main"] == pytest.approx(main)
    for report in reports.values():
        assert report["totals"] == reports["day"]["totals"]
        for field in ("usd", "requests", "cache_rewrite_usd", *TOKENS):
            assert sum(row[field] for row in report["rows"]) == pytest.approx(
                report["totals"][field]
            )

    shutil.rmtree(home.claude_dir / "projects")
    assert {by: command("report", "--by", by, "--json") for by in GROUPINGS} == reports


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Kathmandu", "Australia/Lord_Howe"])
@pytest.mark.thorough(first=1)
def test_days_weeks_and_months_are_cut_in_the_zone_across_its_clock_changes(home, command, zone):
    dice, tz = random.Random(zone), clock.zone(zone)
    start_ms = clock.parse_iso("2026-09-28T00:00:00Z")
    moments = sorted(start_ms + dice.randrange(40 * DAY_MS) for _ in range(1500))
    home.append(*(response(0.01, at_ms) for at_ms in moments))
    days = [clock.local(at_ms, tz).date() for at_ms in moments]
    expected = {
        "day": Counter(map(str, days)),
        "week": Counter(str(date.fromisocalendar(*day.isocalendar()[:2], 1)) for day in days),
        "month": Counter(str(day)[:7] for day in days),
    }
    for by, counts in expected.items():
        report = command("report", "--by", by, "--timezone", zone, "--json")
        assert [(row["key"], row["requests"]) for row in report["rows"]] == list(counts.items())
    one_day = ("report", "--since", "2026-11-01", "--until", "2026-11-01", "--json")
    assert command(*one_day, TZ=zone)["totals"]["requests"] == expected["day"]["2026-11-01"]
    home.configure(timezone=zone)
    assert command(*one_day)["totals"]["requests"] == expected["day"]["2026-11-01"]


def test_a_block_opens_on_the_hour_and_lasts_five_whatever_the_filter(home, command):
    late_ms = NOON_MS + 9 * HOUR_MS + 40 * MINUTE_MS
    home.append(response(1, late_ms), response(4, late_ms + 4 * HOUR_MS + 20 * MINUTE_MS))
    home.append(response(2, late_ms + 4 * HOUR_MS, session=OTHER, cwd="/other"), session=OTHER)
    first, second = "2026-08-03T21:00+00:00", "2026-08-04T02:00+00:00"
    assert usd_by_key(command("report", "--by", "block", "--json")) == {first: 3, second: 4}
    other = command("report", "--by", "block", "--project", "other", "--json")
    assert [(r["key"], r["ends_at"]) for r in other["rows"]] == [(first, "2026-08-04T02:00:00Z")]


def test_a_project_is_chosen_by_path_or_by_name_and_not_by_a_part_of_its_name(home, command):
    folders = [str(home.project), f"{home.project}/sub", "/work/shop", "/old/Shop", "/work/shop2"]
    for n, cwd in enumerate(folders):
        home.append(response(2**n, session=f"s{n}", cwd=cwd), session=f"s{n}")
    for given, usd in ((".", 3), ("sub", 2), ("OLD/shop", 8), ("/work/shop/", 4), ("hop", 0)):
        assert command("report", "--project", given, "--json")["totals"]["usd"] == usd, given
    with pytest.raises(UserError, match=r"(?s)More than one project.*/old/Shop.*/work/shop"):
        command("report", "--project", "shop")


def test_only_writing_again_what_the_same_loop_had_cached_is_a_rewrite(home, command):
    home.append(
        cached(NOON_MS, 0, 100_000),
        cached(NOON_MS + 1000, 100_000, 50_000),  # A large file was read.
        cached(NOON_MS + HOUR_MS, 20_000, 131_000),  # Cold: 130,000 are written again.
        cached(NOON_MS + 2 * HOUR_MS, 0, 30_000),  # Compacted.
    )
    home.append(cached(NOON_MS + 2000, 0, 160_000, agent="a1"), agent="a1")
    totals = command("report", "--json")["totals"]
    assert totals["cache_rewrite_usd"] == pytest.approx(130_000 * (2.5 - 0.2) / 1e6)
    assert totals["cache_hit_rate"] == round(120_000 / 591_000, 4)
    assert "20% of prompt tokens. Cache misses cost $0.30." in command("report")


def test_unitemised_spend_is_in_the_total_and_is_no_request(home, command):
    home.append(prompt(), response(1), cost_state(1.25))
    report = command("report", "--by", "model", "--json")
    assert usd_by_key(report) == {"claude-sonnet-5": 1, "(unitemised)": 0.25}
    assert [report["totals"][name] for name in ("usd", "unitemised_usd", "requests")] == [
        1.25,
        0.25,
        1,
    ]
    assert "$0.25 is unitemised" in command("report")


def test_an_unpriced_model_is_flagged_only_in_reports_that_hold_it(home, command):
    home.append(response(1, model="claude-novel-9"), response(1, NOON_MS + DAY_MS))
    assert command("report", "--json")["unpriced_models"] == ["claude-novel-9"]
    assert "No price is known for claude-novel-9" in command("report")
    assert command("report", "--since", "2026-08-04", "--json")["unpriced_models"] == []


def test_a_sessions_tree_keeps_each_subagent_under_the_step_that_started_it(home, command):
    home.append(prompt(), response(1, NOON_MS + 1), prompt(NOON_MS + 50), response(4, NOON_MS + 51))
    for agent, usd, times in (("a1", 1, (2, 60)), ("a2", 0.5, (3,)), ("a3", 0.25, (70,))):
        work = [response(usd, NOON_MS + n, agent=agent, attributionAgent="Explore") for n in times]
        home.append(*work, agent=agent)
    home.append(response(9, session=OTHER), session=OTHER)
    sessions.note_root(home.db, OTHER, SESSION)

    tree = command("report", "--session", SESSION[:4], "--json")
    assert [(r["usd"], [(a["id"], a["usd"]) for a in r["subagents"]]) for r in tree["rows"]] == [
        (3.5, [("a1", 2), ("a2", 0.5)]),
        (4.25, [("a3", 0.25)]),
    ]
    assert (tree["dearest_step"], tree["dearest_subagent"]) == ("2", "a1")
    assert (tree["totals"]["usd"], tree["nested_runs"]) == (7.75, [{"session": OTHER, "usd": 9}])
    text = command("report", "--session", SESSION)
    assert "── Explore a1  $2.00  2 requests  ← costliest subagent" in text
    assert "── Step 2, 2026-08-03 12:00  $4.25  2 requests  ← costliest step" in text
    by_agent = command("report", "--session", SESSION, "--by", "agent", "--json")
    assert usd_by_key(by_agent) == {"main": 5, "Explore": 2.75}


def test_claude_codes_own_transcripts_give_a_tree_that_adds_up_to_its_total(home, command):
    shutil.copytree(DATA / "claude-code/transcripts/subagents", home.claude_dir / "projects")
    (transcript,) = home.claude_dir.glob("projects/*/*.jsonl")
    records = [json.loads(line) for line in transcript.read_text().splitlines()]
    total = [r["totalCostUSD"] for r in records if r["type"] == "cost-state"][-1]
    tree = command("report", "--session", transcript.stem, "--json")
    assert sum(step["usd"] for step in tree["rows"]) == pytest.approx(total)
    assert len([agent for step in tree["rows"] for agent in step["subagents"]]) == 2


@pytest.mark.parametrize("width", [30, 40, 60, 80, 120])
@pytest.mark.thorough(first=2)
def test_a_table_fits_the_terminal_and_never_cuts_the_cost(home, command, width):
    cwd = "/home/someone/" + "日本語の長い名前/" * 8 + "shop"
    home.append(prompt(cwd=cwd), response(1234.5, cwd=cwd), cost_state(1300))
    for by in GROUPINGS:
        text = command("report", "--by", by, COLUMNS=width)
        assert max(map(cell_len, text.splitlines())) <= width
        assert next(line for line in text.splitlines() if "Total" in line).endswith("$1,300.00")
    assert "shop " in command("report", "--by", "project", COLUMNS=width)


def test_names_reach_the_terminal_as_text(home, command):
    name = "[red]x:smile:\x1b]0;title\x07\u202e"
    home.append(
        response(1, cwd=f"/{name}", model=name, agent="a", attributionAgent=name), agent="a"
    )
    views = [("--by", by) for by in ("project", "session", "model", "agent")]
    for view in (*views, ("--session", SESSION)):
        text = command("report", *view)
        assert "[red]x:smile:]0;title" in text
        assert not {"\x1b", "\x07", "\u202e"} & set(text)


@pytest.mark.parametrize(
    "name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "＝1", '/a;"=1', '/a",=1\n=2']
)
def test_no_name_can_become_a_formula_in_csv(home, command, name):
    home.append(response(0.00001, cwd=name, model=name, session=name))
    for by in ("project", "session", "model"):
        text = command("report", "--by", by, "--csv")
        (row,) = csv.DictReader(io.StringIO(text))
        assert (row["requests"], row["output"], "e" in row["usd"]) == ("1", "1", False)
        for delimiter in ",;":
            cells = [
                cell for line in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in line
            ]
            assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@＝"))]


def test_with_no_history_the_report_says_where_it_looked(home, command):
    assert f"Claude Code: {home.claude_dir}/projects" in command("report")
    assert command("report", "--json")["rows"] == []
    assert command("report", "--csv").count("\n") == 1
    home.append(response(1))
    assert "Nothing was spent in that time" in command("report", "--since", "2026-08-04")
    assert "No such project" in command("report", "--project", "shop")


@pytest.mark.parametrize(
    ("typed", "first", "after"),
    [
        *((t, "2026-09-03", "2026-09-04") for t in ("2026-09-03", "20260903", " 2026/9/3\xa0")),
        ("2026-12", "2026-12-01", "2027-01-01"),
        ("Yesterday", "2026-02-28", "2026-03-01"),
        ("7d", "2026-02-23", "2026-02-24"),
    ],
)
def test_dates_are_read_as_people_type_them(typed, first, after):
    assert tuple(map(str, parse_days(typed, date(2026, 3, 1)))) == (first, after)


def test_any_typed_date_is_read_or_refused_with_a_message():
    dice, outcomes = random.Random(1), Counter()
    pieces = ["2026", "9999", "0000", "12", "31", "0", "2", "-", "-", "/", ".", "d", "٣", "\0"]
    for _ in range(5000):
        try:
            first, after = parse_days(
                "".join(dice.choices(pieces, k=dice.randint(1, 5))), date.today()
            )
        except UserError:
            outcomes["refused"] += 1
        else:
            outcomes[first < after] += 1
    assert set(outcomes) == {True, "refused"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--since", "01/02/2026"), "is ambiguous. Put the year first"),
        (("--until", "2026-02-30"), "not a date: day"),
        (("--since", "2026-09-02", "--until", "2026-09-01"), "is after the end"),
        (("--timezone", "Mars/Olympus"), "not a time zone"),
        (("--session", "nope"), "There is no session"),
        (("--csv", "--json"), "Choose one"),
        (("--html", "."), "not a file"),
    ],
)
def test_bad_options_are_refused_with_the_cause(command, arguments, message):
    with pytest.raises(UserError, match=message):
        command("report", *arguments)


def test_a_json_report_imports_nothing_that_draws(home):
    home.append(response(1))
    done = home.cli("report", "--json", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"rich", "pygal", "pydantic", "genai_prices", "multiprocessing"}


def test_the_report_tool_gives_the_same_figures_within_a_bound(home, command):
    for n in range(60):
        at_ms, session = NOON_MS + n * DAY_MS, f"s{n:02}"
        home.append(response(n + 1, at_ms, session=session, cwd="/x" * 400), session=session)
        home.append(prompt(at_ms), response(0.01, at_ms + 1))
    for n in range(40):
        home.append(response(0.1 * n + 0.1, NOON_MS + 2, agent=f"a{n}"), agent=f"a{n}")
    chat = Conversation(home, session="tools")
    for n in range(20):
        chat.answer((f"mcp__server{n}__get", "", 500))

    async def talk(client):
        asked = [
            {},
            {"by": "session", "rows": 31},
            {"session": SESSION},
            {"since": "soon"},
            {"rows": 500},
        ]
        return [await client.call_tool("report", arguments) for arguments in asked]

    *answers, bad_date, too_many = home.mcp(talk)
    days, dearest, tree = (answer.structured_content for answer in answers)
    whole = command("report", "--json")
    assert (days["totals"], days["omitted_rows"]) == (whole["totals"], 50)
    assert usd_by_key(days) == dict(list(usd_by_key(whole).items())[-10:])
    assert list(usd_by_key(dearest))[:3] == [SESSION, "s59", "s58"]
    assert [agent["id"] for agent in tree["rows"][0]["subagents"]] == ["a39", "a38", "a37"]
    assert (tree["rows"][0]["omitted_subagents"], tree["omitted_rows"]) == (37, 50)
    assert len(days["causes"]) == 7
    assert sum(cause["usd"] for cause in days["causes"]) == pytest.approx(days["totals"]["usd"])
    assert all(len(answer.content[0].text) < 20_000 for answer in answers)
    assert bad_date.is_error
    assert "not a date" in bad_date.content[0].text
    assert too_many.is_error


def test_a_repository_is_one_project_and_its_folders_stay_apart_by_folder(home, command):
    shop, elsewhere = home.root / "shop", home.root / "elsewhere"
    (shop / ".git/worktrees/hotfix").mkdir(parents=True)
    elsewhere.mkdir()
    (elsewhere / ".git").write_text(f"gitdir: {shop}/.git/worktrees/hotfix\n")
    folders = [shop, shop / "backend", shop / ".claude/worktrees/gone", elsewhere]
    folders = [*map(str, folders), "c:\\code\\app", "C:\\code\\app"]
    for n, cwd in enumerate(folders):
        home.append(response(2**n, session=f"s{n}", cwd=cwd), session=f"s{n}")

    def spent(*arguments):
        return usd_by_key(command("report", *arguments, "--json"))

    assert spent("--by", "project") == {str(shop): 15, "C:\\code\\app": 48}
    assert spent("--by", "folder") == {**dict(zip(folders, (1, 2, 4, 8))), "C:\\code\\app": 48}
    for given, usd in (
        *((shop, 15), ("shop", 15), (shop / "backend", 2), ("backend", 2), (elsewhere, 8)),
        *(("c:\\code\\app", 48), ("app", 48)),
    ):
        assert spent("--project", given) == {"2026-08-03": usd}, given
    assert command("report", "--session", "s1", "--json")["project"] == str(shop)


def test_each_request_counts_toward_the_branch_it_was_made_on(home, command):
    for n, branch in enumerate(["main", "fix/a", "fix/a", "main", "HEAD"]):
        home.append(response(2**n, NOON_MS + n * 1000, gitBranch=branch))
    home.append(response(32, NOON_MS + 1500, agent="a1", gitBranch="agents-own"), agent="a1")
    home.append(response(64, session=OTHER, cwd="/other", gitBranch="main"), session=OTHER)
    rows = command("report", "--by", "branch", "--json")["rows"]
    assert [(row["key"], row["project"], row["usd"]) for row in rows] == [
        *(("main", "/other", 64), ("agents-own", "/demo", 32), ("", "/demo", 16)),
        *(("main", "/demo", 9), ("fix/a", "/demo", 6)),
    ]
    assert "(no branch)  demo" in command("report", "--by", "branch")
    assert command("report", "--by", "branch", "--csv").splitlines()[1].endswith(",/other")


@pytest.mark.parametrize(
    ("starts_on", "days"),
    [
        (15, {"2026-01": 14, "2026-02": 28, "2026-03": 17}),
        (31, {"2026-01": 27, "2026-02": 31, "2026-03": 1}),
    ],
)
def test_a_month_turns_over_on_the_chosen_day(home, command, starts_on, days):
    home.configure(month_starts_on=starts_on)
    first_ms = clock.parse_iso("2026-02-01T12:00:00Z")
    home.append(*(response(1, first_ms + n * DAY_MS) for n in range(59)))
    assert usd_by_key(command("report", "--by", "month", "--json")) == days
    for month, usd in days.items():
        assert usd_by_key(command("report", month, "--by", "month", "--json")) == {month: usd}


def test_a_terminal_gets_the_rows_that_matter_and_a_pipe_gets_all(home, command):
    for n in range(40):
        home.append(response(n + 1, NOON_MS + n * DAY_MS, session=f"s{n:02}"), session=f"s{n:02}")
    by_session, by_day = (command("report", "--by", by, COLUMNS=60) for by in ("session", "day"))
    assert re.findall(r"(?m)^s\d\d", by_session) == [f"s{n:02}" for n in range(39, 8, -1)]
    assert re.search(r"\(9 more\) .* \$45.00\n", by_session)
    assert re.search(r"\(9 earlier\) .* \$45.00\n2026-08-12", by_day)
    assert "Add --all for every row." in by_day
    assert "2026-08-03" in command("report", "--all", COLUMNS=60)
    assert "2026-08-03" in home.cli("report").stdout


def test_a_subscribers_share_of_the_week_is_in_every_form_and_called_an_estimate(home, command):
    now_ms, page = clock.now_ms(), home.root / "report.html"
    home.append(prompt(), response(15))
    assert "week" not in command("report") + command("report", "--csv") + command("why", "2026-08")
    measure_week(home, 30, 20, now_ms)  # So a week is worth $150.
    day = "2026-08-03"
    rows = command("report", "--json")["rows"]
    assert [row["estimated_week_percent"] for row in rows] == [10, 20]
    assert (
        next(csv.DictReader(io.StringIO(command("report", "--csv"))))["estimated_week_percent"]
        == "10"
    )
    assert re.search(
        rf"(?s)Of week \(est\.\).*{day}[^\n]* 10%  \$15.00", command("report", COLUMNS=50)
    )
    assert "$15.00  10% of week (est.)" in command("report", "--session", SESSION)
    assert "an estimated 10% of a week's allowance" in " ".join(command("why", day).split())
    assert "10% of week (est.)" in Relay(home, now_ms=now_ms).command(f"report {day}")
    command("report", day, "--html", page)
    assert re.search(r"(?s)Of week \(est\.\).*>10%<", page.read_text())
