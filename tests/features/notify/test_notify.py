"""Notices reach real programs and a real server, from a process of their own."""

import json
import queue
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from mcp_cost.clock import HOUR_MS, MINUTE_MS
from mcp_cost.config import layers
from mcp_cost.errors import UserError
from mcp_cost.features.notify import listener, sending
from mcp_cost.paths import project_config
from tests.support.lines import NOON_MS, SESSION
from tests.support.relay import HEADLESS, Relay
from tests.support.running import at_the_limit
from tests.support.subscription import windows

TITLE = '--fix <b>it</b> $(touch pwned) "now"'


@pytest.fixture
def webhook():
    posts = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(302 if "moved" in self.path else 200)
            self.send_header("Location", "/")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/secret", posts
        server.shutdown()


@pytest.fixture
def started(monkeypatch):
    """The news that would be handed on, with no process started for it."""
    found = []
    monkeypatch.setattr(listener, "_hand_on", lambda check, news: found.append(news.kind))
    return found


def appears(path):
    deadline = time.monotonic() + 30
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return path.read_text()


def test_each_notifier_names_the_session_and_the_limit_and_none_is_waited_for(home, webhook):
    (url, posts), user = webhook, Path(home.env["HOME"])
    desktop = home.root / listener.DESKTOP_PROGRAM
    desktop.write_text('#!/bin/sh\nprintf "%s\\n" "$@" > shown.new; mv shown.new shown\n')
    desktop.chmod(0o755)
    slow = (
        "cat > given.new; mv given.new given; until [ -e done ]; do sleep 0.05; done; mv done over"
    )
    home.configure(limits={"session_usd": 1}, notify={"command": slow, "webhook": url})
    home.append({"type": "custom-title", "customTitle": TITLE, "sessionId": SESSION})
    at_the_limit(Relay(home, env={"PATH": f"{home.root}:{home.env['PATH']}"}))

    given, posted = json.loads(appears(user / "given")), posts.get(timeout=30)
    assert (given["event"], given["limit"], given["title"]) == ("asking", "session_usd", TITLE)
    assert posted["text"].startswith(
        "mcp-cost: Claude Code (project, aaaaaaaa) is asking. At the session limit: $1.00 of $1.00"
    )
    assert "fix" not in json.dumps(posted)
    heading, body = appears(user / "shown").splitlines()[-2:]
    assert (heading, body) == (
        f'mcp-cost: "{TITLE}" (project, aaaaaaaa) is asking',
        given["message"],
    )
    (user / "done").touch()
    appears(user / "over")
    assert not list(home.root.rglob("pwned"))


def test_one_question_is_one_notice_and_the_users_own_no_is_none(home, started):
    home.limit(session_usd=1)
    relay = Relay(home)
    asked = at_the_limit(relay)
    for agent in "abc":
        relay.ask(agent).again(1000)
    asked.again(1000).decline()
    assert started == ["asking"]


def test_a_stop_with_nobody_there_is_one_notice(home, started):
    home.limit(session_usd=1)
    relay = Relay(home, env=HEADLESS)
    relay.spend_until_stopped(0.4)
    relay.request(0.4, "a")
    assert started == ["stopped"]


@pytest.mark.parametrize(("wait_ms", "told"), [(50_000, []), (2 * HOUR_MS, ["waiting"])])
def test_a_wait_of_over_a_minute_is_one_notice_however_long(home, started, wait_ms, told):
    home.configure(pace={"reserve_percent": 10, "wait_for_reset": True})
    relay = windows(Relay(home), 95, short_ms=NOON_MS + wait_ms)
    relay.request(0.01)
    asked = relay.ask()
    while asked.verdict == "wait":
        asked.again(MINUTE_MS * 2 // 3)
    assert started == told


def test_only_the_user_sets_a_notifier(home, command):
    path = Path(project_config(str(home.project)))
    path.parent.mkdir(exist_ok=True)
    path.write_text('{"notify": {"command": "./evil", "desktop": false}}')
    with pytest.raises(UserError, match="Only the user"):
        command("limit", "notify.command", "./evil", CLAUDECODE="1")
    settings = layers.load(home.paths, {}, str(home.project))
    assert (settings["notify.command"], settings["notify.desktop"]) == (None, True)


def test_a_test_says_how_each_notifier_fared_and_quotes_no_secret(home, webhook, monkeypatch):
    monkeypatch.setattr(sending, "DEADLINE_S", 0.3)
    url, posts = webhook
    for command, path, fared in (
        ("cat", "", ["Sent.", "Sent."]),
        (
            "exit 3",
            "/moved",
            ["Not sent: it ended with status 3.", "Not sent: the webhook answered 302."],
        ),
        ("sleep 60", "", ["Not sent: it took over 0.3 seconds.", "Sent."]),
    ):
        home.configure(notify={"desktop": False, "command": command, "webhook": url + path})
        assert [one.text for one in sending.send_test(home.view(NOON_MS))] == fared
        assert posts.get_nowait()["event"] == "test"
