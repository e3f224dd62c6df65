import pytest

from mcp_cost.features.team import checkout
from tests.support.team import check_out, git


@pytest.mark.parametrize(
    "remote",
    [
        "https://example.com/acme/api",
        "HTTPS://Example.com/Acme/API.git/",
        "https://x-access-token:secret@example.com/acme/api.git",
        "https://secret@example.com:8443/acme/api",
        "https://me:se/c@r#et@example.com/acme/api",
        "https://example.com/acme/api.git?private_token=secret",
        "https://example.com/acme/api.git?user=me@secret.example/x",
        "git@example.com:acme/api.git",
        "example.com:/acme/api",
        "ssh://git@example.com:2222/acme/api.git\r\n",
        "example.com/acme/api",
    ],
)
def test_every_way_to_write_a_remote_gives_one_name_with_no_credentials(remote):
    assert checkout.repository_name(remote) == "example.com/acme/api"


@pytest.mark.parametrize("remote", ["", "/srv/git/api", "../api", "file:///srv/api", "api"])
def test_a_local_path_is_not_sent(remote):
    assert checkout.repository_name(remote) == ""


def test_a_subfolder_and_a_worktree_are_the_same_repository_on_their_own_branches(home):
    check_out(home.project, "git@example.com:acme/api.git")
    git(home.project, "commit", "--allow-empty", "-m", "start")
    git(home.project, "worktree", "add", "-b", "fix", home.root / "tree")
    (home.project / "src").mkdir()
    found = [
        (checkout.repository(str(folder), home.env), checkout.branch(str(folder), home.env))
        for folder in (home.project / "src", home.root / "tree", home.claude_dir)
    ]
    assert found == [("example.com/acme/api", "main"), ("example.com/acme/api", "fix"), ("", "")]
    git(home.project, "checkout", "--detach")
    ci = {"GITHUB_HEAD_REF": "", "GITHUB_REF_NAME": "release"}
    assert [checkout.branch(str(home.project), env) for env in ({}, ci)] == ["", "release"]


def test_a_repository_of_dotfiles_does_not_claim_every_folder_in_the_home(home):
    check_out(home.env["HOME"], "git@example.com:me/dotfiles.git")
    assert checkout.repository(str(home.claude_dir), home.env) == ""
