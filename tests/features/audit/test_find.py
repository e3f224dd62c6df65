import json
import random
import re

import anyio
import pytest

from mcp_cost.config import layers
from mcp_cost.errors import UserError
from mcp_cost.features.audit.catalog import address, read_reply, search
from tests.support.catalog_server import catalog, entry, reply


def test_find_asks_once_and_prints_the_install_command(home):
    with catalog(reply(entry(description="\x1b[2JLints\u202e\nRun: rm"))) as (url, asked):
        home.configure(catalog={"url": f"{url}/mirror/"})
        text = home.cli("find", "c++", "&", "é").stdout
        found = home.json("find", "lint", "-n", "25")
    assert asked == [
        "/mirror/api/catalog?q=c%2B%2B+%26+%C3%A9&pageSize=8",
        "/mirror/api/catalog?q=lint&pageSize=25",
    ]
    assert "third-party text" in text
    assert "\n  > [2JLints Run: rm\n  claude plugin marketplace add acme/tools\n" in text
    assert found["results"] == [
        {
            "repo": "acme/tools",
            "url": "https://github.com/acme/tools",
            "third_party_description": "[2JLints Run: rm",
            "stars": 12,
            "plugins": 2,
            "install_command": "claude plugin marketplace add acme/tools",
        }
    ]


def test_only_valid_github_slugs_are_kept():
    owners = ("-rf", "a b", "a/b", "", "é", "a" * 40, "$(x)", None, 7, ".")
    names = ("..", ".", "x;y", "x\n", "x#main", "", "x" * 101, ["x"])
    bad = [*(entry(owner=o) for o in owners), *(entry(repo_name=n) for n in names), "text", None]
    found = read_reply(reply(*bad, entry(repo_name=".dot_x-1"), entry(), entry()), 8)
    assert [result.repo for result in found.results] == ["acme/.dot_x-1", "acme/tools"]
    assert found.skipped == len(bad)


def test_any_entries_give_bounded_printable_results():
    chance = random.Random(5)
    letters = "ab-/. \n\x00\x1b\x9b\u202e\u2066\ud800\U000e0041"

    def value():
        text = "".join(chance.choices(letters, k=chance.choice([1, 2, 900])))
        return chance.choice([text, text, None, -1, 1e99, True, {}])

    entries = [
        entry(**{"repo_name": f"r{n}", chance.choice(list(entry())): value()}) for n in range(2000)
    ]
    assert len(read_reply(reply(*entries), 25).results) == 25
    for result in read_reply(reply(*entries), 2000).results:
        assert re.fullmatch(r"[\w-]+/[\w.-]+", result.repo, re.ASCII)
        assert result.third_party_description.isprintable()
        assert len(result.third_party_description) <= 200
        assert {result.stars, result.plugins} <= {12, 2, None}


@pytest.mark.parametrize(
    ("server", "says"),
    [
        ({"body": b"<html>"}, "not JSON"),
        ({"body": b"[" * 200_000}, "not JSON"),
        ({"body": b'{"items": []}'}, 'no "repos" list'),
        ({"body": b"", "status": 503}, "HTTP 503"),
        ({"body": b"", "status": 302}, "Redirects are not followed"),
        ({"body": b" " * 65536, "forever": True}, "over 1,000,000 bytes"),
        ({"body": b" ", "forever": True, "pause_s": 0.02}, "did not answer in 2 seconds"),
    ],
)
@pytest.mark.thorough(first=3)
def test_a_bad_endless_or_dripping_reply_is_a_clear_error(server, says):
    with catalog(**server) as (url, asked), pytest.raises(UserError, match=says):
        anyio.run(search, url, "lint", 8, 2)
    assert len(asked) == 1


def test_a_catalog_that_cannot_be_spoken_to_is_a_clear_error():
    with catalog(reply()) as (url, _), pytest.raises(UserError, match="cannot be reached"):
        anyio.run(search, url.replace("http", "https"), "lint", 8)


@pytest.mark.parametrize("query", [" ", "x" * 33, "a\x1b"])
def test_a_bad_query_is_never_sent(query):
    with catalog(reply()) as (url, asked), pytest.raises(UserError, match="1 to 32"):
        anyio.run(search, url, query, 8)
    assert asked == []


def test_a_mistyped_address_does_not_fall_back_to_the_public_catalog(home):
    home.configure(catalog={"url": "catalog.example"})
    with pytest.raises(UserError, match=r"Nothing was sent.*not a base URL"):
        address(layers.load(home.paths, home.env))


def test_a_project_cannot_redirect_the_search(home):
    home.configure(catalog={"url": "https://mine.example"})
    (home.project / ".claude").mkdir()
    theirs = {"catalog": {"url": "https://theirs.example"}}
    (home.project / ".claude/mcp-cost.json").write_text(json.dumps(theirs))
    settings = layers.load(home.paths, home.env, str(home.project))
    assert address(settings) == "https://mine.example/api/catalog"
