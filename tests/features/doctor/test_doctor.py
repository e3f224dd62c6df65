"""`doctor`."""

import json

import pytest

from mcp_cost import clock
from mcp_cost.apps.claude_code import selftest
from mcp_cost.core.job import VARIABLE, Job
from mcp_cost.features.doctor import checks
from mcp_cost.guard.metering import CAP_IGNORED_TEXT
from mcp_cost.money import microcents
from tests.support.lines import MODEL, NOON_MS, response
from tests.support.relay import Relay

ENABLED = {"enabledPlugins": {"mcp-cost@mcp-cost": True}}


def install(home, **settings):
    (home.claude_dir / "settings.json").write_text(json.dumps({**ENABLED, **settings}))


def examine(home, now_ms=NOON_MS, project=None):
    return checks.examine_from_outside(home.env, str(project or home.project), now_ms)


@pytest.mark.parametrize(
    ("settings", "config", "fault"),
    [
        ({}, {}, None),
        ({"disableAllHooks": True}, {}, "disableAllHooks is set"),
        ({"enabledPlugins": {"mcp-cost@mcp-cost": False}}, {}, "the plugin is disabled"),
        ({"enabledPlugins": {}}, {}, "not installed"),
        ({}, {"mode": "off"}, "limits stop nothing"),
    ],
)
@pytest.mark.thorough(first=2)
def test_doctor_exits_non_zero_when_enforcement_is_not_working(home, settings, config, fault):
    install(home, **settings)
    home.configure(**config)
    done = home.cli("doctor")
    assert done.returncode == (1 if fault else 0)
    assert (fault or "a scratch session over its limit was stopped") in done.stdout


def test_doctors_self_test_fails_when_the_installed_plugin_cannot_stop(home):
    install(home)
    (home.claude_dir / "mcp-cost-plugin/hooks").mkdir(parents=True)
    (home.claude_dir / "mcp-cost-plugin/hooks/run.sh").write_text("exit 0\n")
    assert "FAILURE  self-test: Claude Code: the hook let it through" in home.cli("doctor").stdout


def test_doctor_gives_each_values_source_and_names_unpriced_models(home):
    home.limit(step_usd=3)
    home.append(response(1, model="odd\x1b[31m"))
    home.scan()
    env = {"MCP_COST_DAY_USD": "9"}
    config = json.loads(home.cli("doctor", "--json", env=env).stdout)["config"]
    sources = [config[f"limits.{name}_usd"]["source"] for name in ("step", "day", "session")]
    assert sources == ["user", "environment", "preset"]
    assert "unpriced models: odd[31m" in home.cli("doctor").stdout


def test_a_job_that_has_ended_neither_counts_as_an_install_nor_lends_its_settings(home):
    Relay(home, env={VARIABLE: Job(NOON_MS, 1, microcents(1)).id}).request(0.1)
    view, findings = examine(home)
    assert checks.render(findings, view).startswith("One step is left")
    assert checks.config(view)["limits.session_usd"] == {"value": 100, "source": "preset"}


def test_it_judges_this_folder_and_not_that_of_the_last_session(home):
    install(home)
    Relay(home).request(0.1)
    other = home.root / "other"
    (other / ".claude").mkdir(parents=True)
    (other / ".claude/settings.json").write_text('{"disableAllHooks": true}')
    assert any("disableAllHooks" in found.text for found in examine(home, project=other)[1])


@pytest.mark.parametrize(("past", "days", "warned"), [(0, 0, False), (1, 29, True), (1, 31, False)])
def test_it_warns_for_a_month_after_an_answer_ran_past_its_max_tokens(home, past, days, warned):
    home.limit(session_usd=0.3)
    relay = Relay(home)
    request = {"model": MODEL, "prompt_tokens": 100}
    cap = relay.send("Request", ticket="live:capped", **request)["cap"]
    relay.end("live:capped", (cap + past) / 100_000)
    findings = examine(home, relay.now_ms + days * clock.DAY_MS)[1]
    assert [f.level for f in findings if CAP_IGNORED_TEXT in f.text] == ["warning"] * warned


def held(home, **env):
    findings = checks.examine_from_outside({**home.env, **env}, str(home.project), NOON_MS)[1]
    return next(found.text for found in findings if found.name == "limits")


@pytest.mark.parametrize(
    ("organisation", "env", "expected"),
    [
        ("claude_max", {}, "shortened to fit"),
        ("claude_team", {}, "CLAUDE_CODE_MAX_OUTPUT_TOKENS"),
        ("claude_team", {"CLAUDE_CODE_USE_BEDROCK": "1"}, "shortened to fit"),
        (None, {"CLAUDE_CODE_SUBSCRIPTION_TYPE": "enterprise"}, "cannot be shortened"),
    ],
)
def test_it_says_how_limits_hold_under_this_login_before_any_session(
    home, monkeypatch, organisation, env, expected
):
    monkeypatch.setattr(selftest, "run", lambda *_: None)
    install(home)
    account = {"oauthAccount": {"organizationType": organisation}}
    (home.claude_dir / ".claude.json").write_text(json.dumps(account))
    assert expected in held(home, **env)


def test_it_says_how_limits_hold_by_managed_settings_the_last_session_and_faults(home, monkeypatch):
    monkeypatch.setattr(selftest, "run", lambda *_: None)
    install(home)
    managed = home.claude_dir / "remote-settings.json"
    managed.write_text('{"cleanupPeriodDays": 60}')
    assert "cannot be shortened" in held(home)
    managed.write_text(json.dumps(ENABLED))
    assert "shortened to fit" in held(home)
    home.hook("UserPromptSubmit", prompt="go")
    assert "one response can pass a limit" in held(home)
    install(home, disableAllHooks=True)
    assert "nothing is held" in held(home)


def test_it_fails_on_a_config_that_would_stop_a_new_session_and_tells_of_the_fault(home):
    install(home)
    home.state.mkdir()
    (home.state / "config.json").write_text('{"limits": {"sesion_usd": 5}}')
    home.hook("UserPromptSubmit", prompt="go")
    levels = {found.name: found.level for found in examine(home, clock.now_ms())[1]}
    assert (levels["config"], levels["fault"]) == ("failure", "warning")
