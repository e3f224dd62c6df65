"""`run` around the real Codex, Gemini CLI and OpenCode, with nothing installed in them."""

import json

import pytest

from tests.support import apps_rig
from tests.support.apps_rig import say, shell

# The price of a million tokens of its usual model's answers, and a cap that fits one of them.
APPS = {"codex": (40, 12), "gemini": (12, 1), "opencode": (10, 1)}


def job(home, app, shares, line='"$@"'):
    """A script starts the app by name. Each answer costs its share of the cap."""
    price, cap = APPS[app]
    home.limit(rate_usd_per_min=None)
    lengths = (round(share * cap / price * 1e6) for share in shares)
    script = [*(shell(f"echo {n}", input=1, output=n) for n in lengths), say("finished")]
    (home.project / "job.sh").write_text(f"{line}; exit 0")
    wrapper = ["mcp-cost", "run", "--usd", cap, "--summary", "s.json", "sh", "job.sh"]
    done = apps_rig.run(app, script, home.root, wrapper=wrapper)
    served = sum(one["usage"]["output"] for one in done.requests if one["script"] != "side")
    return done, served * price / 1e6 / cap, json.loads((home.project / "s.json").read_text())


@pytest.mark.parametrize("app", APPS)
@pytest.mark.thorough
def test_a_runaway_is_stopped_within_the_cap_and_exits_3(home, app):
    done, share, summary = job(home, app, [0.3, 0.02, 0.3, 0.4, 0.4, 0.4])
    assert (done.returncode, summary["guarded"], 0.5 < share <= 1) == (3, True, True), done.stderr


@pytest.mark.parametrize("app", APPS)
@pytest.mark.thorough
def test_good_work_finishes_and_exits_0(home, app):
    done, _, summary = job(home, app, [0.02, 0.1])
    assert (done.returncode, "finished" in done.stdout) == (0, True), done.stderr
    assert (summary["guarded"], summary["usd"] >= 0.12 * APPS[app][1]) == (True, True)


@pytest.mark.parametrize(
    ("app", "line"),
    [("codex", 'shift; ../bin/codex "$@"'), ("opencode", '"$@" --pure')],
    ids=["codex", "opencode"],
)
@pytest.mark.thorough
def test_one_that_gets_past_the_hooks_exits_4(home, app, line):
    done, _, summary = job(home, app, [0.02], line)
    assert (done.returncode, "without the guard" in summary["unguarded_reason"]) == (4, True)
