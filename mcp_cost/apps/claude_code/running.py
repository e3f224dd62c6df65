"""Claude Code's list of its running sessions, which it keeps even when no plugin is loaded."""

from __future__ import annotations

import glob
import json
import os
from collections.abc import Iterator
from typing import NamedTuple


class Running(NamedTuple):
    pid: int
    session: str
    started_ms: int
    busy: bool  # It has begun a turn, which it does only after its SessionStart hooks.
    config_dir: str

    def transcripts(self) -> list[str]:
        top = os.path.join(glob.escape(self.config_dir), "projects")
        return glob.glob(os.path.join(top, "*", f"{glob.escape(self.session)}.jsonl"))


def sessions(config_dir: str) -> Iterator[Running]:
    """A process that was killed leaves its entry behind."""
    for path in glob.glob(os.path.join(glob.escape(config_dir), "sessions", "*.json")):
        try:
            with open(path, "rb") as file:
                entry = json.load(file)
            pid, session, started_ms = entry["pid"], entry["sessionId"], entry["startedAt"]
            busy = entry.get("status") == "busy"
            yield Running(int(pid), str(session), int(started_ms), busy, config_dir)
        except (OSError, ValueError, LookupError, TypeError):
            continue  # It is being written, or has just gone.
