"""`run` as a wrapper of any command. With Claude Code in it, see tests/e2e/test_jobs.py."""

import json
import os
import shlex
import signal
import subprocess
import sys
from contextlib import chdir
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from mcp_cost.cli.app import cli
from mcp_cost.core.job import VARIABLE
from mcp_cost.errors import UserError
from mcp_cost.features.jobs.outcome import JobSummary, Refusal, RunOutcome
from tests.support.home import REPO


def test_input_output_and_the_exit_status_pass_through(home):
    page = home.root / "page.md"
    page.write_text("An earlier step.\n")
    command = ("sh", "-c", 'cat; echo "$1" >&2; exit 7', "sh", "--usd")
    options = {"input": "héllo\n", "env": {"GITHUB_STEP_SUMMARY": str(page)}}
    done = home.cli("run", "--usd", "$5", "--summary", "job.json", "--", *command, **options)
    assert (done.returncode, done.stdout, done.stderr.split("\n")[0]) == (7, "héllo\n", "--usd")
    summary = json.loads((home.project / "job.json").read_text())
    assert summary.items() >= {"cap_usd": 5, "usd": 0, "exit_code": 7, "runs": []}.items()
    assert page.read_text().startswith("An earlier step.\n### mcp-cost: \\$0.00 of \\$5.00")


@pytest.mark.parametrize(("trap", "code"), [("trap 'exit 9' TERM", 9), (":", 128 + signal.SIGTERM)])
def test_a_signal_reaches_the_command(home, trap, code):
    script = f"{trap}; echo ready; while :; do sleep 0.02; done"
    command = [sys.executable, "-m", "mcp_cost", "run", "--usd", "1", "sh", "-c", script]
    env = {**home.env, "PYTHONPATH": str(REPO)}
    with subprocess.Popen(command, env=env, cwd=home.project, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        job.terminate()
        assert job.wait(30) == code


@pytest.mark.parametrize(
    ("usd", "env", "says"),
    [("0", {}, "above 0"), ("five", {}, "not an amount"), ("1", {VARIABLE: "1-2-3"}, "one cap")],
)
def test_what_cannot_be_capped_is_not_started(home, command, usd, env, says):
    with pytest.raises(UserError, match=says):
        command("run", "--usd", usd, "touch", "started", **env)
    assert not (home.project / "started").exists()


def test_a_missing_command_exits_as_in_a_shell(home):
    done = home.cli("run", "--usd", "1", "no-such-program")
    assert (done.returncode, "no-such-program cannot be run" in done.stderr) == (127, True)


def test_unguarded_outranks_a_stop_which_outranks_the_commands_status():
    fine, stopped = (
        RunOutcome("a", 1, None, None),
        RunOutcome("b", 1, Refusal("loop", "A loop."), None),
    )
    cases = ([fine], [fine, stopped], [stopped, RunOutcome("c", 1, None, "No hooks.")])
    assert [JobSummary("j", 5, runs, 1, None).exit_code for runs in cases] == [1, 3, 4]


def test_text_in_the_markdown_stays_text():
    run = RunOutcome("a|b\n# <img>", 1, Refusal("team", "At [x](y) @all."), None)
    page = JobSummary("j", 5, [run], 0, None).to_markdown()
    assert r"| a\|b \# \<img\> |" in page
    assert r"At \[x\](y) \@all." in page


def ended(home, *arguments, **env):
    """The summary and standard error of a job whose `claude` only leaves a mark."""
    (program := home.root / "claude").write_text("#!/bin/sh\ntouch started\nexit 9\n")
    program.chmod(0o700)
    env = {**home.env, "PATH": f"{home.root}:{home.env['PATH']}", **env}
    with chdir(home.project), patch.dict(os.environ, env, clear=True), patch("signal.signal"):
        done = CliRunner().invoke(cli, ["run", "--usd", "1", "--summary", "s.json", *arguments])
    summary = json.loads((home.project / "s.json").read_text())
    assert done.exit_code == summary["exit_code"]
    assert (home.project / "started").exists() == (summary["command_exit_code"] == 9)
    return summary, done.stderr


def in_settings(home, **settings):
    (home.project / ".claude").mkdir()
    (home.project / ".claude/settings.json").write_text(json.dumps(settings))


NO_HOOKS = {"disableAllHooks": True}


@pytest.mark.parametrize(
    ("line", "settings", "env", "cause"),
    [
        ("claude -p go --bare", {}, {}, "--bare"),
        ("timeout 5m env A=1 claude --safe-mode", {}, {}, "--safe-mode"),
        ("bash -ec 'claude --bare -p \"a; b\" | tee out'", {}, {}, "--bare"),
        ("claude -p go", {}, {"CLAUDE_CODE_SIMPLE": "1"}, "CLAUDE_CODE_SIMPLE"),
        ("claude -p go", NO_HOOKS, {}, "disableAllHooks in /"),
        (f"claude --settings='{json.dumps(NO_HOOKS)}'", {}, {}, "in --settings"),
    ],
)
def test_what_would_load_no_hooks_is_not_started(home, line, settings, env, cause):
    in_settings(home, **settings)
    summary, said = ended(home, "--", *shlex.split(line), **env)
    assert (summary["exit_code"], summary["guarded"], summary["command_exit_code"]) == (
        4,
        False,
        None,
    )
    assert cause in said
    assert "--proxy" in said


@pytest.mark.parametrize(
    "line",
    [
        "claude --setting-sources user -p -- --bare",
        "claude --settings '{\"disableAllHooks\": false}'",
        "claude --version",
        "sh -c 'claude --setting-sources user; status=$?; : --bare; exit $status'",
    ],
)
def test_what_only_looks_so_is_started(home, line):
    in_settings(home, **NO_HOOKS)
    assert ended(home, "--", *shlex.split(line))[0]["exit_code"] == 9


def test_a_job_in_which_nothing_was_held_says_so(home):
    summary, said = ended(home, "true")
    assert (summary["exit_code"], summary["command_exit_code"]) == (0, 0)
    assert "--proxy" in said


@pytest.mark.parametrize(
    ("settings", "env", "cause"),
    [
        ({"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}}, {}, "ANTHROPIC_BASE_URL in /"),
        ({"env": {"CLAUDE_CODE_USE_VERTEX": "1"}}, {}, "CLAUDE_CODE_USE_VERTEX in /"),
        ({}, {"CLAUDE_CODE_USE_BEDROCK": "true"}, "CLAUDE_CODE_USE_BEDROCK in its environment"),
    ],
)
def test_what_would_go_round_the_proxy_is_not_started(home, settings, env, cause):
    in_settings(home, **settings)
    summary, said = ended(home, "--proxy", "claude", "--bare", **env)
    assert (summary["exit_code"], summary["command_exit_code"], cause in said) == (4, None, True)


def test_a_guard_that_cannot_run_shows_in_the_exit_status(home):
    hook = (
        'cp -R "$CLAUDE_CODE_PLUGIN_DIRS" p; rm p/mcp_cost; sh p/hooks/run.sh hook claude-code Stop'
    )
    summary, said = ended(home, "sh", "-c", f"sleep 0.02; {hook} < /dev/null")
    assert (summary["exit_code"], summary["command_exit_code"]) == (3, 0)
    assert (summary["limit"], "could not run" in said) == ("on_error", True)


def test_a_job_does_not_start_without_its_ledger(home):
    (home.state / "ledger.db").mkdir(parents=True)
    summary, said = ended(home, "claude")
    assert (summary["exit_code"], summary["limit"], summary["usd"]) == (3, "on_error", 0)
    assert "the ledger cannot be used" in said
