"""Send one notice by every notifier that is set. It runs on a hook's Python: no libraries."""

from __future__ import annotations

import html
import json
import os
import shutil
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPException
from typing import Any

from mcp_cost import clock
from mcp_cost.config import layers
from mcp_cost.config.settings import Settings
from mcp_cost.controls import sessions
from mcp_cost.features.notify import COMMAND, DESKTOP, WEBHOOK, WEBHOOK_TITLE
from mcp_cost.features.notify.listener import DESKTOP_PROGRAM
from mcp_cost.guard.check import News, View
from mcp_cost.guard.listeners import Finding
from mcp_cost.ledger import decisions
from mcp_cost.ledger.db import connect
from mcp_cost.paths import Paths
from mcp_cost.text import printable

DEADLINE_S = 20
Notice = dict[str, Any]
_DOING = {"asking": "is asking", "waiting": "is waiting", "stopped": "has stopped"}
_APPLE_SCRIPT = (
    "on run words_given",
    "display notification (item 2 of words_given) with title (item 1 of words_given)",
    "end run",
)


def main() -> None:
    """The news comes on standard input. A failure goes to the log, as nobody is waiting here."""
    fields, about = json.load(sys.stdin)
    news, env, paths = News(*fields), os.environ, Paths(os.environ)
    notice = {
        "event": news.kind,
        "session": about["session"],
        "app": about["app"],
        "project": printable(os.path.basename(about["project"]), 60),
        "title": sessions.title(env, about["app"], about["session"], about["transcript"]),
        "limit": news.key,
        "until": clock.iso(news.until_ms) if news.until_ms else None,
        "message": printable(news.text.partition("\n")[0], 400),
    }
    for key, problem in send(notice, layers.load(paths, {}), env).items():
        if problem and (key != DESKTOP or shutil.which(DESKTOP_PROGRAM)):  # A server has none.
            entry = (clock.now_ms(), about["session"], "error", "guard", key, f"{key}: {problem}.")
            with closing(connect(paths.ledger, entry[0])) as db:
                decisions.record(db, decisions.LogEntry(*entry))


def send_test(view: View) -> list[Finding]:
    notice = dict.fromkeys(("session", "app", "project", "title", "limit"), "")
    test = {**notice, "event": "test", "until": None, "message": "Notifications reach you here."}
    found = [
        Finding(key, "warning", f"Not sent: {problem}.") if problem else Finding(key, "ok", "Sent.")
        for key, problem in send(test, layers.load(view.paths, {}), view.env).items()
    ]
    return found or [Finding("notify", "warning", "Every notifier is off, so nothing was sent.")]


def send(notice: Notice, settings: Settings, env: Mapping[str, str]) -> dict[str, str]:
    """Why each failed, or nothing. They go side by side, so that a slow one holds up no other."""
    posted = notice if settings[WEBHOOK_TITLE] else {**notice, "title": ""}
    every: dict[str, Callable[[], str]] = {
        DESKTOP: partial(_show, notice, env),
        COMMAND: partial(_run, ["/bin/sh", "-c", settings[COMMAND]], _as_json(notice, str), env),
        WEBHOOK: partial(_post, settings[WEBHOOK], posted),
    }
    with ThreadPoolExecutor() as pool:
        started = {key: pool.submit(one) for key, one in every.items() if settings[key]}
    return {key: one.result() for key, one in started.items()}


def _heading(notice: Notice) -> str:
    if notice["event"] not in _DOING:
        return "mcp-cost: a test"
    title = f'"{notice["title"]}"' if notice["title"] else sessions.app_title(notice["app"])
    where = f"{notice['project']}, {sessions.short_id(notice['session'])}"
    return f"mcp-cost: {title} ({where}) {_DOING[notice['event']]}"


def _as_json(notice: Notice, escape: Callable[[str], str], **more: Any) -> bytes:
    fields = {name: value for name, value in notice.items() if name != "title" or value}
    text = escape(f"{_heading(notice)}. {notice['message']}")
    return json.dumps({"text": text, **fields, **more}).encode() + b"\n"


def _show(notice: Notice, env: Mapping[str, str]) -> str:
    heading, body = _heading(notice), notice["message"]
    if DESKTOP_PROGRAM == "osascript":
        words = [word for line in _APPLE_SCRIPT for word in ("-e", line)]
    else:  # It reads markup and backslash escapes in the body.
        words = ["--app-name=mcp-cost", "--"]
        body = html.escape(body, quote=False).replace("\\", "\\\\")
    return _run([DESKTOP_PROGRAM, *words, heading, body], b"", env)


def _run(command: list[str], given: bytes, env: Mapping[str, str]) -> str:
    """In the home folder: in the project's, a model could put a script of the same name."""
    quiet: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    try:
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            env=env,
            cwd=Paths(env).user_home,
            start_new_session=True,
            **quiet,
        ) as process:
            try:
                process.communicate(given, DEADLINE_S)
            except subprocess.TimeoutExpired:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                return f"it took over {DEADLINE_S} seconds"
    except (OSError, ValueError):
        return f"{command[0]} cannot be run"
    return f"it ended with status {process.returncode}" if process.returncode else ""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def _post(url: str, notice: Notice) -> str:
    """No reason quotes the URL, which is a secret."""
    # Slack reads <...> as a mention or a link, even with its markup off.
    body = _as_json(notice, partial(html.escape, quote=False), mrkdwn=False, unfurl_links=False)
    headers = {"Content-Type": "application/json", "User-Agent": "mcp-cost"}
    try:
        request = urllib.request.Request(url, body, headers)
        urllib.request.build_opener(_NoRedirects).open(request, timeout=DEADLINE_S).close()
    except urllib.error.HTTPError as error:
        return f"the webhook answered {error.code}"
    except (OSError, HTTPException, ValueError) as error:
        return f"the webhook cannot be reached ({type(error).__name__})"
    return ""
