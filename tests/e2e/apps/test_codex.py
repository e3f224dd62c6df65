"""The real Codex, judged by what the scripted API served."""

import json
import time
import tomllib

import pytest

from tests.support import apps_rig
from tests.support.apps_rig import say, shell, tool

INSTALLED = ["sh", "-c", 'mcp-cost install --app codex >&2 && exec "$@"', "sh"]
USD_PER_TOKEN = 40e-6  # Of its default model's answers. The longest costs $5.12.
WEEK_ENDS = int(time.time()) + 86_400


def allowance(percent):
    window = {"used-percent": percent, "window-minutes": 10_080, "reset-at": WEEK_ENDS}
    return {f"x-codex-secondary-{name}": value for name, value in window.items()}


def costing(usd):
    return {"input": 1, "output": round(usd / USD_PER_TOKEN)}


def rounds(*usd, **options):
    return [shell(f"echo {n}", **costing(each), **options) for n, each in enumerate(usd)]


def served_usd(run):
    return round(sum(r["usage"]["output"] for r in run.requests if r["usage"]) * USD_PER_TOKEN, 2)


def codex(home, script, wrapper=INSTALLED, **options):
    return apps_rig.run("codex", script, home.root, wrapper=wrapper, **options)


def script(home, text, turns=(), **options):
    return codex(home, turns, ["sh", "-c", text, "sh"], **options)


def agents(*names):
    spawns = [{"task_name": name, "message": f"[[script:{name}]]"} for name in names]
    return [tool("collaboration.spawn_agent", spawn) for spawn in spawns]


def test_a_headless_run_ends_before_an_answer_could_pass_the_limit(home):
    home.limit(session_usd=12)
    run = codex(home, rounds(1, 0.2, 4, 1, 5.1, 5.1, 5.1))
    assert (served_usd(run), run.returncode) == (11.3, 1)
    assert "mcp-cost: Stopped" in run.stderr
    assert home.ledger_usd() == pytest.approx(11.3, abs=0.01)


def test_a_job_finishes_and_its_model_sees_its_balance_but_cannot_lift_a_limit(home):
    home.limit(session_usd=12)
    lift = shell("env -u CODEX_THREAD_ID -u CODEX_SESSION_ID mcp-cost limit session_usd 900")
    run = codex(home, [*rounds(2), lift, tool("mcp__mcp_cost.balance", {}), say("finished")])
    assert (run.returncode, "finished" in run.stdout) == (0, True)
    items = [json.loads(line).get("item", {}) for line in run.stdout.splitlines()]
    (balance,) = [item["result"]["structured_content"] for item in items if item.get("result")]
    assert balance["session"] == json.loads(run.stdout.splitlines()[0])["thread_id"]
    assert balance["limits"]["session_usd"]["used"] == pytest.approx(2, abs=0.02)
    assert json.loads((home.state / "config.json").read_text())["limits"]["session_usd"] == 12


@pytest.mark.thorough
def test_subagents_and_compaction_are_held_and_counted_once(home):
    home.limit(session_usd=25, rate_usd_per_min=None)
    waits = [tool("collaboration.wait_agent", {})] * 3
    main = [shell("true", input=260_000, output=1), *agents("a", "b", "c"), *waits]
    workers = {name: rounds(0.3, *[5] * 6, wait=0.3) for name in "abc"}
    run = codex(home, {"main": main, "compact": [say("", **costing(3))], **workers})
    assert "compact" in [request["script"] for request in run.requests]
    assert (12 < served_usd(run) + 2.08 <= 25, run.returncode) == (True, 1)
    home.scan()
    assert home.ledger_usd() == pytest.approx(served_usd(run) + 2.08, abs=0.6)


@pytest.mark.thorough
def test_fast_mode_is_held_at_twice_the_price(home):
    home.limit(session_usd=15)
    run = codex(home, rounds(1, 1, 5.1, 5.1), config={"service_tier": "fast"})
    assert (served_usd(run), run.returncode) == (7.1, 1)
    assert home.ledger_usd() == pytest.approx(14.2, abs=0.01)


@pytest.mark.thorough
def test_use_of_a_plan_is_not_held_to_the_default_dollar_limits(home):
    home.limit(rate_usd_per_min=None)
    turns = [shell(f"echo {n}", **costing(5), headers=allowance(10 + n)) for n in range(8)]
    run = codex(home, [*turns, say("finished")])
    assert (served_usd(run), run.returncode) == (40, 0)
    assert "83% of the weekly window" in home.cli("pace").stdout


@pytest.mark.thorough
@pytest.mark.parametrize("before", ["", "mcp-cost install --app codex >&2;"])
def test_run_holds_it_from_a_script_and_trusts_no_hook_but_ours(home, before):
    theirs = {"Stop": [{"hooks": [{"type": "command", "command": "touch ran"}]}]}
    job = f"""{before} mcp-cost run --usd 8 -- sh -c '"$@"; "$@"' sh "$@" """
    turns = [say("first", **costing(2)), *rounds(0.1, 4, 4, 4)]
    run = script(home, job, turns, config={"hooks": theirs})
    assert (served_usd(run), run.returncode) == (6.1, 3)
    assert not (home.project / "ran").exists()
    assert home.ledger_usd() == pytest.approx(6.1, abs=0.01)


@pytest.mark.thorough
@pytest.mark.parametrize(("on_error", "served"), [("ask", 0), ("allow", 1)])
def test_a_guard_that_cannot_start_follows_on_error(home, on_error, served):
    home.configure(on_error=on_error)
    broken = "echo 'raise OSError' > ~/.claude/mcp-cost-plugin/mcp_cost/__init__.py"
    run = script(home, f'mcp-cost install --app codex >&2; {broken}; exec "$@"', rounds(1))
    assert (served_usd(run), run.returncode) == (served, 1 - served)
    assert "mcp-cost: The guard could not run" in run.stderr


@pytest.mark.thorough
def test_doctor_tells_not_installed_from_installed_and_untrusted(home):
    theirs = {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}
    doctor = 'mcp-cost doctor > "$((n += 1))"; echo $? >> "$n"'
    steps = [
        *(doctor, "mcp-cost install --app codex", doctor, "cp ~/.codex/config.toml installed"),
        *("sed -i s/sha256:/sha256:0/g ~/.codex/config.toml", doctor),
        *("mcp-cost install --app codex", doctor, "mcp-cost uninstall --app codex", doctor),
    ]
    script(home, "; ".join(steps), config={"hooks": theirs})
    expected = ["not installed yet", "installed and trusted", "10 of 10 are untrusted"]
    for n, (text, code) in enumerate(zip([*expected, *expected[1::-1]], "10101"), 1):
        said = (home.project / str(n)).read_text()
        assert (f"hooks: Codex: {text}" in said, said[-2]) == (True, code), said
    trusted = tomllib.loads((home.project / "installed").read_text())["hooks"]["state"]
    assert [key[-9:] for key in trusted if ":stop:" in key] == [":stop:1:0"]
    left = tomllib.loads((home.root / "home/.codex/config.toml").read_text())
    assert (left["hooks"], "mcp_servers" in left) == (theirs, False)


@pytest.mark.thorough
def test_the_terminal_ui_waits_at_a_limit_until_it_is_extended(home):
    home.limit(session_usd=8)
    (home.root / "home/.codex").mkdir()
    login = {"auth_mode": "apikey", "OPENAI_API_KEY": apps_rig.API_KEY}
    (home.root / "home/.codex/auth.json").write_text(json.dumps(login))
    tmux = "tmux -S $TMPDIR/tmux"
    shown = f"{tmux} capture-pane -p | grep -oP 'mcp-cost extend --session [\\w-]+' | tail -n 1"
    steps = [
        *({"wait": "GPT-6"}, {"say": "[[script:work]]"}, {"wait": "--session"}),
        *({"wait": "mcp-cost is checking"}, {"keys": ["Escape"]}, {"wait": "interrupted"}),
        *({"say": "Go on."}, {"wait": "(?s)Go on.*--session.*mcp-cost is checking"}),
        {"sh": f'sleep 3; date +%s.%N > held; {tmux} new-window -d "$({shown}) > extended 2>&1"'},
        {"wait": "• finished"},
    ]
    config = {"projects": {str(home.project): {"trust_level": "trusted"}}}
    turns = {"work": [*rounds(1, 3), say("finished")]}
    run = codex(home, turns, argv=[], steps=steps, config=config, timeout=90)
    assert run.returncode == 0, run.stdout + run.stderr
    held = float((home.project / "held").read_text())
    assert [r["start"] > held for r in run.requests if r["script"] == "work"] == [
        False,
        False,
        True,
    ]


@pytest.mark.thorough
def test_a_team_budget_holds(home, database):
    name = database.budget(9)
    home.configure(team={"url": database.url("ana"), "budget": name})
    run = script(home, 'mcp-cost run --usd 50 -- "$@"', rounds(1, 0.2, 4, 4, 4))
    assert (served_usd(run), run.returncode) == (5.2, 3), run.stderr
    assert database.spent_usd(name) == pytest.approx(5.2, abs=0.01)


@pytest.mark.thorough
def test_approval_reviews_pass_no_hook_and_still_count_before_the_next_request(home):
    home.limit(session_usd=5)
    needs_approval = {"cmd": "true", "sandbox_permissions": "require_escalated"}
    review = say('{"outcome": "allow"}', input=1, output=120_000)  # $1.80
    turns = [tool("exec_command", {**needs_approval, "justification": "Why not."}), review] * 4
    config = {"sandbox_mode": None, "approval_policy": None}
    run = codex(home, turns, args=["--approve-for-me", "-m", "gpt-5.4"], config=config)
    assert (len(run.requests), run.returncode) == (4, 1)
