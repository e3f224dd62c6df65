import json
import random

import pytest

from mcp_cost.config import layers
from mcp_cost.errors import UserError

COST_GUARD = "plugins/data/cost-guard-oggeh/overrides.json"
CONTEXT_GUARD = "context_limit = 200_000\nwarning_threshold = 0.55\ncritical_threshold = 0.7 # é\n"


def put(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(content, indent=1) if isinstance(content, dict) else content
    path.write_bytes(text if isinstance(text, bytes) else text.encode())


def saved(home):
    return json.loads((home.state / "config.json").read_text())


def left(answer):
    return {entry["key"]: entry["reason"] for entry in answer["not_carried"]}


def test_every_key_of_the_three_tools_is_shown_first_and_saved_on_request(home, command):
    cost_guard = {
        "enabled": True,
        "max_usd_per_session": 30.0,
        "max_usd_per_step": "2.50",
        "rate_per_min_usd": 0.75,
        "max_subagent_spawns_per_step": 4,
        "warn_at_usd": 7,
        "log_decisions": True,
    }
    governor = {
        "enabled": True,
        "weighted": False,
        "budget": 200_000,
        "ceiling": 350_000,
        "softRatio": 0.6,
        "hardRatio": 0.8,
        "burnTokens": 30_000,
        "burnMinutes": 3,
        "rewarnMinutes": 15,
    }
    put(home.claude_dir, COST_GUARD, cost_guard)
    put(home.claude_dir, "governor.json", governor)
    put(home.claude_dir, "contextguard.toml", CONTEXT_GUARD)
    home.limit(month_usd=500)

    text = command("import")
    assert "limits.session_usd: 100 -> 30 (max_usd_per_session)" in text
    assert "Not carried over: log_decisions" in text
    assert saved(home) == {"limits": {"month_usd": 500}}

    assert list(left(command("import", "--apply", "--json"))) == ["log_decisions"]
    assert saved(home) == {
        "mode": "enforce",
        "limits": {
            "month_usd": 500,
            "session_usd": 30,
            "step_usd": 2.5,
            "rate_usd_per_min": 0.75,
            "subagents_per_step": 4,
            "session_output_tokens": 160_000,
        },
        "ceilings": {"session_output_tokens": 280_000},
        "notices": {
            "session_usd": 7,
            "prioritise_percent": 75,
            "burn_output_tokens": 30_000,
            "burn_minutes": 3,
            "repeat_minutes": 15,
        },
        "context": {"limit": 200_000, "warn_percent": 55, "handoff_percent": 70},
    }
    assert command("status", "--json")["limits"]["session_usd"]["limit"] == 30


def test_a_projects_settings_go_to_that_project_and_cannot_lift_the_ceiling(home, command):
    put(home.claude_dir, "governor.json", {"budget": 100_000, "ceiling": 150_000})
    put(home.project, ".claude/governor.json", {"budget": 9e5, "ceiling": 9e5, "enabled": False})
    put(home.project, ".claude/contextguard.toml", "[thresholds]\nwarning_threshold = 0.5")
    answer = command("import", "--apply", "--json")
    assert set(left(answer)) == {"ceiling", "enabled"}
    assert "taken as output tokens" in answer["notes"][0]
    assert saved(home)["limits"] == {"session_output_tokens": 100_000}
    assert json.loads((home.project / ".claude/mcp-cost.json").read_text()) == {
        "limits": {"session_output_tokens": 150_000},
        "context": {"warn_percent": 50},
    }


def test_run_from_the_home_folder_the_users_files_are_not_also_a_projects(home, command):
    put(home.claude_dir, "governor.json", {"budget": 100_000})
    command("import", "--apply", cwd=home.claude_dir.parent)
    assert saved(home) == {"limits": {"session_output_tokens": 100_000}}
    assert not (home.claude_dir / "mcp-cost.json").exists()


def test_a_weighted_budget_is_named_and_not_taken_for_output_tokens(home, command):
    tokens = {"budget": 1_500_000, "ceiling": 4_000_000, "burnTokens": 120_000}
    put(home.claude_dir, "governor.json", {"weighted": True, "burnMinutes": 3, **tokens})
    assert set(left(command("import", "--apply", "--json"))) == {"weighted", *tokens}
    assert saved(home) == {"notices": {"burn_minutes": 3}}


def test_a_tool_that_was_switched_off_does_not_switch_the_guard_off(home, command):
    put(home.claude_dir, COST_GUARD, {"enabled": False, "warn_at_usd": 1})
    put(home.claude_dir, "governor.json", {"enabled": False})
    answer = command("import", "--apply", "--json")
    assert "mcp-cost limit mode off" in left(answer)["enabled"]
    assert saved(home) == {"notices": {"session_usd": 1}}


@pytest.mark.parametrize(
    ("own", "projects", "limit", "ceiling"),
    [
        ({"budget": 100_000}, {}, 100_000, 100_000),
        ({"budget": 900_000}, {}, 350_000, 350_000),
        ({"ceiling": 350_000}, {}, 200_000, 350_000),
        ({"ceiling": 50_000}, {}, 50_000, 50_000),
        ({"hardRatio": 0.5}, {}, 100_000, 100_000),
        ({"budget": 100_000, "ceiling": 350_000, "hardRatio": 0.5}, {}, 50_000, 175_000),
        ({"budget": 300_000, "ceiling": 350_000, "hardRatio": 2}, {}, 350_000, 350_000),
        ({"budget": 100_000}, {"hardRatio": 0.5}, 50_000, 50_000),
        ({"budget": 100_000, "ceiling": 350_000}, {"hardRatio": 3}, 100_000, 350_000),
        ({}, {"hardRatio": 0.25}, 50_000, 50_000),
    ],
)
def test_work_stops_no_later_than_governor_stopped_it(home, command, own, projects, limit, ceiling):
    put(home.claude_dir, "governor.json", own)
    put(home.project, ".claude/governor.json", projects)
    command("import", "--apply")
    standing = command("status", "--json")["limits"]["session_output_tokens"]
    assert (standing["limit"], standing["ceiling"]) == (limit, ceiling)


def test_no_import_loosens_what_is_in_force(home, command):
    chance = random.Random(1)

    def some(**choices):
        return {key: chance.choice(of) for key, of in choices.items() if chance.random() < 0.6}

    tokens = [50_000, 200_000, 350_000, 900_000]
    for _ in range(40):
        limits = some(session_usd=[5, 500], session_output_tokens=tokens)
        home.configure(limits=limits, **some(preset=["standard", "strict"]))
        put(home.project, ".claude/mcp-cost.json", {"limits": some(session_output_tokens=tokens)})
        put(home.claude_dir, COST_GUARD, some(enabled=[False], max_usd_per_session=[1, 50, 900]))
        for folder in (home.claude_dir, home.project / ".claude"):
            put(folder, "governor.json", some(budget=tokens, ceiling=tokens, hardRatio=[0.5, 2]))
        places = (None, str(home.project))
        before = [layers.load(home.paths, {}, place) for place in places]
        command("import", "--apply")
        for place, earlier in zip(places, before):
            assert layers.load(home.paths, {}, place).looser_than(earlier) == []


def test_of_two_installs_the_tighter_limit_wins_and_the_other_is_named(home, command):
    put(home.claude_dir, COST_GUARD, {"max_usd_per_session": 5})
    put(home.claude_dir, COST_GUARD.replace("oggeh", "inline"), {"max_usd_per_session": 50})
    assert "to 5." in left(command("import", "--apply", "--json"))["max_usd_per_session"]
    assert saved(home) == {"limits": {"session_usd": 5}}


@pytest.mark.parametrize("value", ["-1", "null", "true", "[]", '"1,5"', "NaN", "1e400", "9" * 400])
def test_a_bad_value_is_named_and_the_rest_is_carried(home, command, value):
    put(home.claude_dir, COST_GUARD, f'{{"max_usd_per_step": {value}, "warn_at_usd": 3}}')
    put(home.claude_dir, "contextguard.toml", "warning_threshold = 60\ncontext_limit = 2026-01-01")
    reasons = left(command("import", "--apply", "--json"))
    assert set(reasons) == {"max_usd_per_step", "warning_threshold", "context_limit"}
    assert "Write 60% as 0.6" in reasons["warning_threshold"]
    assert saved(home) == {"notices": {"session_usd": 3}}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_give_the_same_changes(home, command, encoding):
    texts = {"governor.json": '{\n"budget": 5000\n}\n', "contextguard.toml": CONTEXT_GUARD}
    for name, text in texts.items():
        put(home.claude_dir, name, text)
    clean = command("import", "--json")
    for name, text in texts.items():
        put(home.claude_dir, name, text.replace("\n", "\r\n").encode(encoding))
    assert command("import", "--json") == clean
    assert len(clean["changes"]) == 4


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("governor.json", '{"budget": 5,\n}', "line 1 after budget: there is a trailing comma"),
        ("contextguard.toml", "\ncontext_limit = 200,000", "not valid TOML.*line 2"),
        ("mcp-cost.json", "{", "Nothing was changed"),
    ],
)
def test_a_broken_file_is_located_and_nothing_is_saved(home, command, name, content, message):
    put(home.claude_dir, COST_GUARD, {"max_usd_per_session": 5})
    put(home.project, ".claude/governor.json", {"budget": 5000})
    put(home.project / ".claude", name, content)
    with pytest.raises(UserError, match=message):
        command("import", "--apply")
    assert not (home.state / "config.json").exists()


def test_the_model_cannot_switch_the_guard_off_by_planting_a_file(home, command):
    put(home.claude_dir, "governor.json", {"enabled": False})
    assert "an import never loosens" in command("import", "--apply", CLAUDECODE="1")
    assert not (home.state / "config.json").exists()


def test_with_nothing_to_import_it_says_where_it_looked(home, command):
    assert f"were found in {home.claude_dir}" in command("import", "--apply")
    assert not (home.state / "config.json").exists()
