"""The CYCLES_ variables, and how the connection is made."""

import json
import shutil
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_cost.controls import status
from mcp_cost.features.team import cycles_settings
from tests.support import cycles, lines
from tests.support.cycles import error
from tests.support.home import BARE_PYTHON, REPO
from tests.support.team import Session, denial, eventually

DOWN = error(500, "INTERNAL_ERROR")


def test_the_defaults_are_those_of_cycles_own_plugin():
    read = cycles_settings.read(cycles.environment(1))
    assert (read.unit, read.cost, read.fail_closed, read.ttl_ms) == ("CREDITS", 1, False, 1_800_000)
    assert cycles.API_KEY not in repr(read)


@pytest.mark.parametrize("missing", ["BASE_URL", "DEFAULT_TENANT"])
def test_it_is_dormant_without_a_url_and_a_subject(fake, start, sending, missing):
    session = start(**{missing: "", "CC_COST": "nonsense"})
    assert session.call() is None
    assert (fake.exchanges, sending.started, session.for_user) == ([], 0, [])


def test_a_subject_with_no_tenant_is_under_no_tenants_budget(fake, start):
    """The spec derives scopes from the levels that are given, and no others."""
    session = start(DEFAULT_TENANT="", DEFAULT_APP="another")
    fake.faults["reservations"] = [error(404, "NOT_FOUND")]
    assert "only if CYCLES_DEFAULT_TENANT names the tenant" in session.call()
    assert fake.exchanges[-1]["body"]["subject"] == {"app": "another"}
    assert status.describe(session.view())["team"][0]["limits"] == {}


@pytest.mark.parametrize("status_code", [301, 302, 307, 308])
def test_a_redirect_is_not_followed_and_denies(fake, start, status_code):
    with cycles.Fake() as other:
        target = f"http://127.0.0.1:{other.server_port}/v1/reservations"
        fake.faults["reservations"] = [(status_code, b"", {"Location": target})]
        assert "redirect" in start().call()
        assert other.exchanges == []


@pytest.mark.parametrize(
    "url",
    ["http://cycles.invalid", "http://127.0.0.1.invalid", "http://localhost@cycles.invalid", "x"],
)
def test_plain_http_is_for_loopback_only(start, monkeypatch, url):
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


def test_https_is_verified(tmp_path, home):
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
def test_an_invalid_setting_denies_every_tool_and_is_named(fake, start, variable, value):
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
def test_malformed_hook_input_denies_unless_cycles_is_not_configured(home, fake, payload):
    def answer(env):
        command = ["sh", REPO / "hooks/run.sh", "hook", "claude-code", "PreToolUse"]
        env = {**home.env, "MCP_COST_PYTHON": str(BARE_PYTHON), **env}
        done = subprocess.run(command, input=payload, env=env, capture_output=True, text=True)
        return denial(json.loads(done.stdout or "{}"))

    assert "Cycles" in answer(fake.env())
    assert answer({}) is None


def test_values_from_a_crlf_file_work_and_an_unexpanded_one_is_named(fake, start, home):
    crlf = {name: f"{value}\r" for name, value in fake.env(CC_COST=2).items()}
    assert Session(home, env=crlf).call() is None
    assert fake.spent["CREDITS"] == 2
    assert "CYCLES_API_KEY holds a ${" in start("b", API_KEY="${CYCLES_API_KEY}").call()
    assert start("c", BASE_URL="${URL}", DEFAULT_TENANT="${TENANT}").call() is None


def test_the_client_runs_from_a_clone_with_spaces_and_nothing_installed(tmp_path, home, fake):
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
        subprocess.run(
            ["sh", clone / "hooks/run.sh", "hook", "claude-code", name], input=payload, env=env
        )
    eventually(lambda: fake.spent["CREDITS"] == 1)
    attribute = ["git", "-C", REPO, "check-attr", "eol", "hooks/run.sh"]
    if (REPO / ".git").exists():
        assert subprocess.check_output(attribute, text=True).endswith("lf\n")
