"""What a session was doing, from its transcript and from git, with no model request."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Iterator
from typing import Any

from mcp_cost.apps.claude_code.history import lines, records, transcripts
from mcp_cost.fields import object_of, text_of
from mcp_cost.text import printable

# The relay allows its worker six seconds, so both the reading and git are bounded.
_HEAD_BYTES = 2**20
_TAIL_BYTES = 24 * 2**20
_AGENT_TAIL_BYTES = 2**20
_MOST_AGENTS = 20
_GIT_WAIT_S = 1.0
_MOST_LISTED = 20
_EDITS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_SIGNS = tuple(f'"{name}"'.encode() for name in (*_EDITS, "TodoWrite", "TaskUpdate", "task"))


class Work:
    def __init__(self) -> None:
        self.prompts: list[str] = []
        self.todos: dict[str, str] = {}
        self.edits: dict[str, str] = {}  # Each call's id, and its file.

    def add_line(self, line: bytes) -> None:
        maybe_prompt = b'"user"' in line and b'"tool_result"' not in line
        if not (maybe_prompt or b'"is_error":true' in line or any(s in line for s in _SIGNS)):
            return
        facts = lines.Lines("", "", {}, 0)
        facts.add_lines([line] * maybe_prompt, json.loads)  # It knows what a person typed.
        for record in records.recover(line):
            content = object_of(record, "message").get("content")
            listed = content if isinstance(content, list) else [{"text": content}]
            blocks = [block for block in listed if isinstance(block, dict)]
            if facts.prompts:
                self.prompts.append(" ".join(text_of(block, "text") for block in blocks).strip())
            for block in blocks:
                self._add_block(block, own=not record.get("isSidechain"))
            task = object_of(object_of(record, "toolUseResult"), "task")
            if task.get("subject") and "status" not in task:  # TaskCreate's result has the id.
                self.todos[text_of(task, "id")] = text_of(task, "subject")

    def _add_block(self, block: dict[str, Any], *, own: bool) -> None:
        name, given = block.get("name"), object_of(block, "input")
        if block.get("is_error"):
            self.edits.pop(text_of(block, "tool_use_id"), None)
        elif name in _EDITS:
            path = text_of(given, "file_path") or text_of(given, "notebook_path")
            self.edits[text_of(block, "id")] = path
        elif name == "TodoWrite" and own and isinstance(given.get("todos"), list):
            self.todos = {
                str(number): text_of(todo, "content")
                for number, todo in enumerate(given["todos"])
                if isinstance(todo, dict) and todo.get("status") != "completed"
            }
        elif name == "TaskUpdate" and (task := text_of(given, "taskId")) in self.todos:
            self.todos[task] = text_of(given, "subject") or self.todos[task]
            if given.get("status") in ("completed", "deleted"):
                del self.todos[task]


def gather(transcript: str, project: str) -> str:
    work = Work()
    agents = transcripts.of_session(transcript)[1:] if transcript else []
    for path in agents[:_MOST_AGENTS]:
        for line in _ends_of(path, 0, _AGENT_TAIL_BYTES):
            work.add_line(line)
    for line in _ends_of(transcript, _HEAD_BYTES, _TAIL_BYTES):
        work.add_line(line)
    prompts = list(dict.fromkeys(filter(None, work.prompts)))
    changed = dict.fromkeys(p.removeprefix(project + os.sep) for p in reversed(work.edits.values()))
    sections = (
        _section("Task", prompts[:1], 1000),
        _section("Latest prompts", prompts[1:][-3:], 400),
        _section("Open to-dos", list(work.todos.values())),
        _section("Files changed", list(changed)),
        _section(
            "Git",
            _git(project, "log", "-1", "--no-show-signature", "--format=HEAD %h %s")
            + _git(project, "status", "--short", "--branch"),
        ),
    )
    return "\n\n".join(filter(None, sections))


def _section(title: str, entries: list[str], most: int = 160) -> str:
    listed = [f"- {printable(entry, most)}" for entry in entries[:_MOST_LISTED]]
    if len(entries) > _MOST_LISTED:
        listed.append(f"- and {len(entries) - _MOST_LISTED} more")
    return "\n".join([f"## {title}", *listed]) if listed else ""


def _ends_of(path: str, head_bytes: int, tail_bytes: int) -> Iterator[bytes]:
    """The lines at a file's start and end. One that is cut in two is dropped by the parser."""
    if not os.path.isfile(path):
        return
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        for start, end in ((0, head_bytes), (max(head_bytes, size - tail_bytes), size)):
            file.seek(max(start, file.tell()))
            while file.tell() < end and (line := file.readline(4 * 2**20)):
                yield line


def _git(project: str, *arguments: str) -> list[str]:
    # A repository's own config could name a program as its file monitor.
    options = ("--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.quotePath=false")
    try:
        done = subprocess.run(
            ["git", *options, "-c", "color.status=never", *arguments],
            cwd=project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_WAIT_S,
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return [
        line.removeprefix("## ") for line in done.stdout.decode("utf-8", "replace").splitlines()
    ]
