import subprocess

import anyio
import pytest

from mcp_cost.errors import UserError
from mcp_cost.features.crew import diff


@pytest.fixture
def repo(home):
    shell(home.project, "git init -qb main; git config user.name t; git config user.email t")
    shell(home.project, "echo old > a.txt; echo same > b.txt; git add .; git commit -qm first")
    (home.project / "a.txt").write_text("new\n")
    return home.project


def shell(folder, script):
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True, capture_output=True)


def read(repo, revisions="HEAD", paths=(), folder=".", page=1):
    return anyio.run(diff.read, str(repo), folder, revisions, paths, page)


def every_file(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def test_staged_unstaged_and_untracked_work_all_show(repo):
    shell(repo, "echo staged > c.txt; git add c.txt; touch 'né w.txt'")
    page = read(repo)
    assert "-old\n+new" in page.diff
    assert "+staged" in page.diff
    assert (page.pages, page.untracked) == (1, ["né w.txt"])
    assert "a.txt" not in read(repo, paths=["c.txt"]).diff


def test_a_range_shows_a_branch_and_a_folder_shows_a_worktree(repo):
    shell(repo, "git worktree add -b side w; cd w; echo side > b.txt; git commit -qam side")
    assert "+side" in read(repo, "main...side").diff
    assert "+side" in read(repo, "main", folder="w").diff
    assert read(repo, folder="w").diff == ""


@pytest.mark.parametrize(
    "key",
    [
        "diff.external",
        "diff.odd.command",
        "diff.odd.textconv",
        "filter.odd.clean",
        "filter.odd.process",
        "core.fsmonitor",
    ],
)
def test_no_program_that_the_repository_names_is_run(repo, key):
    (repo / ".gitattributes").write_text("*.txt diff=odd filter=odd\n")
    shell(repo, f"git config {key} 'touch ran; true'; touch -d 2020-01-01 b.txt")
    before = every_file(repo)
    assert "+new" in read(repo).diff
    assert every_file(repo) == before
    shell(repo, "git diff HEAD || true")
    assert (repo / "ran").exists()


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"revisions": "--output=out"}, "no options"),
        ({"revisions": "nowhere"}, "bad revision 'nowhere'"),
        ({"revisions": "a\0"}, "NUL"),
        ({"folder": ".."}, "not a folder inside the project"),
        ({"paths": ["../outside"]}, "outside repository"),
        ({"page": 2}, "the diff has 1"),
    ],
)
def test_bad_arguments_are_refused_and_write_nothing(repo, given, says):
    before = every_file(repo)
    with pytest.raises(UserError, match=says):
        read(repo, **given)
    assert every_file(repo) == before


def test_a_path_is_never_an_option(repo):
    assert read(repo, paths=["--output=out"]).diff == ""
    assert not (repo / "out").exists()


def test_outside_a_repository_it_says_so(home):
    with pytest.raises(UserError, match="not a git repository"):
        read(home.project)


def test_a_long_diff_comes_in_pages_and_a_huge_one_is_refused(repo):
    (repo / "a.txt").write_bytes(b"".join(b"line \xff %d\n" % n for n in range(5000)))
    pages = [read(repo, page=n + 1).diff for n in range(read(repo).pages)]
    assert max(map(len, pages)) == diff.PAGE_CHARS
    assert "".join(pages).count("+line") == 5000
    (repo / "a.txt").write_text(("x" * 1023 + "\n") * 17 * 1024)
    with pytest.raises(UserError, match="over 16 MiB"):
        read(repo)
