"""`run` as a wrapper of any command. With Claude Code in it, see tests/e2e/test_jobs.py."""

import json
import signal
import subprocess
import sys

import pytest

from mcp_cost.core.job import VARIABLE
from mcp_cost.errors import UserError
from mcp_cost.features.jobs.outcome import Outcome, Stop
from mcp_cost.features.jobs.summary import Summary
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
    fine, stopped = Outcome("a", 1, None, None), Outcome("b", 1, Stop("loop", "A loop."), None)
    cases = ([fine], [fine, stopped], [stopped, Outcome("c", 1, None, "No hooks.")])
    assert [Summary("j", 5, runs, 1, None).exit_code for runs in cases] == [1, 3, 4]


def test_text_in_the_markdown_stays_text():
    run = Outcome("a|b\n# <img>", 1, Stop("team", "At [x](y) @all."), None)
    page = Summary("j", 5, [run], 0, None).to_markdown()
    assert r"| a\|b \# \<img\> |" in page
    assert r"At \[x\](y) \@all." in page
