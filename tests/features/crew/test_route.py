import itertools

import pytest

from mcp_cost.features.audit import costs
from mcp_cost.features.crew import advice, routing
from mcp_cost.features.crew.routing import Task
from tests.support import lines
from tests.support.lines import NOON_MS
from tests.support.relay import Relay

SEARCH = Task("search", target_known=False)
ONE_EDIT = Task("mechanical", target_known=True)


def ran(home, agent_type, *costs, model=lines.MODEL):
    for usd in costs:
        name = f"{agent_type[-5:]}{usd}"
        halves = [
            lines.response(usd / 2, agent=name, attributionAgent=agent_type, model=model)
            for _ in range(2)
        ]
        home.append(*halves, agent=name)
    home.scan()


def route(home, task):
    return advice.route(home.view(NOON_MS + 1000), task)


@pytest.mark.parametrize(
    ("task", "agents"),
    [
        (SEARCH, "scout"),
        (Task("check", False), "quick"),
        (ONE_EDIT, "quick"),
        (Task("mechanical", False), "scout quick"),
        (Task("mechanical", True, files=5), "quick"),
        (Task("mechanical", True, files=6), "coder"),
        (Task("mechanical", True, risk="high"), "coder reviewer"),
        (Task("implement", True, files=3), "coder reviewer"),
        (Task("implement", True, files=4), "planner coder reviewer"),
        (Task("implement", True, risk="high"), "planner coder reviewer"),
        (Task("implement", False, subsystems=2), "scout architect coder reviewer"),
        (Task("implement", True, files=30, subsystems=3, planned=True), "coder reviewer"),
        (Task("debug", True), "planner coder reviewer"),
        (Task("plan", True), "planner"),
        (Task("plan", False, subsystems=2), "scout architect"),
        (Task("migrate", True), "architect coder reviewer"),
        (Task("review", True, subsystems=4), "reviewer"),
    ],
)
def test_search_comes_before_planning_and_planning_before_editing(task, agents):
    assert [step.agent for step in routing.steps(task)] == agents.split()


def test_a_cap_never_raises_a_model():
    modes = ("healthy", "moderate", "low", "critical")
    for (drop, mode), (rank, tier) in itertools.product(enumerate(modes), enumerate(routing.TIERS)):
        capped = routing.cap_for(f"us.anthropic.claude-{tier}-5-v1:0", mode) or tier
        assert routing.TIERS.index(capped) == min(rank, 3 - drop)
    assert [routing.cap_for("gateway-small", mode) for mode in modes] == [None, None, None, "haiku"]


def test_the_expected_cost_is_a_labelled_prior_until_three_runs_are_in_the_ledger(home):
    ran(home, "mcp-cost:scout", 0.1, 0.2)
    ran(home, "mcp-cost:coder", 5, 6, 7)
    prior = route(home, SEARCH)["expected_cost"]
    assert (prior["basis"], prior["runs"]) == ("prior", 0)
    assert 0 < prior["median_usd"] < prior["p90_usd"]
    ran(home, "mcp-cost:scout", 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 4)
    own = {"median_usd": 0.55, "p90_usd": 0.9, "basis": "ledger", "runs": 10}
    assert route(home, SEARCH)["expected_cost"] == own


def test_the_whole_chain_is_priced_and_must_fit(home):
    for agent, usd in (("planner", 1), ("coder", 3), ("reviewer", 1.5)):
        model = "claude-opus-5-6" if agent != "coder" else lines.MODEL
        halves = (
            lines.response(
                usd, agent=f"{agent}{n}", attributionAgent=f"mcp-cost:{agent}", model=model
            )
            for n in range(3)
        )
        for n, line in enumerate(halves):
            home.append(line, agent=f"{agent}{n}")
    home.scan()
    spent = home.ledger_usd()
    home.limit(session_usd=spent + 5, step_usd=None)
    answer = route(home, Task("debug", target_known=True))
    each = [step["median_usd"] for step in answer["steps"]]
    assert (each, answer["expected_cost"]["basis"]) == ([2, 3, 3], "ledger")
    assert (answer["expected_cost"]["median_usd"], answer["fits_budget"]) == (8, False)
    home.limit(step_usd=None, subagents_per_step=2)
    assert "only 2 more subagents" in route(home, Task("debug", target_known=True))["advice"]


def test_runs_on_another_tier_are_repriced(home):
    ran(home, "mcp-cost:scout", 0.1, 0.2, 0.3, model="claude-haiku-5-5")
    assert route(home, SEARCH)["expected_cost"]["median_usd"] == 0.2


def test_a_run_still_at_work_is_no_sample(home):
    ran(home, "mcp-cost:scout", 0.1, 0.2, 0.3)
    relay = Relay(home)
    relay.send("SubagentStart", agent_id="busy", agent_type="mcp-cost:scout")
    relay.request(0.01, agent="busy")
    assert route(home, SEARCH)["expected_cost"]["runs"] == 3


@pytest.mark.parametrize(
    ("limits", "fits", "says"),
    [
        ({"session_usd": 20}, True, "Delegate it"),
        ({"session_usd": 8.5}, True, "session_usd has $2.50 left, so a long run would be stopped"),
        ({"session_usd": 7}, False, "session_usd has $1.00 left: narrow the task"),
        ({"subagent_usd": 1.5}, False, "subagent_usd has $1.50 left"),
        ({"subagents_per_step": 0}, False, "no more subagents"),
    ],
)
def test_it_says_whether_the_run_fits_the_tightest_limit(home, limits, fits, says):
    home.limit(**limits)
    ran(home, "mcp-cost:scout", 1, 2, 3)
    answer = route(home, SEARCH)
    assert answer["fits_budget"] is fits
    assert says in answer["advice"]


@pytest.mark.parametrize(
    ("model", "task", "says"),
    [
        ("claude-opus-5-6", ONE_EDIT, "Do it yourself"),
        ("claude-opus-5-6", Task("mechanical", True, files=5), "Delegate it"),
        ("claude-opus-5-6", SEARCH, "Delegate it"),
        ("claude-haiku-5-5", Task("plan", True), "only because you run on haiku"),
    ],
)
def test_inline_wins_for_a_tiny_task_and_loses_for_a_long_one(home, model, task, says):
    assert route(home, task)["inline"] is None
    home.append(lines.response(model=model, usage={"cache_read_input_tokens": 60_000}))
    home.scan()
    answer = route(home, task)
    assert says in answer["advice"]
    inline = answer["inline"]
    assert inline["cheaper"] == (inline["usd"] < inline["delegated_usd"]) == (says != "Delegate it")


def test_the_counterfactual_uses_the_model_that_the_session_had_at_the_time(home):
    scout = {"agent": "a", "attributionAgent": "mcp-cost:scout"}
    home.append(
        lines.response(9, NOON_MS + 10, model="claude-opus-5-6"),
        lines.response(9, NOON_MS + 30, model="claude-fable-5-2"),
    )
    home.append(*(lines.response(1, NOON_MS + n, **scout) for n in (5, 20, 40)), agent="a")
    home.scan()
    prices = home.view(NOON_MS).prices
    found = costs.reprice(home.db, prices, NOON_MS)
    figures = {"runs": 1, "usd": 3, "usd_at_session_model": 2 + 2 + 4}
    assert "not a saving" in found.pop("label")
    assert found == {**figures, "agents": [{"agent": "mcp-cost:scout", **figures}]}


@pytest.mark.parametrize(
    ("line", "model"),
    [
        ("model: haiku", "haiku"),
        ("model: 'claude-fable-5-2'", "claude-fable-5-2"),
        ("model: local-llama", "local-llama"),
        ("model: inherit", "claude-opus-5-6"),
        ("", "claude-opus-5-6"),
    ],
)
def test_a_projects_own_scout_takes_the_place_of_ours(home, line, model):
    home.append(lines.response(0.1, model="claude-opus-5-6", cwd=str(home.project / "backend")))
    home.scan()
    ours = route(home, SEARCH)
    (home.project / ".claude/agents").mkdir(parents=True)
    text = f"\ufeff---\r\nname: scout\r\n{line}\r\n---\r\nFind things."
    (home.project / ".claude/agents/scout.md").write_bytes(text.encode())
    own = route(home, Task("implement", False))
    assert (own["agent"], own["model"]) == ("scout", model)
    assert own["then"] == ["mcp-cost:coder", "mcp-cost:reviewer"]
    assert "own scout, not mcp-cost:scout" in own["advice"]
    cheaper = own["steps"][0]["median_usd"] < ours["expected_cost"]["median_usd"]
    assert cheaper == (model == "haiku")


def test_an_own_agent_is_priced_by_its_own_runs_and_named_in_later_steps(home):
    (home.claude_dir / "agents").mkdir()
    (home.claude_dir / "agents/r.md").write_text("---\nname: reviewer\nmodel: sonnet\n---\n")
    ran(home, "mcp-cost:reviewer", 5, 6, 7)
    ran(home, "reviewer", 0.1, 0.2, 0.3)
    assert route(home, Task("review", True))["expected_cost"]["median_usd"] == 0.2
    assert route(home, Task("implement", True))["then"] == ["reviewer"]
