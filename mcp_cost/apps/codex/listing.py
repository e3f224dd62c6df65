"""Ask Codex which hooks it would run. Only it knows how it names and hashes them."""

from __future__ import annotations

import json
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from mcp_cost import __version__
from mcp_cost.apps.codex import config
from mcp_cost.errors import UserError

Hook = dict[str, Any]
WITHIN_S = 30
NOT_LOADED = (
    "Codex does not load them all. It may be too old, or have hooks switched off by "
    "`features.hooks` or by your organisation"
)


def hooks(command: Sequence[str], env: Mapping[str, str], project: str = ".") -> list[Hook]:
    """`command` is the program and its options."""
    client = {"name": "mcp-cost", "version": __version__}
    messages = (
        {"id": 0, "method": "initialize", "params": {"clientInfo": client}},
        {"method": "initialized"},
        {"id": 1, "method": "hooks/list", "params": {"cwds": [project]}},
    )
    pipe = subprocess.PIPE
    with tempfile.TemporaryFile() as log:
        try:
            server = subprocess.Popen(
                [*command, "app-server"], env=env, stdin=pipe, stdout=pipe, stderr=log, bufsize=0
            )
        except OSError as error:
            raise UserError(f"Codex cannot be run: {error.strerror}.") from error
        assert server.stdin
        assert server.stdout
        deadline = threading.Timer(WITHIN_S, server.terminate)
        deadline.start()
        with server:  # It ends when its input does, even with a question unanswered.
            with suppress(BrokenPipeError):
                server.stdin.write("".join(f"{json.dumps(m)}\n" for m in messages).encode())
            reply = next(filter(None, map(_reply, server.stdout)), {})
        deadline.cancel()
        log.seek(0)
        said = log.read().decode(errors="replace").strip()[-400:]
    found = reply.get("result", {}).get("data") or [{}]
    if "hooks" not in found[0] or found[0].get("errors"):
        why = (found[0].get("errors") or [reply.get("error", {})])[0].get("message") or said
        raise UserError(f"Codex did not list its hooks: {why or 'it gave no answer'}")
    return list(found[0]["hooks"])


def ours(listed: Sequence[Hook], source: str, plugin: str) -> list[Hook]:
    """Just those that we wrote: no other may come to be trusted by looking like them."""
    commands = {group["hooks"][0]["command"] for group in config.hooks(plugin).values()}
    return [h for h in listed if h["source"] == source and h.get("command") in commands]


def runs(hook: Hook) -> bool:
    return bool(hook["enabled"]) and hook["trustStatus"] in ("trusted", "managed")


def _reply(line: bytes) -> dict[str, Any]:
    with suppress(ValueError, AttributeError):
        if (message := json.loads(line)).get("id") == 1:
            return dict(message)
    return {}
