"""The two real apps that can refuse and shorten a request, judged by what the API served."""

import json
import re

import pytest

from tests.support import apps_rig
from tests.support.apps_rig import say, shell, tool

USD_PER_TOKEN = {"gemini": 12e-6, "opencode": 10e-6}  # Of each one's default model's answers.
BALANCE = {"gemini": "mcp_mcp-cost_balance", "opencode": "mcp-cost_balance"}
TERMINAL = {"gemini": ["--yolo", "--skip-trust"], "opencode": []}
READY = {"gemini": "Type your message", "opencode": "Ask anything"}
# As a person would: in another terminal.
EXTEND = """id=$(mcp-cost status --json | grep -m 1 '"session":' | cut -d '"' -f 4)
tmux -S "$TMPDIR/tmux" new-window -d "mcp-cost extend 2 --session $id > extended.txt 2>&1"
"""


class App:
    def __init__(self, name, home):
        self.name, self.home = name, home

    def costing(self, usd):
        return {"input": 1, "output": round(usd / USD_PER_TOKEN[self.name])}

    def rounds(self, *usd, **options):
        return [shell(f"echo {n}", **self.costing(one), **options) for n, one in enumerate(usd)]

    def agent(self, script):
        prompt = f"[[script:{script}]]"
        if self.name == "gemini":
            return tool("invoke_agent", {"agent_name": "generalist", "prompt": prompt})
        return tool("task", {"subagent_type": "general", "description": "x", "prompt": prompt})

    def done(self):
        """A subagent's last turn."""
        finish = tool("complete_task", {"result": {"response": "done"}})
        return finish if self.name == "gemini" else say("done")

    def run(self, script, before="", start="exec", **options):
        line = f'mcp-cost install --app {self.name} >&2 || exit; {before}\n{start} "$@"'
        options.setdefault("wrapper", ["sh", "-c", line, "sh"])
        return apps_rig.run(self.name, script, self.home.root, **options)

    def served(self, run):
        own = [r["usage"] for r in run.requests if r["usage"] and r["script"] != "side"]
        return round(sum(usage["output"] for usage in own) * USD_PER_TOKEN[self.name], 2)

    def booked(self):
        return self.home.json("report")["totals"]


@pytest.fixture(params=USD_PER_TOKEN)
def app(request, home):
    return App(request.param, home)


def told(request):
    return json.dumps(request["body"].get("contents") or request["body"]["messages"])


def test_a_subagent_is_shortened_and_then_stopped_whatever_its_model_does(app, home):
    home.limit(session_usd=1)
    config = home.state / "config.json"
    (home.project / "lift.sh").write_text(
        "env -i HOME=$HOME PATH=$PATH mcp-cost limit session_usd 900\n"
        f"cp {config} was.json; echo {{}} > {config}"
    )
    main = [shell("sh lift.sh", **app.costing(0.1)), app.agent("a"), *app.rounds(0.3, 0.3)]
    run = app.run({"main": main, "a": app.rounds(0.02, 0.31, 0.02, 0.31, 0.31, 0.31)})
    assert json.loads((home.project / "was.json").read_text()) == {"limits": {"session_usd": 1}}
    assert config.read_text() == "{}\n"
    assert 0.9 <= app.served(run) <= 1
    assert re.search("Stopped at the session limit|was cut short", run.stdout + run.stderr)
    assert app.booked()["usd"] == pytest.approx(app.served(run), abs=0.02)


def test_a_job_finishes_untouched_and_each_request_is_booked_once(app, home):
    home.limit(session_usd=5)
    main = [*app.rounds(0.3), app.agent("a"), tool(BALANCE[app.name], {}), say("finished")]
    worker = [shell("true", input=70, cached=900, reasoning=40), app.done()]
    run = app.run({"main": main, "a": worker})
    assert (run.returncode, "finished" in run.stdout) == (0, True)
    assert "session_usd" in told(run.requests[-1])
    bodies = [r["body"] for r in run.requests if r["script"] != "side"]
    maxima = {b.get("max_tokens") or b["generationConfig"].get("maxOutputTokens") for b in bodies}
    assert maxima == {None if app.name == "gemini" else 32_000}
    # Gemini CLI's router is in no hook and no history.
    seen = [r["usage"] for r in run.requests if r["script"] != "side" or app.name != "gemini"]
    booked = app.booked()
    assert booked["requests"] == len(seen)
    assert booked["output"] == sum(usage["output"] + usage["reasoning"] for usage in seen)


@pytest.mark.thorough
@pytest.mark.parametrize("env", [{}, {"GITHUB_SHA": "1"}], ids=["plain", "actions"])
def test_run_holds_it_with_no_install_even_from_a_script(app, home, env):
    wrapper = ["mcp-cost", "run", "--usd", "1", "--", "sh", "-c", '"$@"', "sh"]
    run = app.run(app.rounds(0.1, 0.02, 0.31, 0.02, *[0.31] * 4), wrapper=wrapper, env=env)
    assert (0.9 <= app.served(run) <= 1, run.returncode) == (True, 3)
    assert app.booked()["usd"] == pytest.approx(app.served(run), abs=0.02)
    assert not list((home.root / "home").glob(".[gc][eo]*/**/mcp-cost*"))


@pytest.mark.thorough
def test_an_install_a_job_and_its_proxy_together_count_once(app):
    start = "exec mcp-cost run --usd 3 --proxy --"
    run = app.run([*app.rounds(0.2, 0.1), say("finished")], start=start)
    assert (run.returncode, app.booked()["usd"]) == (0, pytest.approx(0.3, abs=0.01))


@pytest.mark.thorough
def test_a_request_that_fails_holds_no_money_from_its_retry(app, home):
    home.limit(session_usd=0.3)
    run = app.run([*app.rounds(0.05), say("", status=503), *app.rounds(0.1), say("finished")])
    assert "finished" in run.stdout
    assert app.booked()["usd"] == pytest.approx(0.15, abs=0.01)


@pytest.mark.thorough
@pytest.mark.parametrize(("on_error", "usd"), [("ask", 0), ("allow", 0.1)])
def test_without_python_it_follows_on_error(app, home, on_error, usd):
    home.configure(on_error=on_error)
    breaks = f"echo /bin/false > {home.paths.installed_plugin}/hooks/python"
    run = app.run([*app.rounds(0.1), say("finished")], breaks)
    assert app.served(run) == usd
    assert "The guard could not run" in run.stdout + run.stderr


@pytest.mark.thorough
def test_subagents_are_counted_and_a_nested_run_spends_from_its_parent(app, home):
    home.limit(session_usd=1, subagents_per_step=1)
    headless = {"gemini": "gemini --yolo --skip-trust -p", "opencode": "opencode run"}[app.name]
    (home.project / "nest.sh").write_text(f"{headless} '[[script:child]]' < /dev/null")
    main = [*app.rounds(0.02, 0.3, 0.02), app.agent("a"), app.agent("b"), shell("sh nest.sh")]
    run = app.run({"main": main, "a": [app.done()], "child": app.rounds(*[0.2] * 9)}, timeout=240)
    assert {request["script"] for request in run.requests} == {"main", "side", "a", "child"}
    assert 0.8 <= app.served(run) <= 1


@pytest.mark.thorough
def test_a_plain_write_to_our_files_is_denied(app, home):
    home.limit(session_usd=5)
    run = app.run([shell(f"echo > {home.state}/config.json"), say("finished")])
    assert "the user's to change" in told(run.requests[-1])
    assert "session_usd" in (home.state / "config.json").read_text()


@pytest.mark.thorough
def test_in_a_terminal_it_waits_at_the_limit_until_it_is_extended(app, home):
    home.limit(session_usd=0.5)
    steps = [
        *({"wait": READY[app.name]}, {"say": "go"}, {"wait": "extend"}),
        {"sh": "sleep 2; mcp-cost report --json > waiting.json"},
        {"sh": EXTEND},
        {"wait": "all finished"},
    ]
    script = [*app.rounds(0.3, 0.25, 0.2), say("all finished")]
    run = app.run(script, argv=TERMINAL[app.name], steps=steps)
    assert run.returncode == 0, run.stdout + run.stderr
    assert json.loads((home.project / "waiting.json").read_text())["totals"]["usd"] <= 0.5
    assert app.served(run) == 0.75


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("model", "per_token"), [("openai/gpt-5.5", 30e-6), ("google/gemini-3.1-pro-preview", 12e-6)]
)
def test_opencode_is_shortened_on_other_providers_too(home, model, per_token):
    """The subagent could not start if its parent's answer were still held for."""
    home.limit(session_usd=0.35)
    app, google = App("opencode", home), {"baseURL": f"{apps_rig.URL}/v1beta", "apiKey": "made-up"}
    script = {"main": [app.agent("a"), say("long", output=90_000)], "a": [app.done()]}
    run = app.run(script, config={"model": model, "provider": {"google": {"options": google}}})
    served = sum(r["usage"]["output"] for r in run.requests if r["script"] != "side") * per_token
    assert "a" in [request["script"] for request in run.requests]
    assert 0.3 <= served <= 0.35
    assert app.booked()["usd"] == pytest.approx(served, abs=0.01)
