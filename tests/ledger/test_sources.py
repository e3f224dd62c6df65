"""Which transcripts are counted: behind links, in other config folders, and copied."""

import pytest

from mcp_cost.apps import reading
from mcp_cost.apps.claude_code.history import transcripts
from mcp_cost.clock import FOREVER_MS
from mcp_cost.config import layers
from mcp_cost.core.events import SessionStart
from mcp_cost.guard.check import Check
from mcp_cost.ledger import sums
from tests.support import lines


def write(folder, usd):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"s{usd}.jsonl").write_bytes(lines.encode(lines.response(usd, session=f"s{usd}")))


def counted(home):
    home.scan()
    return home.ledger_usd()


def test_links_are_followed_once_each_and_never_round_in_a_circle(home):
    projects, away = home.claude_dir / "projects", home.root / "away"
    write(projects / "-own", 1)
    write(away / "-garden", 2)
    write(away / "deeper", 4)
    write(home.root / "notes", 8)
    links = {
        projects / "-garden": away / "-garden",
        projects / "-garden-again": away / "-garden",
        projects / "-own-again": projects / "-own",
        projects / "-broken": home.root / "nothing",
        projects / "-itself": projects / "-itself",
        projects / "-own/up": home.root,
        projects / "-own/memory": home.root / "notes",
        away / "-garden/on": away / "deeper",
        away / "deeper/back": projects,
    }
    for link, target in links.items():
        link.symlink_to(target)
    found = sorted(path.rpartition("/")[2] for path in transcripts.find([str(projects)]))
    assert found == ["s1.jsonl", "s2.jsonl", "s4.jsonl"]
    assert counted(home) == 7


@pytest.mark.parametrize(
    ("patterns", "usd"),
    [
        ([], 1),
        (["~/tasks/a"], 3),
        (["~/tasks/a/"], 3),
        (["~/tasks/a/projects"], 3),
        (["~/tasks/*"], 7),
        (["~/tasks/b [2]"], 5),
        (["~/tasks/**/.claude"], 9),
        (["~/tasks/*", "~/tasks/a", "~/.claude", "~/missing/*"], 7),
    ],
)
def test_history_folders_adds_config_folders(home, patterns, usd):
    tasks = home.root / "home/tasks"
    write(home.claude_dir / "projects/-own", 1)
    write(tasks / "a/projects/-x", 2)
    write(tasks / "b [2]/projects/-x", 4)
    write(tasks / "c/d/.claude/projects/-x", 8)
    home.configure(history_folders=patterns)
    assert counted(home) == usd


@pytest.mark.parametrize(
    ("given", "expected"),
    [(["tasks"], "not a full path"), ([1], "must be text"), (5, "not a JSON array")],
)
def test_a_history_folder_that_names_no_one_place_is_refused(home, given, expected):
    home.configure(history_folders=given)
    assert expected in layers.load(home.paths, {}).problems[0]


@pytest.mark.parametrize("ending", [b"", b"\r", b" ", b"\0\0"])
def test_a_last_line_with_no_newline_counts_once_whatever_follows(home, ending):
    home.append(lines.response(1), lines.encode(lines.response(2)).rstrip() + ending)
    assert [counted(home), counted(home)] == [3, 3]
    home.append(lines.response(4))  # Resumed, with nothing between the two.
    assert counted(home) == 7


def test_a_last_line_that_is_still_being_written_waits(home):
    line = lines.encode(lines.response(2))
    home.append(line[:-2])
    assert counted(home) == 0
    home.append(line[-2:])
    assert counted(home) == 2


def test_token_counts_in_quotes_are_counted(home):
    home.append(lines.response(usage={"output_tokens": "100000", "input_tokens": "500000"}))
    assert counted(home) == 2


@pytest.mark.parametrize(("pattern", "usd"), [("~/tasks/*", 2), ("~/tasks/**", 0)])
def test_a_session_reads_other_folders_as_it_starts_unless_that_is_a_search(
    home, monkeypatch, pattern, usd
):
    monkeypatch.setattr(reading, "_BRIEF_S", 60)
    write(home.root / "home/tasks/a/projects/-x", 2)
    home.configure(history_folders=[pattern])
    view = home.view(lines.NOON_MS)
    reading.catch_up_briefly(Check(view, SessionStart()))
    assert home.ledger_usd() == usd


@pytest.mark.parametrize(
    "data", ["Library/Application Support/Claude", ".config/Claude-3p", "AppData/Roaming/Claude"]
)
@pytest.mark.parametrize("listed", [False, True])
def test_the_desktop_apps_tasks_are_reported_and_limited_only_if_listed(home, data, listed):
    task = home.root / "home" / data / "local-agent-mode-sessions/org/account/local_7"
    write(home.claude_dir / "projects/-own", 1)
    write(task / ".claude/projects/-heron", 2)
    write(task, 4)  # Where the app keeps a log of its own.
    home.configure(history_folders=[str(task / ".claude")] * listed)
    assert counted(home) == 3
    assert sums.period(home.db, 0, FOREVER_MS) == (3 if listed else 1) * 10**8
