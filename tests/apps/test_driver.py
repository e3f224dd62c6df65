"""The one driver of command hooks, with the payloads of Gemini CLI and of our OpenCode plugin."""

import json
import os
import random

import pytest

from mcp_cost import apps, clock
from mcp_cost.apps import driver, terminal
from mcp_cost.guard.guard import Guard

PRO = "gemini-3.1-pro-preview"  # $2 for a million tokens in, and $12 out.
CONFIG = {"temperature": 1, "topP": 0.95, "topK": 64}


class Waited(Exception):
    pass


class Session:
    def __init__(self, home, app):
        self.home, self.app, self.now_ms = home, app, clock.now_ms()
        self.chat = home.root / "chats/session.jsonl"
        self.chat.parent.mkdir(exist_ok=True)

    def send(self, name, meanwhile=None, **fields):
        """A request that is held back raises `Waited`, unless something happens `meanwhile`."""

        def after(wait_ms):
            if wait_ms and not meanwhile:
                raise Waited
            self.now_ms += 1 + (wait_ms and (meanwhile() or wait_ms))
            return self.now_ms

        pid = str(os.getpid())
        env = {**self.home.env, "MCP_COST_APP_PID": pid, "OPENCODE_PID": pid}
        hooks = apps.named(self.app).hooks(env)
        hooks.source.scans = False
        place = {"cwd": str(self.home.project), "transcript_path": str(self.chat)}
        given = {"hook_event_name": name, "session_id": "s1", **place, **fields}
        guard = Guard(hooks.env, hooks.source)
        try:
            return driver.respond(guard, hooks, name, json.dumps(given).encode(), after)
        finally:
            guard.close()

    def payers(self):
        return [row[0] for row in self.home.db.execute("SELECT payer FROM charges ORDER BY at_ms")]


class Gemini(Session):
    def __init__(self, home):
        super().__init__(home, "gemini")

    def ask(self, brief="<session_context>", **options):
        request = {"model": PRO, "messages": [{"role": "user", "content": brief}], "config": CONFIG}
        return self.send("BeforeModel", llm_request=request, **options)

    def answer(self, usd, brief="<session_context>", ending="STOP"):
        usage = {"promptTokenCount": 1, "candidatesTokenCount": round(usd / 12e-6)}
        response = {"candidates": [{"finishReason": ending}], "usageMetadata": usage}
        request = {"model": PRO, "messages": [{"role": "user", "content": brief}]}
        self.send("AfterModel", llm_request=request, llm_response=response)

    def spend(self, *usd):
        for each in usd:
            assert "stopReason" not in self.ask()
            self.answer(each)

    def record(self, *records, path=None):
        path = path or self.chat
        path.parent.mkdir(exist_ok=True)
        with path.open("a") as file:
            header = [] if file.tell() else [{"sessionId": path.stem}]
            file.writelines(json.dumps(record) + "\n" for record in (*header, *records))

    def run_a_tool(self, output):
        call, stamp = {"id": "c", "name": "read_file"}, "2030-01-01T00:00:00.000Z"
        result = {"functionResponse": {**call, "response": {"output": output}}}
        self.record(
            {"type": "gemini", "toolCalls": [{**call, "args": {"file_path": "a"}}]},
            {"type": "user", "timestamp": stamp, "content": [result]},
            {"$set": {}},
        )

    def log_in(self, kind, folder=None):
        folder = (folder or self.home.root / "home") / ".gemini"
        folder.mkdir(exist_ok=True)
        text = f'// mine\n{{"security": {{"auth": {{"selectedType": "{kind}"}}}}}}'
        (folder / "settings.json").write_text(text)


@pytest.fixture
def gemini(home):
    return Gemini(home)


@pytest.fixture
def shown(monkeypatch):
    """A person is at the terminal, and this is what they are shown."""
    texts = []
    monkeypatch.setattr(terminal, "is_listened_to", lambda: True)
    monkeypatch.setattr(terminal, "paint_on_top", lambda text, before: texts.append(text))
    return texts


def cap_in(output):
    return output["hookSpecificOutput"]["llm_request"]["config"]["maxOutputTokens"]


def test_a_shortened_request_keeps_the_rest_of_its_config(home, gemini):
    home.limit(session_usd=0.5)
    output = gemini.ask()
    config = output["hookSpecificOutput"]["llm_request"]["config"]
    assert config == {**CONFIG, "maxOutputTokens": cap_in(output)}
    assert 0.4 < cap_in(output) * 12e-6 < 0.46  # Its first prompt may cost the rest.


def test_a_large_tool_result_is_in_the_price_of_the_next_request(home, gemini):
    home.limit(session_usd=0.2)
    gemini.spend(0.01)
    gemini.run_a_tool("x" * 330_000)
    assert "Stopped at the session limit" in gemini.ask()["stopReason"]


@pytest.mark.parametrize(("second", "is_loop"), [("00.100", True), ("05.000", False)])
def test_a_repeated_round_is_a_loop_but_a_retry_is_not(gemini, second, is_loop):
    gemini.run_a_tool("same")
    outputs = [gemini.ask(timestamp=f"2030-01-01T00:00:{second}Z") for _ in range(12)]
    assert ("Stopped a loop" in outputs[-1].get("stopReason", "")) == is_loop


def test_a_retry_takes_the_failed_requests_hold_but_a_twin_waits_for_it(home, gemini):
    home.limit(session_usd=0.5)
    brief = {"type": "user", "content": [{"text": "look"}]}
    gemini.record(brief, path=home.root / "chats/s1/a.jsonl")
    assert cap_in(gemini.ask("look")) == cap_in(gemini.ask("look"))
    gemini.record(brief, path=home.root / "chats/s1/b.jsonl")
    with pytest.raises(Waited):
        gemini.ask("look")


@pytest.mark.parametrize("began", [False, True])
def test_a_cancelled_turn_leaves_no_hold_and_pays_for_an_answer_that_began(home, gemini, began):
    gemini.ask()
    gemini.ask("look")
    if began:
        (folder := home.root / "home/.gemini/extensions/mcp-cost").mkdir(parents=True)
        (folder / f"streaming-{os.getpid()}").touch()
    gemini.send("AfterAgent")
    assert home.db.execute("SELECT count(*) FROM holds").fetchone()[0] == 0
    assert (home.ledger_usd() > 0) == began


def test_a_turn_that_ends_on_a_cut_answer_says_so(home, gemini):
    home.limit(session_usd=0.5)
    gemini.answer(cap_in(gemini.ask()) * 12e-6, ending="MAX_TOKENS")
    assert "cut short" in gemini.send("AfterAgent")["systemMessage"]


def test_a_request_that_the_user_cancels_while_it_waits_is_never_sent(home, gemini, shown):
    home.limit(session_usd=0.5)
    gemini.spend(0.3)
    escape = {"type": "info", "content": "Request cancelled.", "timestamp": "2030-01-01T00:00:05Z"}
    output = gemini.ask(meanwhile=lambda: gemini.record(escape), timestamp="2030-01-01T00:00:00Z")
    assert output["stopReason"] == "mcp-cost: Nothing was sent."
    with pytest.raises(Waited):
        gemini.ask(timestamp="2030-01-01T00:00:09Z")


def test_a_wait_ends_in_a_refusal_before_the_app_would_give_up_on_the_hook(home, gemini, shown):
    home.limit(session_usd=0.5)
    gemini.spend(0.3)
    began_ms = gemini.now_ms
    assert gemini.ask(meanwhile=lambda: clock.DAY_MS // 2)["continue"] is False
    assert clock.DAY_MS < gemini.now_ms - began_ms < 2**31
    assert ("extend --session s1" in shown[0], shown[-1]) == (True, "")


@pytest.mark.parametrize(
    ("users", "projects", "later", "payer"),
    [
        ("oauth-personal", None, None, "plan"),
        ("vertex-ai", None, None, "api"),
        ("gemini-api-key", "oauth-personal", None, "api"),
        ("oauth-personal", "gemini-api-key", None, "api"),
        ("gemini-api-key", None, "oauth-personal", "api"),
        ("oauth-personal", None, "gemini-api-key", "api"),
    ],
)
def test_only_a_google_login_at_the_start_is_a_plan(home, gemini, users, projects, later, payer):
    gemini.log_in(users)
    gemini.log_in(projects or users, home.project)
    gemini.send("SessionStart", source="startup")
    for folder in (None, home.project) if later else ():
        gemini.log_in(later, folder)
    gemini.send("BeforeAgent", prompt="go")
    gemini.spend(0.01)
    assert gemini.payers() == [payer]


GPT = {"model": "gpt-6.3-astra", "provider": "openai", "longest": 128_000}
CLAUDE = {"model": "claude-sonnet-5-5", "provider": "anthropic", "maximum": 32_000}


@pytest.mark.parametrize(
    ("request_", "order"),
    [
        (GPT, "cap"),
        ({**GPT, "login": True}, "stopReason"),
        ({**GPT, "provider": "github-copilot"}, "stopReason"),
        (CLAUDE, "cap"),
        ({**CLAUDE, "thinking": 16_000}, "stopReason"),
    ],
)
def test_opencode_is_shortened_only_where_a_maximum_is_heeded(home, request_, order):
    home.limit(session_usd=0.42)
    output = Session(home, "opencode").send("BeforeModel", ticket="t", **request_)
    assert output.keys() & {"cap", "stopReason"} == {order}, output


@pytest.mark.parametrize(
    ("model", "provider", "rate", "usd"),
    [
        ("some-local-model", "ollama", 0, 0),
        ("some-new-model", "openrouter", 2, 0.2),
        ("some-alias", "my-gateway", 0, 5),
        ("claude-sonnet-5-5", "ollama", 0, 1),
    ],
)
def test_opencodes_own_rates_stand_in_for_a_guess_only(home, model, provider, rate, usd):
    rates = {"input": rate, "output": rate, "cache": {"read": 0, "write": 0}}
    facts = {"ticket": "t", "model": model, "provider": provider, "rates": rates}
    Session(home, "opencode").send("AfterModel", tokens={"output": 100_000}, **facts)
    assert home.ledger_usd() == pytest.approx(usd)


@pytest.mark.parametrize("app", ["gemini", "opencode"])
def test_a_payload_that_cannot_be_read_follows_on_error(home, app):
    hooks = apps.named(app).hooks(home.env)
    output = driver.respond(Guard(home.env, hooks.source), hooks, "BeforeModel", b"{", lambda _: 0)
    assert "not JSON" in output["stopReason"]


@pytest.mark.parametrize("app", ["gemini", "opencode"])
def test_no_field_of_the_wrong_type_keeps_a_request_from_the_guard(home, app):
    dice, hooks = random.Random(1), apps.named(app).hooks(home.env)
    names = ["llm_request", "messages", "content", "config", "model", "prompt", "calls", "cwd"]
    names += ["input", "rates", "cache", "transcript_path", "timestamp", "provider", "maximum"]
    names += ["thinking", "tier", "aside", "agent"]

    def junk(depth):
        if depth and dice.random() < 0.6:
            found = {name: junk(depth - 1) for name in dice.sample(names, 5)}
            return found if depth == 3 else dice.choice([found, [found]])
        return dice.choice([None, -1, 1e300, "", "\0\ud800", [], [3], True]) if depth < 3 else {}

    for _ in range(300):
        assert hooks.events("BeforeModel", junk(3))[-1].size.longest >= 0
