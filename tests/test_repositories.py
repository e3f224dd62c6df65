"""Which project a folder belongs to, in repositories that git itself made."""

import shutil
import subprocess

import pytest

from mcp_cost import clock
from mcp_cost.guard import facts
from mcp_cost.ledger import decisions, folders, sums
from mcp_cost.repositories import repository_of
from tests.support import lines
from tests.support.relay import Relay


def git(folder, *arguments):
    options = ["user.name=a", "user.email=a@example.invalid", "protocol.file.allow=always"]
    settings = [word for option in options for word in ("-c", option)]
    subprocess.run(["git", *settings, "-C", folder, *arguments], check=True, capture_output=True)


def made(folder):
    (folder / "backend").mkdir(parents=True)
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", "start")
    return folder


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    root = tmp_path_factory.mktemp("disk")
    repo = made(root / "orchard")
    git(repo, "worktree", "add", "--detach", root / "orchard fix")
    git(repo, "worktree", "add", "--detach", repo / ".claude/worktrees/live")
    git(repo, "worktree", "add", "--detach", root / "relative")
    (root / "relative/.git").write_text("gitdir: ../orchard/.git/worktrees/relative\r\n")
    git(repo, "worktree", "add", "--detach", root / "worktrees/live")
    made(root / "worktrees/clone")
    (root / "link").symlink_to(repo)
    made(repo / "vendor/clone")
    git(repo, "submodule", "add", made(root / "library"), "module")
    git(repo / "module", "worktree", "add", "--detach", root / "module-fix")
    git(root, "clone", "--bare", repo, "bare.git")
    git(root / "bare.git", "worktree", "add", "--detach", root / "of-bare")
    git(root, "init", "--separate-git-dir", root / "apart.git", "apart")
    (root / "loose").mkdir()
    (root / "junk").mkdir()
    (root / "junk/.git").write_bytes(b"\xff\0 not git's")
    return root


@pytest.mark.parametrize(
    ("folder", "project"),
    [
        ("orchard", "orchard"),
        ("orchard/backend", "orchard"),
        ("orchard/backend/deleted/long ago", "orchard"),
        ("orchard fix", "orchard"),
        ("orchard fix/backend", "orchard"),
        ("orchard fix/.claude/worktrees/removed", "orchard"),
        ("orchard/.claude/worktrees/live", "orchard"),
        ("orchard/.claude/worktrees/removed/backend", "orchard"),
        ("relative", "orchard"),
        ("link/backend", "orchard"),
        ("orchard/vendor/clone/backend", "orchard/vendor/clone"),
        ("orchard/module", "orchard/module"),
        ("module-fix", "orchard/module"),
        ("of-bare", "bare.git"),
        ("apart/src", "apart"),
        ("gone/.claude/worktrees/removed", "gone"),
        ("gone/.worktrees/1", "gone"),
        ("orchard/.worktrees/1/backend", "orchard"),
        ("orchard/worktrees/removed", "orchard"),
        ("orchard-worktrees/pruning", "orchard"),
        ("orchard.worktrees/grafting/backend", "orchard"),
        ("orchard/vendor/clone-worktrees/x", "orchard/vendor/clone"),
        ("worktrees/clone/backend", "worktrees/clone"),
        ("worktrees/live", "orchard"),
        ("loose", "loose"),
        ("junk", "junk"),
    ],
)
def test_a_folder_belongs_to_its_repository(disk, folder, project):
    assert repository_of(str(disk / folder)) == str(disk / project)


@pytest.mark.parametrize(
    ("folder", "project"),
    [
        (r"c:\src\app", r"C:\src\app"),
        (r"C:\src\app", r"C:\src\app"),
        (r"c:\src\app\.claude\worktrees\fix", r"C:\src\app"),
        ("d:/src/app", "D:/src/app"),
        ("", ""),
        ("/a\0b", "/a\0b"),
    ],
)
def test_a_path_from_another_system_goes_by_its_spelling(folder, project):
    assert repository_of(folder) == project


def test_a_repository_of_dotfiles_does_not_swallow_the_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".git").mkdir()
    assert repository_of(str(tmp_path / "notes")) == str(tmp_path / "notes")


def spend(home, usd, folder):
    session = f"s{usd}"
    home.append(lines.response(usd, session=session, cwd=str(folder)), session=session)
    home.scan()


def test_a_worktree_stays_with_its_repository_once_it_is_removed(home):
    repo, tree = made(home.root / "orchard"), home.root / "fix"
    git(repo, "worktree", "add", "--detach", tree)
    spend(home, 1, tree)
    shutil.rmtree(tree)
    spend(home, 2, tree)
    spend(home, 4, repo / "backend")
    spend(home, 8, home.project)
    assert sums.period(home.db, 0, clock.FOREVER_MS, str(repo)) == 7 * 10**8


@pytest.mark.parametrize("order", [1, -1])
def test_removed_worktrees_in_a_tools_folder_join_the_repository_of_that_name(home, order):
    expected = {
        "/Users/dev/src/orchard": "/Users/dev/src/orchard",
        "/Users/dev/.tasks/worktrees/orchard/task-51c0": "/Users/dev/src/orchard",
        "/Users/dev/.tool/worktrees/9e2d/orchard/backend": "/Users/dev/src/orchard",
        "/Users/dev/.tool-worktrees/orchard/calm-heron": "/Users/dev/src/orchard",
        "/Users/dev/.worktrees/orchard/fix": "/Users/dev/src/orchard",
        "/Users/dev/conductor/workspaces/orchard/oslo": "/Users/dev/src/orchard",
        "/Users/dev/src/orchard/worktrees/fix": "/Users/dev/src/orchard",
        "/Users/dev/src/kiln/.worktrees/orchard": "/Users/dev/src/kiln",
        r"C:\src\loom": r"C:\src\loom",
        r"c:\Users\dev\.tasks\worktrees\loom\1": r"C:\src\loom",
        # With no repository of that name, or two, the worktrees still make one project.
        "/Users/dev/.tasks/worktrees/quarry/1": "/Users/dev/.tasks/worktrees/quarry",
        "/Users/dev/.tasks/worktrees/quarry/2": "/Users/dev/.tasks/worktrees/quarry",
    }
    for usd, folder in enumerate(list(expected)[::order], 1):
        spend(home, usd, folder)
    assert {path: to for path, to in folders.projects(home.db).items() if path} == expected


def test_a_removed_worktree_is_not_given_to_one_of_two_repositories_of_its_name(home):
    for usd, folder in enumerate(["/acme/api", "/globex/api", "/tasks/worktrees/api/1"], 1):
        spend(home, usd, folder)
    assert folders.project_of(home.db, "/tasks/worktrees/api/1") == "/tasks/worktrees/api"


def test_a_sum_over_folders_takes_in_their_worktrees_and_no_namesake(home):
    places = ["/c/acme", "/c/acme/api", "/c/acme-old", "/t/worktrees/api/1", "/c/kiln", "/c"]
    for n, folder in enumerate(places):
        spend(home, 2**n, folder)
    roots = ["/c/acme/", "/c/kiln"]
    assert sums.period_within(home.db, 0, clock.FOREVER_MS, roots) == (1 + 2 + 8 + 16) * 10**8
    assert [folders.is_within(home.db, one, roots) for one in places] == [1, 1, 0, 1, 1, 0]
    assert sums.period_within(home.db, 0, clock.FOREVER_MS, []) == 0


def test_a_folders_past_joins_a_repository_that_is_made_around_it(home):
    spend(home, 1, home.project / "backend")
    made(home.project)
    spend(home, 2, home.project / "backend")
    assert folders.project_of(home.db, f"{home.project}/backend") == str(home.project)
    assert sums.period(home.db, 0, clock.FOREVER_MS, str(home.project)) == 3 * 10**8


@pytest.mark.parametrize("folder", ["orchard/backend", "orchard fix", "orchard fix/backend"])
def test_a_project_limit_is_not_escaped_by_changing_folder(home, folder):
    repo = made(home.root / "orchard")
    git(repo, "worktree", "add", "--detach", home.root / "orchard fix")
    (repo / ".claude").mkdir()
    (repo / ".claude/mcp-cost.json").write_text('{"limits": {"project_month_usd": 2}}')
    spend(home, 1, repo)
    spend(home, 8, home.project)
    home.project = home.root / folder
    relay = Relay(home)
    assert relay.spend_until_stopped(0.3) == 3
    assert decisions.recent(home.db, 1, kind="stop")[0].key == "project_month_usd"


def test_money_held_in_one_worktree_is_seen_from_another(home):
    repo, loose = made(home.root / "orchard"), home.project
    home.limit(project_month_usd=1)
    home.project = repo
    first = Relay(home)
    first.request(0.4)
    assert first.begin()[1] is None
    for folder, seen in ((repo / "backend", True), (loose, False)):
        home.project = folder
        view = home.view(first.now_ms, folder.name)
        (gauge,) = [g for g in facts.measure(view) if g.row.key == "project_month_usd"]
        assert (gauge.held > 0) == seen


def test_a_report_has_one_row_for_a_repository_and_one_for_each_folder(home, disk, command):
    inside = ["orchard", "orchard/backend", "orchard fix", "orchard/.claude/worktrees/removed"]
    for usd, folder in enumerate([*(disk / name for name in inside), r"c:\app", r"C:\app"], 1):
        spend(home, usd, folder)
    rows = command("report", "--by", "project", "--json")["rows"]
    assert {row["key"]: row["usd"] for row in rows} == {str(disk / "orchard"): 10, r"C:\app": 11}
    assert len(command("report", "--by", "folder", "--json")["rows"]) == 5
