"""`routing.enforce`, and what `route` says of the pace."""

import json

import pytest

from mcp_cost.features.crew import advice
from mcp_cost.features.crew.routing import Task
from tests.support.relay import Relay

OPUS = "claude-opus-5-6"
SPENT = {"healthy": 1, "moderate": 6, "low": 8, "critical": 9.5}  # Of $10 a day.


def paced(home, pace, enforce=True, env=None, **config):
    home.configure(limits={"day_usd": 10}, routing={"enforce": enforce}, **config)
    relay = Relay(home, env=env)
    relay.prompt()
    for usd in (SPENT[pace] / 20,) * 20:
        assert relay.request(usd, model=OPUS, output_tokens=round(usd * 50_000)) is None
    relay.for_user.clear()
    return relay


def spawn(relay, agent_type, **fields):
    return relay.send("Spawn", subagent_type=agent_type, **fields).get("model")


@pytest.mark.parametrize(
    ("pace", "cap"),
    [("healthy", None), ("moderate", "opus"), ("low", "sonnet"), ("critical", "haiku")],
)
def test_each_pace_has_its_cap_and_the_user_hears_once_a_step(home, pace, cap):
    relay = paced(home, pace)
    assert [spawn(relay, "mcp-cost:scout", model="fable") for _ in range(2)] == [cap, cap]
    assert len(relay.for_user) == bool(cap)


@pytest.mark.parametrize(
    ("config", "told"),
    [({"enforce": False}, 0), ({"mode": "off"}, 0), ({"mode": "observe"}, 1)],
)
def test_nothing_is_changed_unless_it_is_on_and_enforcing(home, config, told):
    relay = paced(home, "low", **config)
    assert spawn(relay, "mcp-cost:architect") is None
    assert sum("would have started" in text for text in relay.for_user) == told


def test_an_agent_is_judged_by_its_own_definition_and_never_moved_up(home):
    plugin = home.root / "plugin"
    for path, head in {
        home.project / ".claude/agents/x.md": "\ufeff---\r\nname: cheap\r\nmodel: 'haiku'\r\n---",
        home.claude_dir / "agents/cheap.md": "---\nname: cheap\nmodel: opus\n---",
        home.claude_dir / "agents/deep/y.md": "---\nname: dear\nmodel: opus # hard\n---",
        home.claude_dir / "agents/z.md": "---\nname: heir\n---\nmodel: haiku",
        plugin / "agents/sage.md": "---\nmodel: fable\n---",
    }.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(head.encode())
    (home.claude_dir / "plugins").mkdir()
    installs = {"plugins": {"kit@shop": [{"installPath": str(plugin)}]}}
    (home.claude_dir / "plugins/installed_plugins.json").write_text(json.dumps(installs))
    relay = paced(home, "low")
    names = ("cheap", "dear", "heir", "kit:sage", "unheard-of", "fork", "Plan")
    assert [name for name in names if spawn(relay, name)] == ["dear", "heir", "kit:sage", "Plan"]
    assert spawn(relay, "Plan", parent_model="claude-haiku-5-5") is None


def test_a_cheap_default_for_subagents_is_left_alone(home):
    relay = paced(home, "low", env={"CLAUDE_CODE_SUBAGENT_MODEL": "haiku"})
    assert spawn(relay, "general-purpose") is None


@pytest.mark.parametrize(
    ("pace", "enforce", "model", "fits", "says"),
    [
        ("moderate", False, "opus", True, ""),
        ("low", False, "opus", False, 'pass model "sonnet"'),
        ("low", True, "sonnet", True, "started on sonnet, not opus"),
        ("critical", True, "haiku", False, "no room for another subagent"),
    ],
)
def test_route_names_the_model_that_will_really_run(home, pace, enforce, model, fits, says):
    relay = paced(home, pace, enforce)
    answer = advice.route(home.view(relay.now_ms), Task("plan", target_known=True))
    assert (answer["pace_mode"], answer["model"], answer["fits_pace"]) == (pace, model, fits)
    assert says in answer["advice"]
