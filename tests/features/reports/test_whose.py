"""Whose spend it is: which app, which payer, which project and which pull request."""

import csv
import io
import re

import pytest

from mcp_cost.clock import DAY_MS
from mcp_cost.errors import UserError
from mcp_cost.spend.words import short_id, short_names
from tests.features.reports.charged import charge
from tests.support.lines import NOON_MS, SESSION, response


@pytest.fixture
def mixed(home):
    home.append(response(1))
    charge(home, 2, "codex", "gpt-5.4", "plan", folder="/acme/api")
    charge(home, 4, "codex", "gpt-5.4", "credits", folder="/globex/api")
    charge(home, 8, "opencode", "anthropic/claude-sonnet-5", "api", NOON_MS + DAY_MS, "/acme/api")


def spent(command, *arguments):
    return {row["key"]: row["usd"] for row in command("report", *arguments, "--json")["rows"]}


def test_spend_is_told_by_app_and_by_payer_and_a_model_has_one_row(mixed, command):
    assert spent(command, "--by", "app") == {"opencode": 8, "codex": 6, "claude-code": 1}
    assert spent(command, "--by", "payer") == {"api": 8, "credits": 4, "plan": 2, "unknown": 1}
    assert spent(command, "--by", "model") == {"claude-sonnet-5": 9, "gpt-5.4": 6}
    assert spent(command, "--app", "Claude", "--app", "codex") == {"2026-08-03": 7}
    assert "No history of Gemini CLI" in command("report", "--app", "gemini")
    with pytest.raises(UserError, match="--app takes claude-code, codex"):
        command("report", "--app", "cursor")


def test_billed_money_stands_apart_from_the_use_of_a_plan(mixed, home, command):
    totals = command("report", "--json")["totals"]
    assert [totals[f"{kind}_usd"] for kind in ("billed", "plan", "unknown_payer")] == [12, 2, 1]
    table = command("report", COLUMNS=80)
    assert re.search(r"Billed +On a plan +Payer unknown +Cost\n", table)
    assert re.search(r"Total .* \$12.00 +\$2.00 +\$1.00 +\$15.00\n", table)
    command("report", "--html", home.root / "page.html")
    page = (home.root / "page.html").read_text()
    assert "<dt>Billed</dt><dd>$12.00</dd>" in page
    assert re.search(r">OpenCode<.*>\$8.00<.*\n.*>Codex<.*>\$6.00<", page)


def test_several_groupings_give_a_row_for_each_combination(mixed, command):
    both = ("--by", "project", "--by", "day")
    rows = [(r["project"], r["day"], r["usd"]) for r in command("report", *both, "--json")["rows"]]
    assert rows == [
        *(("/acme/api", "2026-08-03", 2), ("/acme/api", "2026-08-04", 8)),
        *(("/globex/api", "2026-08-03", 4), ("/demo", "2026-08-03", 1)),
    ]
    lines = csv.DictReader(io.StringIO(command("report", "--by", "project,day", "--csv")))
    assert [(line["project"], line["day"], float(line["usd"])) for line in lines] == rows
    assert re.search(r"\nglobex/api +2026-08-03 ", command("report", *both))
    assert list(spent(command, "--by", "day", "--by", "app")) == [
        *("2026-08-03 / codex", "2026-08-03 / claude-code", "2026-08-04 / opencode")
    ]


def test_why_splits_every_apps_tokens_and_guesses_no_cause(mixed, command):
    found = command("why", "--app", "codex", "--json")
    assert found["by_kind"]["output"] == found["usd"] == 6
    assert found["causes"] == [{"name": "Codex (causes not known)", "kind": "app", "usd": 6}]
    assert command("save", "--json")["total_usd"] == 1  # Nothing can be switched on in the others.


def test_work_counts_toward_the_pull_request_that_it_led_to(mixed, home, command):
    for n in (1, 2):
        at = f"2026-08-03T1{2 * n + 1}:00:00.000Z"
        url = f"https://github.com/acme/api/pull/{n}"
        link = {"type": "pr-link", "sessionId": SESSION, "prUrl": url, "timestamp": at}
        home.append({**link, "prNumber": n}, response(16 * n, NOON_MS + 2 * n * 3_600_000))
    assert list(spent(command, "--by", "pr").values()) == [48, 14, 1]
    table = command("report", "--by", "pr")
    assert "acme/api#2 " in table
    assert "The history of OpenCode and of Codex names no pull request" in table


def test_names_are_as_short_as_keeps_them_apart():
    paths = ["/a/x/api", "/b/x/api", "/api", "C:\\code\\web", ""]
    assert list(map(short_names(paths).get, paths)) == [
        "a/x/api",
        "b/x/api",
        "/api",
        "web",
        "(unknown)",
    ]
    timed = ("019a4f10-7b2c-7d11-8000-000000000001", "019a4f10-9c00-7d11-8000-000000000001")
    assert (
        len({*map(short_id, (*timed, "ses_4a1b2c3d4ffeAAAAAAAAAAAAAA", "ses_4a1b2c3d0ffeBBBB"))})
        == 4
    )
