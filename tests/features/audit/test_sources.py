"""What the audit makes of a `claude` that misbehaves, of the relay's readings and of the ledger."""

import random

import pytest

from mcp_cost.clock import DAY_MS, iso
from mcp_cost.errors import UserError
from mcp_cost.features.audit import installed, weighing
from mcp_cost.features.audit.costs import Carrying
from tests.support import lines
from tests.support.lines import NOON_MS
from tests.support.relay import Relay
from tests.support.stand_in import BIG, DETAILS, stand_in


def audit(home, now_ms=NOON_MS + DAY_MS, **given):
    home.scan()
    prices = home.view(now_ms).prices
    return weighing.audit(home.db, prices, stand_in(home, **given), str(home.project), now_ms)


def report(relay, *servers):
    tools = [
        {"name": f"mcp__{name}__t", "serverName": name, "tokens": 700, "isLoaded": True}
        for name in servers
    ]
    assert relay.send("Stop")["breakdown"]
    relay.send("Breakdown", breakdown={"mcpTools": tools})


def cached(at_ms=NOON_MS, **fields):
    return lines.response(at_ms=at_ms, usage={"cache_read_input_tokens": 50_000}, **fields)


def test_a_missing_claude_is_an_error(home):
    done = home.cli("audit", "--json", env={"PATH": str(home.project)})
    assert (done.returncode, done.stdout) == (2, "")
    assert "`claude` is not on PATH" in done.stderr


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"listed": "No plugins."}, "plugin list --json` is not in a form"),
        ({"listed": [{"name": "big"}]}, "plugin list --json` is not in a form"),
        ({"listed": [{**BIG, "id": "--all"}]}, "plugin list --json` is not in a form"),
        ({"listed": [{**BIG, "id": "broken@shop"}]}, "failed: not found"),
        ({"details": ""}, "details big@shop` is not in a form"),
        ({"details": DETAILS.replace("2,010", "2.010")}, "details big@shop` is not in a form"),
        ({"details": DETAILS.partition("Per-")[0]}, "details big@shop` is not in a form"),
    ],
)
def test_output_that_cannot_be_parsed_is_an_error_and_never_a_zero(home, given, says):
    with pytest.raises(UserError, match=says):
        audit(home, **given)


def test_one_plugin_that_does_not_load_is_null_and_hides_no_other(home):
    found = audit(home, listed=[BIG, {**BIG, "id": "broken@shop"}])
    assert [plugin.always_on_tokens for plugin in found.plugins] == [2010, None]
    assert "broken@shop was not measured" in found.notes[0]


def test_damaged_details_give_figures_or_a_clear_error():
    plugin, chance, outcomes = installed.Listed(**BIG), random.Random(5), set()
    assert installed.read_details(DETAILS.replace("\n", "\r\n"), plugin)[:4] == (
        1510,
        500,
        [],
        ["db"],
    )
    for _ in range(500):
        at = chance.randrange(len(DETAILS))
        text = DETAILS[:at] + chance.choice("\n\0~k,.9 (") + DETAILS[at + chance.randrange(9) :]
        try:
            outcomes.add(min(installed.read_details(text, plugin)[:2]) >= 0)
        except UserError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_cost_counts_only_requests_since_the_install_and_in_its_project(home):
    home.append(*(cached(NOON_MS - days * DAY_MS) for days in (40, 20, 2, 1)))
    listed = [
        BIG,
        {**BIG, "id": "late@shop", "installedAt": iso(NOON_MS - 3 * DAY_MS)},
        {**BIG, "id": "away@shop", "scope": "project", "projectPath": "/elsewhere"},
    ]
    found = {plugin.name: plugin for plugin in audit(home, listed=listed).plugins}
    assert {name: p.requests_30d for name, p in found.items()} == {"big": 3, "late": 2, "away": 0}
    assert found["big"].usd_30d == pytest.approx(3 * 2010 * 0.2 / 1e6)


def test_a_prefix_is_priced_as_written_when_the_cache_is_built_and_as_read_after(home):
    usages = [
        {"cache_read_input_tokens": 20_000, "cache_creation_input_tokens": 9000},
        {"cache_read_input_tokens": 29_000, "cache_creation_input_tokens": 9000},
        {"cache_creation": {"ephemeral_1h_input_tokens": 40_000}},
        {"input_tokens": 40_000},
    ]
    home.append(*(lines.response(0, NOON_MS + n, usage=u) for n, u in enumerate(usages)))
    home.append(cached(agent="a"), agent="a")
    home.scan()
    carrying = Carrying(home.db, home.view(NOON_MS).prices, 0)
    assert carrying.cost(1_000_000) == (4, round((2.5 + 0.2 + 4 + 2) * 1e8))


@pytest.mark.parametrize(("days_ago", "cuts"), [(28, 0), (31, 1)])
def test_a_use_counts_for_thirty_days(home, days_ago, cuts):
    use = {"type": "tool_use", "id": "t", "name": "mcp__plugin_big_db__query", "input": {}}
    home.append(cached(NOON_MS - days_ago * DAY_MS, content=[use]), cached())
    assert len(audit(home).cuts) == cuts


def test_the_limiter_and_managed_plugins_are_never_offered_and_an_id_stays_text(home):
    home.append(cached())
    others = ({"id": "mcp-cost@mcp-cost"}, {"scope": "managed"}, {"id": "a;b@shop"})
    found = audit(home, listed=[{**BIG, **fields} for fields in others])
    assert [cut.command for cut in found.cuts] == ["claude plugin disable 'a;b@shop'"]


def test_a_removed_server_goes_but_a_disabled_plugin_keeps_its_size(home):
    report(Relay(home), "gone", "plugin_big_db")
    report(Relay(home, "later", NOON_MS + 5000), "kept")
    found = audit(home, listed=[{**BIG, "enabled": False}])
    assert [server.name for server in found.mcp_servers] == ["kept"]
    assert found.plugins[0].always_on_tokens == 2010 + 700


@pytest.mark.parametrize("breakdown", [None, {}, {"mcpTools": 3}])
def test_a_breakdown_of_an_unknown_shape_measures_nothing(home, breakdown):
    relay = Relay(home)
    relay.send("Stop")
    relay.send("Breakdown", breakdown=breakdown)
    assert (relay.for_user, audit(home).mcp_servers) == ([], None)


def test_a_fresh_session_is_measured_once_and_never_at_a_prompt(home):
    def asked(relay):
        replies = [relay.started, relay.prompt(), relay.send("Stop"), relay.send("Stop")]
        return [bool(reply.get("breakdown")) for reply in replies]

    assert asked(Relay(home)) == [False, False, True, False]
    assert not any(asked(Relay(home, source="resume")))


def test_the_tools_answer_is_bounded(home):
    home.append(cached())
    report(Relay(home), *(f"server{n}" for n in range(300)))
    short = audit(home).shortened(20)
    assert len(short.mcp_servers) == len(short.cuts) == 20
    assert "heaviest 20" in short.notes[-1]
