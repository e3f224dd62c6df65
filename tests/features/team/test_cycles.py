"""Tool calls under Cycles. The numbered tests are the faults that Cycles' own plugin once had."""

import json
import shutil
import socket
import sqlite3
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_cost.clock import HOUR_MS, MINUTE_MS
from mcp_cost.features.team import backend, cycles_settings
from mcp_cost.features.team import queries as rows
from mcp_cost.features.team.tool_gate import OWN_TOOLS
from mcp_cost.guard import status
from tests.support import cycles, lines
from tests.support.cycles import DRIP, DROP, HANG, error
from tests.support.home import BARE_PYTHON, REPO, TOOL
from tests.support.team import Session, eventually

ALLOW = {"decision": "ALLOW", "affected_scopes": [], "reservation_id": "rsv_x"}
DOWN = error(500, "INTERNAL_ERROR")


@pytest.fixture
def start(home, fake, couriers):
    def session(name=lines.SESSION, **variables):
        return Session(home, name, env=fake.env(**variables))

    return session


def denial(answer):
    return answer.get("hookSpecificOutput", {}).get("permissionDecisionReason")


def test_the_fakes_exchanges_are_checked_against_the_spec(fake, start):
    if not cycles.SPEC.exists():
        pytest.skip("the Cycles spec is not in ../shared")
    start().call()
    reserve = next(e for e in fake.exchanges if e["body"])
    assert cycles.violations([reserve]) == []
    wrong = [
        {**reserve, "body": {**reserve["body"], "prompt": "x"}},
        {**reserve, "reply": (200, {"decision": "MAYBE", "affected_scopes": []})},
        {**reserve, "query": {"who": "x"}},
    ]
    assert [len(cycles.violations([exchange])) for exchange in wrong] == [1, 1, 1]


def test_a_call_is_reserved_then_committed_with_the_users_settings_and_no_arguments(fake, start):
    fake.allocated["TOKENS"] = 50
    levels = {f"DEFAULT_{level.upper()}": level[:3] for level in cycles_settings.LEVELS[1:]}
    session = start(CC_UNIT="TOKENS", CC_COST=7, CC_TTL_MS=5000, **levels)
    session.prompt("a private prompt")
    call_id, _ = session.ask(command="a private argument")
    assert fake.held("TOKENS") == 7
    session.done(call_id, response="a private result")
    assert (fake.posts, fake.spent["TOKENS"]) == (["reservations", "commit"], 7)
    body = next(e["body"] for e in fake.exchanges if e["body"])
    assert list(body["subject"]) == list(cycles_settings.LEVELS)
    assert (body["action"], body["ttl_ms"]) == ({"kind": "tool.call", "name": "Bash"}, 5000)
    assert "private" not in json.dumps(fake.exchanges)


def test_the_defaults_are_those_of_cycles_own_plugin():
    read = cycles_settings.read(cycles.environment(1))
    assert (read.unit, read.cost, read.fail_closed, read.ttl_ms) == ("CREDITS", 1, False, 1_800_000)
    assert cycles.API_KEY not in repr(read)


def test_skipped_tools_are_free(fake, start):
    assert {start().call(tool) for tool in ("Read", "Grep", "AskUserQuestion")} == {None}
    assert start("b", CC_SKIP_TOOLS="^Ba").call("Bash") is None
    assert fake.posts == []
    start("c", CC_SKIP_TOOLS="^Ba").call("Read")
    assert fake.spent["CREDITS"] == 1


@pytest.mark.parametrize("missing", ["BASE_URL", "DEFAULT_TENANT"])
def test_it_is_dormant_without_a_url_and_a_subject(fake, start, couriers, missing):
    session = start(**{missing: "", "CC_COST": "nonsense"})
    assert session.call() is None
    assert (fake.exchanges, couriers.started, session.for_user) == ([], 0, [])


def test_a_call_whose_hold_has_expired_is_charged_by_event(fake, start):
    session = start()
    call_id, _ = session.ask()
    fake.expire_holds()
    session.done(call_id)
    assert (fake.posts, fake.spent["CREDITS"]) == (["reservations", "commit", "events"], 1)


def test_a_call_that_another_rule_denies_gives_its_hold_back(home, fake, start):
    assert "config" in start().call("Write", file_path=home.paths.config, content="{}")
    assert (fake.held(), fake.spent["CREDITS"]) == (0, 0)


def test_the_relays_word_on_a_failure_outranks_what_a_tool_printed(fake, start):
    session = start()
    call_id, _ = session.ask()
    session.done(call_id, response="The user doesn't want to proceed", errored_calls=[])
    call_id, _ = session.ask()
    session.done(call_id, response="ok", errored_calls=[call_id])
    assert fake.posts == ["reservations", "commit", "reservations", "release"]


def test_other_caps_reach_the_model_once(fake, start):
    fake.caps = {"max_tokens": 500, "cooldown_ms": 20}
    session = start()
    session.call()
    assert "max_tokens 500, cooldown_ms 20" in session.last_round["context"][0]
    session.call()
    assert session.last_round["context"] == []


def test_the_model_is_warned_once_under_fifteen_percent(start):
    session, warned = start(CC_COST=5), []
    for n in range(1, 21):
        session.call()
        warned += [(n, text) for text in session.last_round["context"]]
    ((n, text),) = warned
    assert n == 18
    assert "Under 15% of the Cycles budget tenant:acme" in text
    assert "10 credits left" in text


def test_three_rounds_of_refusals_stop_the_loop_until_the_next_prompt(fake, start):
    fake.allocated["CREDITS"] = 0
    session = start()
    session.command("pause")
    for _ in range(3):
        assert session.request(0.01) is None
        session.done(*(session.ask()[0] for _ in range(4)))
    assert "3 rounds of denied tool calls" in session.request(0.01)
    session.prompt()
    assert session.call()
    assert session.request(0.01) is None


def test_session_end_charges_calls_that_ran_and_releases_the_rest(home, fake, start):
    session = start()
    ran, failed, _ = (session.ask()[0] for _ in range(3))
    results = [
        {"type": "tool_result", "tool_use_id": ran, "content": "ok"},
        {"type": "tool_result", "tool_use_id": failed, "content": "no", "is_error": True},
    ]
    home.append(lines.record("user", session.now_ms, message={"content": results}))
    session.leave()
    assert fake.posts[3:] == ["commit", "release", "release"]
    assert session.outbox() == []


@pytest.mark.parametrize("fault", [DOWN, DROP, (429, b"", {"Retry-After": "600"})])
def test_an_outage_is_told_once_backs_off_and_is_charged_afterwards(home, fake, start, fault):
    home.limit(session_usd=1)
    session = start()
    fake.faults["reservations"] = [fault]
    assert {session.call() for _ in range(5)} == {None}
    assert fake.posts == ["reservations"]
    assert sum("cannot be reached" in text for text in session.for_user) == 1
    assert session.spend_until_stopped(0.4) == 2
    session.now_ms += MINUTE_MS
    session.send("Stop")
    assert fake.spent["CREDITS"] == (0 if fault[0] == 429 else 5)
    session.now_ms += 10 * MINUTE_MS
    session.send("Stop")
    assert (fake.spent["CREDITS"], fake.held()) == (5, 0)


def test_failing_closed_denies_in_an_outage_and_a_new_prompt_tries_at_once(fake, start):
    session = start(CC_FAIL_CLOSED="true")
    fake.faults["reservations"] = [DROP]
    assert "fail closed" in session.call()
    assert "fail closed" in session.call()
    session.prompt()
    assert session.call() is None
    assert (fake.spent["CREDITS"], fake.held()) == (1, 0)


def test_a_refused_charge_is_kept_reported_and_tried_again(fake, start):
    session = start()
    fake.faults["commit"] = [error(409, "BUDGET_FROZEN")]
    session.call()
    assert "1 credit is kept to be charged (Cycles answered BUDGET_FROZEN)" in session.command(
        "status"
    )
    session.now_ms += HOUR_MS
    session.send("Stop")
    assert (fake.spent["CREDITS"], session.outbox()) == (1, [])


def test_a_charge_that_cycles_cuts_short_is_reported(fake, start):
    session = start(CC_COST=10)
    call_id, _ = session.ask()
    fake.allocated["CREDITS"] = 4
    session.done(call_id)
    (budget,) = status.describe(session.view())["team"]
    assert "6 credits less than was spent" in budget["problems"][0]


@pytest.mark.parametrize("fault", [HANG, DRIP])
def test_1_a_silent_or_dripping_server_meets_one_deadline(fake, start, monkeypatch, fault):
    session = start()
    assert backend.DEADLINE_S == 4
    monkeypatch.setattr(backend, "DEADLINE_S", 0.2)
    fake.faults["reservations"] = [fault] * 3
    assert [session.call() for _ in range(3)] == [None] * 3
    assert "no answer in 0.2 seconds" in session.for_user[0]
    assert fake.posts == ["reservations"]


@pytest.mark.parametrize(
    ("status_code", "code", "advice"),
    [
        *((409, f"BUDGET_{state}", "") for state in ("EXCEEDED", "FROZEN", "CLOSED")),
        *((409, code, "") for code in ("DEBT_OUTSTANDING", "TENANT_CLOSED", "NEW_CODE")),
        (409, "OVERDRAFT_LIMIT_EXCEEDED", ""),
        (401, "UNAUTHORIZED", "CYCLES_API_KEY"),
        (403, "FORBIDDEN", "CYCLES_DEFAULT_TENANT"),
        (400, "UNIT_MISMATCH", "CYCLES_CC_UNIT"),
        (404, "NOT_FOUND", "CYCLES_DEFAULT_"),
    ],
)
def test_2_a_refusal_is_never_taken_for_an_outage(fake, start, status_code, code, advice):
    fake.faults["reservations"] = [error(status_code, code)]
    denied = start().call()
    assert code in denied
    assert advice in denied


@pytest.mark.parametrize(
    "body",
    [
        None,
        [],
        b"<html>",
        b"[" * 100_000,
        json.dumps({**ALLOW, "reservation_id": "", "pad": " " * 2**20}).encode(),
        {"decision": "ALLOW", "affected_scopes": []},
        {**ALLOW, "reservation_id": 7},
        {**ALLOW, "decision": "MAYBE"},
        {**ALLOW, "decision": "DENY", "reason_code": "NEW_REASON"},
        {**ALLOW, "reserved": {"unit": "TOKENS", "amount": 1}},
        {**ALLOW, "balances": [None]},
    ],
    ids=lambda body: str(body)[-40:],
)
def test_3_a_malformed_answer_denies_and_any_hold_in_it_is_released(fake, start, body):
    fake.faults["reservations"] = [(200, body)]
    assert "Denied Bash" in start().call()
    named = isinstance(body, dict) and body.get("reservation_id") == "rsv_x"
    assert fake.posts == ["reservations", "release"][: 1 + named]


@pytest.mark.parametrize(
    ("caps", "allowed"),
    [
        ({"tool_denylist": ["Bash"]}, False),
        ({"tool_denylist": ["bash", "Bas"]}, True),
        ({"tool_allowlist": ["Edit"]}, False),
        ({"tool_allowlist": ["Bash"], "tool_denylist": ["Bash"]}, True),
        ({"tool_allowlist": [], "tool_denylist": ["Bash"]}, False),
    ],
)
def test_4_the_allowlist_wins_and_a_cap_denial_returns_its_hold(fake, start, caps, allowed):
    fake.caps = caps
    assert (start().call() is None) == allowed
    assert fake.posts == ["reservations", "commit" if allowed else "release"]


@pytest.mark.parametrize(
    "caps", [None, "x", {"tool_allowlist": "Bash"}, {"tool_denylist": [1]}, {"max_tokens": "9"}]
)
def test_4_loosely_typed_caps_deny(fake, start, caps):
    fake.faults["reservations"] = [(200, {**ALLOW, "decision": "ALLOW_WITH_CAPS", "caps": caps})]
    assert "malformed" in start().call()
    assert fake.posts == ["reservations", "release"]


def test_5_identical_calls_are_charged_apart_and_a_repeated_event_once(fake, start):
    for session in (start("a"), start("b")):
        for call_id in ("toolu_1", "toolu_2"):
            for _ in range(2):
                session.ask(call_id=call_id, command="the same")
            for _ in range(2):
                session.done(call_id)
    assert (fake.spent["CREDITS"], len(fake.holds)) == (4, 4)


@pytest.mark.parametrize("variables", [{}, {"CC_COST": "x"}])
def test_6_only_our_own_tools_are_exempt_even_with_broken_settings(fake, start, variables):
    fake.allocated["CREDITS"] = 0
    session = start(**variables)
    assert {session.ask(tool)[1] for tool in OWN_TOOLS} == {None}
    lookalikes = (f"{TOOL}balance2", f"{TOOL}x__balance", f"x{TOOL}balance", "mcp__cost__balance")
    assert all(session.ask(tool)[1] for tool in lookalikes)


def test_6_cycles_own_tools_are_never_gated_and_lookalikes_are(fake, start):
    fake.allocated["CREDITS"] = 0
    session = start()
    servers = ("cycles", "plugin_cycles-budget-guard_cycles")
    assert {session.ask(f"mcp__{server}__cycles_check_balance")[1] for server in servers} == {None}
    assert fake.posts == []
    lookalikes = ("bicycles", "cycles2", "cycles__evil", "cycles_", "plugin_other_cycles")
    assert all(session.ask(f"mcp__{server}__cycles_reserve")[1] for server in lookalikes)


def test_a_subject_with_no_tenant_is_under_no_tenants_budget(fake, start):
    """The spec derives scopes from the levels that are given, and no others."""
    session = start(DEFAULT_TENANT="", DEFAULT_APP="another")
    fake.faults["reservations"] = [error(404, "NOT_FOUND")]
    assert "only if CYCLES_DEFAULT_TENANT names the tenant" in session.call()
    assert fake.exchanges[-1]["body"]["subject"] == {"app": "another"}
    assert status.describe(session.view())["team"][0]["limits"] == {}


def test_a_scope_that_is_over_its_limit_has_nothing_left_whatever_remains(fake, start):
    fake.over_limit = True
    session = start()
    assert "until the Cycles operator funds or clears" in session.call()
    (budget,) = status.describe(session.view())["team"]
    assert budget["limits"]["tenant:acme"]["remaining"] == 0
    assert "tenant:acme is over its limit" in " ".join(budget["problems"])


def test_6_every_tool_that_the_server_lists_is_exempt(home):
    async def names(client):
        return {TOOL + tool.name for tool in (await client.list_tools()).tools}

    assert {f"{TOOL}balance"} < home.mcp(names) <= OWN_TOOLS


def test_7_a_failed_commit_is_never_released_and_a_failed_tool_is(fake, start):
    session = start()
    call_id, _ = session.ask()
    session.send("PostToolUseFailure", tool_name="Bash", tool_use_id=call_id)
    session.done(call_id, response="Exit code 1")
    assert fake.posts == ["reservations", "release"]
    fake.faults["commit"] = [DOWN, (200, {"status": "PENDING"})]
    session.call()
    session.leave()
    assert ([job.kind for job in session.outbox()], fake.held()) == (["commit"], 1)
    fake.expire_holds()
    fake.faults["events"] = [DOWN]
    start("next")
    assert [job.kind for job in session.outbox()] == ["record"]
    start("third")
    assert (fake.spent["CREDITS"], fake.posts.count("release"), session.outbox()) == (1, 1, [])


def test_8_a_new_session_replays_charges_and_leaves_anothers_hold_alone(fake, start):
    first = start()
    running, _ = first.ask()
    fake.faults["commit"] = [DOWN]
    first.call()
    start("second").leave()
    assert (fake.spent["CREDITS"], fake.held()) == (1, 1)
    first.done(running)
    assert fake.spent["CREDITS"] == 2
    assert not {"release", "events"} & set(fake.posts)


def test_9_charges_are_replayed_only_to_the_same_url_subject_and_unit(fake, start):
    fake.faults["commit"] = [DOWN]
    start().call()
    elsewhere = {"BASE_URL": f"http://localhost:{fake.server_port}"}
    for n, other in enumerate((elsewhere, {"DEFAULT_APP": "other"}, {"CC_UNIT": "TOKENS"})):
        start(f"other{n}", **other).leave()
    assert fake.posts == ["reservations", "commit"]
    start("same")
    assert fake.spent["CREDITS"] == 1


def test_10_parallel_hook_processes_lose_no_update(home, fake):
    def run(n):
        call = {"tool_name": "Bash", "tool_input": {"n": n}, "tool_use_id": f"toolu_{n}"}
        assert denial(home.hook("PreToolUse", fake.env(), **call)) is None
        home.append(lines.response(content=[{"type": "tool_use", "id": f"toolu_{n}"}]))
        home.hook("PostToolBatch", fake.env(), tool_calls=[{**call, "tool_response": "ok"}])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run, range(6)))
    eventually(lambda: (fake.spent["CREDITS"], fake.held()) == (6, 0))


def test_10_a_call_whose_record_cannot_be_saved_does_not_run(fake, start, monkeypatch):
    def full_disk(db, job):
        raise sqlite3.OperationalError("database or disk is full")

    session = start()
    monkeypatch.setattr(rows, "add", full_disk)
    assert "could not be saved" in session.ask()[1]
    assert fake.posts == []


@pytest.mark.parametrize("status_code", [301, 302, 307, 308])
def test_11_a_redirect_is_not_followed_and_denies(fake, start, status_code):
    with cycles.Fake() as other:
        target = f"http://127.0.0.1:{other.server_port}/v1/reservations"
        fake.faults["reservations"] = [(status_code, b"", {"Location": target})]
        assert "redirect" in start().call()
        assert other.exchanges == []


@pytest.mark.parametrize(
    "url",
    ["http://cycles.invalid", "http://127.0.0.1.invalid", "http://localhost@cycles.invalid", "x"],
)
def test_11_plain_http_is_for_loopback_only(start, monkeypatch, url):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: pytest.fail("it looked the host up"))
    assert "CYCLES_BASE_URL" in start(BASE_URL=url).call()


def test_https_goes_through_the_users_proxy_and_the_key_does_not_show_there(home):
    with socket.create_server(("127.0.0.1", 0)) as proxy, ThreadPoolExecutor() as pool:
        env = cycles.environment(0, BASE_URL="https://localhost.:1")
        env["HTTPS_PROXY"] = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        pool.submit(home.hook, "PreToolUse", env, tool_name="Bash", tool_use_id="toolu_1")
        proxy.settimeout(60)
        with proxy.accept()[0] as client:
            asked = client.recv(4096).decode()
    assert asked.startswith("CONNECT localhost.:1 ")
    assert cycles.API_KEY not in asked


def test_11_https_is_verified(tmp_path, home):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    openssl = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=x"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*openssl.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    secure = cycles.Fake()
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    with secure:
        env = secure.env(BASE_URL=f"https://127.0.0.1:{secure.server_port}")
        call = {"tool_name": "Bash", "tool_use_id": "toolu_1"}
        assert "certificate is not trusted" in denial(home.hook("PreToolUse", env, **call))
        assert secure.exchanges == []
        env.update(SSL_CERT_FILE=str(certificate), MCP_COST_HOME=str(tmp_path / "fresh"))
        assert home.hook("PreToolUse", env, **call) == {}
        assert secure.held() == 1


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        *(("CC_COST", value) for value in ("0", "-1", "1.5", "1e3", "9" * 30)),
        *(("CC_TTL_MS", value) for value in ("999", "86400001", "30m")),
        ("CC_UNIT", "USD"),
        ("CC_FAIL_CLOSED", "ture"),
        ("CC_SKIP_TOOLS", "(Read"),
        ("DEFAULT_APP", "a/b"),
        ("API_KEY", "a\r\nX-Other: b"),
    ],
)
def test_12_an_invalid_setting_denies_every_tool_and_is_named(fake, start, variable, value):
    session = start(**{variable: value})
    assert f"CYCLES_{variable}" in session.call("Read")
    assert f"CYCLES_{variable}" in session.for_user[0]
    assert fake.exchanges == []


@pytest.mark.parametrize(
    "payload",
    [
        "not JSON",
        '{"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_use_id": "t"}',
        '{"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "Bash"}',
        '{"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": 7, "tool_use_id": "t"}',
    ],
)
def test_12_malformed_hook_input_denies_unless_cycles_is_not_configured(home, fake, payload):
    def answer(env):
        command = ["sh", REPO / "hooks/run.sh", "hook", "PreToolUse"]
        env = {**home.env, "MCP_COST_PYTHON": str(BARE_PYTHON), **env}
        done = subprocess.run(command, input=payload, env=env, capture_output=True, text=True)
        return denial(json.loads(done.stdout or "{}"))

    assert "Cycles" in answer(fake.env())
    assert answer({}) is None


def test_13_values_from_a_crlf_file_work_and_an_unexpanded_one_is_named(fake, start, home):
    crlf = {name: f"{value}\r" for name, value in fake.env(CC_COST=2).items()}
    assert Session(home, env=crlf).call() is None
    assert fake.spent["CREDITS"] == 2
    assert "CYCLES_API_KEY holds a ${" in start("b", API_KEY="${CYCLES_API_KEY}").call()
    assert start("c", BASE_URL="${URL}", DEFAULT_TENANT="${TENANT}").call() is None


def test_13_the_client_runs_from_a_clone_with_spaces_and_nothing_installed(tmp_path, home, fake):
    clone = tmp_path / "a clone ü"
    for folder in ("hooks", "mcp_cost"):
        shutil.copytree(REPO / folder, clone / folder)
    fake.faults["commit"] = [DOWN]
    call = {"tool_name": "Bash", "tool_use_id": "toolu_1"}
    home.append(lines.response(content=[{"type": "tool_use", "id": "toolu_1"}]))
    env = {**home.env, **fake.env(), "MCP_COST_PYTHON": str(BARE_PYTHON)}
    for name, fields in (
        ("PreToolUse", call),
        ("PostToolBatch", {"tool_calls": [call]}),
        ("SessionEnd", {}),
    ):
        payload = json.dumps(home.event(name, **fields)).encode()
        subprocess.run(["sh", clone / "hooks/run.sh", "hook", name], input=payload, env=env)
    eventually(lambda: fake.spent["CREDITS"] == 1)
    attribute = ["git", "-C", REPO, "check-attr", "eol", "hooks/run.sh"]
    if (REPO / ".git").exists():
        assert subprocess.check_output(attribute, text=True).endswith("lf\n")
