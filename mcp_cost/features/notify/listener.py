"""Hand the guard's news to a process of its own, so that no notifier can delay a request."""

from __future__ import annotations

import json
import os
import sys

from mcp_cost import guard
from mcp_cost.clock import MINUTE_MS
from mcp_cost.core.events import Spend
from mcp_cost.features.notify import COMMAND, DESKTOP, WEBHOOK
from mcp_cost.guard.check import Check, News
from mcp_cost.guard.listeners import Listener

DESKTOP_PROGRAM = "osascript" if sys.platform == "darwin" else "notify-send"


class Notify(Listener):
    def finish(self, check: Check) -> None:
        news, event = check.news, check.event
        if news is None or (news.until_ms and news.until_ms - check.now_ms <= MINUTE_MS):
            return
        if news.kind == "stopped" and isinstance(event, Spend) and event.answered:
            return  # They are at the dialog, and chose this.
        _hand_on(check, news)


def _hand_on(check: Check, news: News) -> None:
    import shutil  # These are slow to import, and news is rare.
    import subprocess

    settings = check.settings
    desktop = settings[DESKTOP] and shutil.which(DESKTOP_PROGRAM, path=check.env.get("PATH"))
    if not (desktop or settings[COMMAND] or settings[WEBHOOK]):
        return
    state = check.state
    about = {name: getattr(state, name) for name in ("session", "app", "project", "transcript")}
    entry = os.path.join(os.path.dirname(guard.__file__), "__main__.py")
    sender = subprocess.Popen(
        [sys.executable, "-SI", entry, "notify"],
        env=check.env,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert sender.stdin
    with sender.stdin:
        sender.stdin.write(json.dumps([news._replace(text=news.text[:600]), about]).encode())


LISTENER = Notify()
