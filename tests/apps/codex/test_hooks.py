"""Codex's hooks on the real guard and ledger, with the clock passed in."""

import json
import os

import pytest

from mcp_cost import processes
from mcp_cost.apps import driver
from mcp_cost.apps.codex import invocation, thread
from mcp_cost.apps.codex.hooks import CodexHooks
from mcp_cost.guard.guard import Guard
from tests.support.lines import NOON_MS

USD_PER_TOKEN = 40e-6  # The longest answer costs $5.12.
WINDOW = {"used_percent": 12, "window_minutes": 300, "resets_at": 4_000_000_000}


class Ended(Exception):
    pass


class Held(BaseException):
    pass


class Codex:
    def __init__(self, home, monkeypatch, command="exec", session="s"):
        self.home, self.session, self.now_ms, self.count, self.told = home, session, NOON_MS, 0, []
        self.env = {**home.env, "MCP_COST_APP_PID": str(os.getpid())}
        self.rollout = home.root / f"{session}.jsonl"
        monkeypatch.setattr(processes, "arguments", lambda _: ["codex", "-m", "e", command])
        monkeypatch.setattr(CodexHooks, "_tell", lambda _, text: self.told.append(text))
        monkeypatch.setattr(CodexHooks, "_end_the_run", self._end)
        self.write("task_started")

    def _end(self):
        raise Ended

    def write(self, kind, outer="event_msg", **payload):
        line = {"type": outer, "payload": {"type": kind, **payload}}
        with self.rollout.open("a") as file:
            print(json.dumps(line, separators=(",", ":")), file=file)

    def hook(self, name, **fields):
        def after(wait_ms):
            self.now_ms += 1 + 100 * wait_ms
            if self.now_ms > began_ms + 100_000:
                raise Held
            return self.now_ms

        given = {"hook_event_name": name, "session_id": self.session, "model": "gpt-6.3-astra"}
        given |= {"cwd": str(self.home.project), "transcript_path": str(self.rollout), **fields}
        hooks, began_ms = CodexHooks(self.env), self.now_ms
        hooks.source.scans = False
        guard = Guard(self.env, hooks.source)
        try:
            return driver.respond(guard, hooks, name, json.dumps(given).encode(), after)
        finally:
            guard.storage.close()

    def request(self, usd, status="completed", **fields):
        self.count += 1
        fields["request_id"] = f"{self.session}{self.count}"
        self.hook("PreModelRequest", **fields)
        usage = {"input_tokens": 1, "output_tokens": round(usd / USD_PER_TOKEN)} if usd else None
        answer = {"status": status, "token_usage": usage, "response_id": fields["request_id"]}
        self.hook("PostModelRequest", **fields, **answer)

    def tool(self, command="true", name="PostToolUse", tool="Bash"):
        given = {"tool_name": tool, "tool_input": {"command": command}, "tool_response": ""}
        return self.hook(name, tool_use_id=f"call{self.now_ms}", **given)

    def log_in(self, mode):
        (self.home.root / "home/.codex").mkdir(exist_ok=True)
        (self.home.root / "home/.codex/auth.json").write_text(json.dumps({"auth_mode": mode}))


@pytest.fixture
def start(home, monkeypatch):
    return lambda *given: Codex(home, monkeypatch, *given)


@pytest.mark.parametrize("key", ["step", "session", "day", "month", "project_month"])
def test_each_limit_ends_a_headless_run_when_the_longest_answer_does_not_fit(home, start, key):
    home.limit(**{f"{key}_usd": 8})
    codex = start()
    codex.hook("UserPromptSubmit", prompt="go")
    for usd in (2, 0.5, 1):
        codex.request(usd)
    with pytest.raises(Ended):
        codex.request(0.01)
    assert home.ledger_usd() == pytest.approx(3.5, abs=0.001)
    assert "$8" in codex.told[-1]


def test_a_person_is_told_how_to_go_on_before_the_request_is_held(home, start):
    home.limit(session_usd=8)
    codex = start("app-server")
    codex.request(1)
    assert codex.tool() == {}
    codex.request(3)
    for said in (codex.tool("ls"), codex.hook("UserPromptSubmit", prompt="more")):
        assert "extend --session s`" in said["systemMessage"]
        assert "decision" not in said
    with pytest.raises(Held):
        codex.request(0.01)


def test_at_a_stop_a_persons_request_is_held_and_their_next_prompt_refused(home, start):
    home.configure(on_limit="stop", limits={"session_usd": 8})
    codex = start("app-server")
    codex.request(4)
    assert "Stopped" in codex.tool()["systemMessage"]
    with pytest.raises(Held):
        codex.request(0.01)
    assert codex.hook("UserPromptSubmit", prompt="more")["decision"] == "block"


def test_a_subagent_at_its_own_limit_is_held_and_its_parent_told_and_let_go_on(home, start):
    home.limit(subagent_usd=6)
    codex = start()
    codex.request(2, agent_id="a")
    with pytest.raises(Held):
        codex.request(2, agent_id="a")
    context = codex.tool(tool="collaborationwait_agent")["hookSpecificOutput"]["additionalContext"]
    assert "do not wait for it" in context
    codex.request(1)
    assert (home.ledger_usd(), len(codex.told)) == (pytest.approx(3, abs=0.001), 1)


def test_sessions_of_one_daemon_do_not_take_on_each_others_limits(home, start):
    home.limit(session_usd=6)
    start("app-server", "first").request(1)
    home.limit(session_usd=50)
    second = start("app-server", "second")
    second.request(5)
    second.request(5)
    assert home.ledger_usd() == pytest.approx(11, abs=0.001)


@pytest.mark.parametrize(("status", "charged"), [("cancelled", True), ("failed", False)])
def test_a_request_that_is_broken_off_is_charged_and_one_that_is_refused_is_not(
    home, start, status, charged
):
    start().request(0, status)
    assert (0 < home.ledger_usd() < 1) == charged


@pytest.mark.parametrize(
    ("login", "limits", "payer"),
    [
        ("chatgpt", None, "plan"),
        ("chatgpt", {}, "unknown"),
        ("apikey", None, "api"),
        (None, None, "unknown"),
        (None, {"primary": WINDOW}, "plan"),
        ("chatgpt", {"plan_type": "self_serve_business_usage_based"}, "credits"),
        (
            "chatgpt",
            {"primary": {**WINDOW, "used_percent": 100}, "credits": {"has_credits": True}},
            "credits",
        ),
    ],
)
def test_the_payer_is_the_logins_until_a_response_has_told(home, start, login, limits, payer):
    codex = start()
    if login:
        codex.log_in(login)
    if limits is not None:
        codex.write("token_count", rate_limits=limits)
    codex.request(1)
    assert home.db.execute("SELECT payer FROM charges").fetchall() == [(payer,)]


def test_a_plans_windows_are_passed_on_by_their_length(start):
    codex = start()
    weekly = {**WINDOW, "window_minutes": 10_079, "used_percent": 40}
    codex.write("token_count", rate_limits={"primary": weekly, "secondary": WINDOW})
    given = {"token_usage": {"output_tokens": 1}, "transcript_path": str(codex.rollout)}
    (response,) = CodexHooks(codex.env).events("PostModelRequest", given)
    shares = [(one.kind, one.percent) for one in response.report.shares]
    assert shares == [("seven_day", 40), ("five_hour", 12)]


def test_the_next_prompt_is_sized_from_the_rollout_and_no_tool_can_forge_it(start):
    codex = start()
    codex.write("thread_settings_applied", thread_settings={"service_tier": "priority"})
    codex.write("message", "response_item", text="x" * 22_000)
    first = thread.read(codex.rollout)
    codex.write(None, "token_usage_record")
    forged = '\n{"type":"event_msg","payload":{"type":"thread_settings_applied"}}\n'
    codex.write("output", "response_item", text=forged, image="data:image/png;" + "A" * 900_000)
    second = thread.read(codex.rollout)
    assert (first.afresh, first.added) == (True, pytest.approx(10_000, abs=100))
    assert (second.afresh, second.added) == (False, pytest.approx(10_000, abs=100))
    assert second.tier == "priority"


@pytest.mark.parametrize(
    ("tool", "command", "denied"),
    [
        ("Bash", "codex exec --ignore-user-config go", True),
        ("Bash", "codex -c features.hooks=false exec go", True),
        ("Bash", "codex features disable hooks", True),
        ("Bash", "codex exec 'fix the hooks'", False),
        ("apply_patch", "*** Update File: ~/.codex/config.toml\n+hooks = false\n", True),
        ("apply_patch", "*** Update File: ~/.claude/mcp-cost/config.json\n+{}\n", True),
        ("apply_patch", "*** Update File: ~/.codex/config.toml\n+model = 'gpt-5'\n", False),
    ],
)
def test_a_call_that_would_switch_the_guard_off_is_denied(start, tool, command, denied):
    assert ('"deny"' in json.dumps(start().tool(command, "PreToolUse", tool))) == denied


@pytest.mark.parametrize(
    ("line", "expected"),
    [("-c a=b --model=e e go", "e"), ("-m exec resume", "resume"), ("-- exec", ""), ("", "")],
)
def test_an_options_value_is_not_taken_for_the_subcommand(line, expected):
    assert invocation.subcommand(line.split()) == expected
