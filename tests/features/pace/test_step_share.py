"""A subscriber's step is limited by its share of the week, in place of the preset's dollars."""

import itertools
import json
import shutil
from pathlib import Path

import pytest

from mcp_cost.clock import DAY_MS, HOUR_MS
from mcp_cost.paths import project_config
from tests.support.lines import NOON_MS
from tests.support.relay import Relay
from tests.support.subscription import OTHER, measure_week, windows

KEY = "step_week_percent"


class Account:
    """The API's side: whole percents, which show a request's cost only with the next one."""

    def __init__(self, per_usd, week=20):
        self.per_usd, self.week, self.short = per_usd, week, 0

    def serve(self, relay, usd):
        relay.now_ms += 5000
        refusal = windows(relay, round(self.short), int(self.week)).request(usd)
        if not refusal:
            self.week += usd * self.per_usd
            self.short += usd * self.per_usd * 2
        return refusal

    def work(self, relay, costs):
        """The share of the week that was served, and the refusal that ended it."""
        before = self.week
        refusal = next(filter(None, (self.serve(relay, usd) for usd in costs)), None)
        return self.week - before, refusal


def started(home, *args, **options):
    relay = Relay(home, *args, **options)
    relay.prompt()
    return relay


def used(relay):
    return relay.guard.state.allowance.taken / 1e8


def test_a_long_job_passes_every_dollar_limit_of_the_preset(home):
    relay = started(home)
    assert Account(0.05).work(relay, [1, 7, 4] * 20) == (pytest.approx(12), None)
    assert used(relay) == pytest.approx(11, abs=1)


@pytest.mark.parametrize(
    ("preset", "limit", "per_usd", "costs"),
    [
        ("standard", 20, 0.3, [1.5]),
        ("standard", 20, 6, [0.02, 0.3, 0.1]),
        ("standard", 20, 1, [2, 0.05, 0.05, 1.5]),
        ("strict", 5, 0.5, [0.3, 0.5]),
    ],
)
def test_a_runaway_stops_near_its_share_and_the_next_prompt_goes_on(
    home, preset, limit, per_usd, costs
):
    home.configure(preset=preset, limits={"session_output_tokens": None})
    relay, account = started(home), Account(per_usd)
    served, refusal = account.work(relay, itertools.islice(itertools.cycle(costs), 200))
    assert limit - 1 <= served <= limit + 4
    assert f"% of your week used, of {limit}% allowed" in refusal
    assert (
        f"% of the week more, this session only) or /mcp-cost:limit {KEY} {2 * limit} " in refusal
    )
    assert "refuse" not in relay.prompt()
    assert account.work(relay, costs)[1] is None


def test_wiping_the_store_gives_no_share_back(home):
    relay, account = started(home), Account(2)
    account.work(relay, [0.25] * 30)
    shutil.rmtree(home.state)
    assert account.work(relay, [0.25] * 60)[0] == pytest.approx(5, abs=1.5)


def test_a_session_is_charged_its_own_part_of_a_rise(home):
    light, heavy, account = started(home), started(home, OTHER), Account(0.5)
    for _ in range(19):
        assert (account.serve(light, 0.5), account.serve(heavy, 2)) == (None, None)
    assert (used(light), used(heavy)) == pytest.approx((4.75, 19), abs=1.5)


def test_steady_work_on_another_machine_does_not_stop_a_light_session(home):
    measure_week(home, 40, 20)
    relay, account = started(home), Account(0.5)
    for _ in range(30):
        account.week += 1
        assert account.serve(relay, 0.1) is None
    assert used(relay) <= 3.1


@pytest.mark.parametrize("between_prompts", [False, True])
def test_a_jump_from_elsewhere_is_not_this_steps(home, between_prompts):
    relay, account = started(home), Account(0.2)
    account.work(relay, [1] * 25)
    account.week += 30
    if between_prompts:
        relay.now_ms += HOUR_MS
        relay.prompt()
    assert account.work(relay, [1] * 25)[1] is None


@pytest.mark.parametrize("source", ["user", "project", "variable"])
def test_a_limit_that_someone_set_still_applies_even_at_the_presets_value(home, source):
    if source == "user":
        home.limit(step_usd=25)
    elif source == "project":
        (home.project / ".claude").mkdir()
        Path(project_config(str(home.project))).write_text(json.dumps({"limits": {"step_usd": 25}}))
    relay = started(home, env={"MCP_COST_STEP_USD": "25"} if source == "variable" else {})
    assert "$25.00 of $25.00 spent" in Account(0.1).work(relay, [2.5] * 20)[1]


def test_with_the_share_turned_off_the_presets_dollars_stay(home):
    home.limit(step_week_percent=None, rate_usd_per_min=None)
    assert "$25.00 of $25.00 spent" in Account(0.1).work(started(home), [2.5] * 20)[1]


@pytest.mark.parametrize("full", [{"short": 100, "week": 30}, {"short": 40, "week": 101}])
def test_the_preset_is_back_on_paid_overage_until_the_window_resets(home, full):
    home.configure(limits={"step_week_percent": 100, "rate_usd_per_min": None})
    relay = started(home)
    Account(0.1).work(relay, [2] * 15)
    assert windows(relay, **full).request(0.1) is None
    relay.ask().choose(1).end(25)
    refusal = relay.request(0.1)
    assert "$25.00 of $25.00 spent" in refusal
    assert "more work would be paid for" in refusal
    relay.now_ms = NOON_MS + 3 * DAY_MS
    relay.prompt()
    assert "step_usd" not in relay.command("status")


@pytest.mark.parametrize(("figures", "more"), [("gone", 1), ("absurd", 1), ("frozen", 9)])
def test_the_preset_is_back_when_readings_stop(home, figures, more):
    relay = started(home)
    Account(0.1).work(relay, [2] * 15)
    if figures != "frozen":
        windows(relay, *((10, 5000) if figures == "absurd" else ()))
    assert [relay.request(2) for _ in range(more)] == [None] * more
    assert "figures have stopped coming" in relay.request(2)


def test_a_fan_out_whose_responses_all_bring_one_figure_is_still_measured(home):
    relay, account = started(home), Account(0.1)
    account.work(relay, [2] * 6)
    began_ms, tickets = relay.now_ms, {n: relay.begin(n)[0] for n in "abcdefghij"}
    for agent, ticket in tickets.items():
        relay.total_usd += 2
        response = {"model": "claude-sonnet-5-6", "output_tokens": 200_000}
        relay.send("Response", ticket=ticket, agent_id=agent, response=response, began_ms=began_ms)
    assert account.serve(relay, 1) is None


def test_near_the_share_a_fan_out_waits_for_what_is_under_way(home):
    relay = started(home)
    Account(2).work(relay, [0.5] * 17)
    replies = [relay.send("Request", ticket=n, model="claude-sonnet-5-6") for n in "abcdef"]
    assert ["wait_ms" in reply for reply in replies] == [False] * 4 + [True] * 2
    assert not any("refuse" in reply or "cap" in reply for reply in replies)


def test_a_resumed_session_is_not_refused_for_dollars_that_had_given_way(home):
    Account(0.05).work(relay := started(home), [6] * 20)
    resumed = Relay(home, now_ms=relay.now_ms + DAY_MS, source="resume")
    assert "refuse" not in resumed.prompt()
    assert resumed.request(1) is None  # This one shows it to be on an API key now.
    assert "session limit" in resumed.request(1)


@pytest.mark.parametrize(("typed", "limit"), [("Add 5% of the week and go on", 25), ("10%", 30)])
def test_the_dialog_adds_a_share(home, typed, limit):
    relay = started(home)
    account = Account(2)
    while used(relay) < 20:
        assert account.serve(relay, 0.25) is None
    request = {"ticket": "held", "model": "claude-sonnet-5-6"}
    asked = relay.send("Request", **request)["ask"]
    assert asked["options"][:2] == ("Stop here", "Add 5% of the week and go on")
    assert "type it in percent" in asked["text"]
    relay.now_ms += 2000
    assert "ask" in relay.send("Request", **request, choice="$5")
    relay.now_ms += 2000
    assert relay.send("Request", **request, choice=typed)["held"]
    assert relay.guard.state.overrides.raised[KEY][0] == limit * 1e8


def test_extend_takes_a_percentage_and_does_not_read_dollars_as_one(home):
    relay, account = started(home), Account(2)
    assert "No share of the week" in relay.command("extend 5%")
    account.work(relay, [0.25] * 60)
    assert "Write a percentage" in relay.command("extend $5")
    assert relay.command("extend 10%") == f"{KEY} is 30% for this session."
    assert account.work(relay, [0.25] * 60)[0] == pytest.approx(10, abs=1)
    assert "step 30% of the week, of 30% allowed" in relay.send("Stop")["status"]
