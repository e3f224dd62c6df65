"""Prove a stop on scratch data, through the same launcher that Claude Code runs."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping

from mcp_cost import clock


def run(plugin: str, env: Mapping[str, str], now_ms: int) -> str | None:
    """None if a $0 session went on and a $5 one stopped at a $1 limit; else what went wrong."""
    with tempfile.TemporaryDirectory(prefix="mcp-cost-selftest-") as scratch:
        transcript = os.path.join(scratch, "selftest.jsonl")
        kept = {name: env[name] for name in ("PATH", "MCP_COST_PYTHON") if name in env}
        own = {
            "HOME": env.get("HOME", scratch),
            "CLAUDE_CONFIG_DIR": scratch,
            "MCP_COST_SESSION_USD": "1",
        }
        event = {"hook_event_name": "PostToolBatch", "session_id": "selftest", "cwd": scratch}
        usage = {"output_tokens": 200_000}
        message = {"id": "msg_selftest_0000000001", "model": "claude-opus-5", "usage": usage}
        line = {"type": "assistant", "timestamp": clock.iso(now_ms), "message": message}
        for lines, should_stop in (("", False), (json.dumps(line) + "\n", True)):
            with open(transcript, "w", encoding="utf-8") as file:
                file.write(lines)
            try:
                done = subprocess.run(
                    [
                        "sh",
                        os.path.join(plugin, "hooks", "run.sh"),
                        "hook",
                        "claude-code",
                        "PostToolBatch",
                    ],
                    input=json.dumps({**event, "transcript_path": transcript}),
                    env={**kept, **own},
                    capture_output=True,
                    text=True,
                    timeout=2.5,  # The relay waits 6 seconds for `/mcp-cost:doctor` as a whole.
                )
            except (OSError, subprocess.TimeoutExpired) as error:
                return f"the hook did not run ({type(error).__name__})"
            if ('"continue": false' in done.stdout) != should_stop:
                said = (done.stderr or done.stdout).strip().rpartition("\n")[2]
                return f"the hook {'let it through' if should_stop else 'stopped too soon'}: {said}"
    return None
