"""Keep a session's handoff for the project's next fresh session.

Each is a JSON file of its own: `facts` that we gathered and `notes` that the model wrote. None of
this text may reach the session's state or the log, which are kept in the ledger.
"""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any

from mcp_cost import clock
from mcp_cost.core import events
from mcp_cost.core.step import Stop
from mcp_cost.errors import UserError
from mcp_cost.features.handoff import project_file
from mcp_cost.files import read_small, write_whole
from mcp_cost.guard import facts
from mcp_cost.guard.check import Check, View

KEPT_MS = 7 * clock.DAY_MS
MOST_NOTES = 4000
AT_A_STOP = "# Handoff written at a stop,"
_SAVED = "A handoff is saved; the next new session in this project starts with it."
_SAVED_AT_STOP = 'A handoff is saved. To go on in a new session, say "continue" there.'


def why_not(view: View) -> str:
    """Why this session neither writes nor loads handoffs; empty if it does."""
    if not view.settings["context.handoff"]:
        return 'Handoffs are off ("context.handoff").'
    # One run's words must not reach the next, which may serve somebody else.
    headless = view.state.way and not view.state.can.attended
    if headless and not view.settings["context.handoff_headless"]:
        return 'Headless runs keep no handoffs ("context.handoff_headless").'
    return ""


def checkpoint(view: View, notes: str) -> int:
    """Save the model's own notes with the facts. Returns when they expire."""
    if reason := why_not(view):
        raise UserError(f"{reason} Give the user your notes instead.")
    _write(view, _load(path_of(view)), notes=notes)
    return view.now_ms + KEPT_MS


def write_at_stop(check: Check, stop: Stop) -> None:
    """Once a step, and again at `Stop`, by when the transcript has caught up."""
    saved = _load(path_of(check))
    occasion = [check.state.step.step_ms, check.at(events.TurnEnd)]
    if saved.get("occasion", []) < occasion and facts.samples(check, ""):
        why = stop.text.partition("\n")[0]
        _write_and_say(check, saved, _SAVED_AT_STOP, why=why, occasion=occasion)


def write_for_context(check: Check) -> None:
    _write_and_say(
        check, _load(path_of(check)), _SAVED, why="The context was nearly full.", wanted=True
    )


def write_for_fresh_start(check: Check) -> None:
    why = "The user chose to go on in a fresh session."
    _write_and_say(check, _load(path_of(check)), _SAVED, why=why, wanted=True)


def withdraw(check: Check) -> None:
    """The session went on by itself, so what we wrote for it would only mislead."""
    saved = _load(path_of(check))
    if saved and not saved.get("notes"):
        remove(path_of(check))
        with contextlib.suppress(UserError):
            _share(check, "")


def sweep(view: View) -> dict[str, dict[str, Any]]:
    """Delete every project's expired handoffs, and return the rest by path."""
    folder, kept = view.paths.state("handoffs"), {}
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        path = os.path.join(folder, name)
        saved = _load(path)
        if isinstance(saved.get("at_ms"), int):
            if abs(view.now_ms - saved["at_ms"]) <= KEPT_MS:
                kept[path] = saved
            else:
                remove(path)
    return kept


def is_routine(saved: dict[str, Any]) -> bool:
    """Written because a limit was met, which does not say that anyone means to go on."""
    return "occasion" in saved and not saved.get("wanted")


def text_of(saved: dict[str, Any]) -> str:
    return "\n\n".join(str(saved[part]) for part in ("why", "notes", "facts") if saved.get(part))


def put(path: str, document: dict[str, Any]) -> None:
    write_whole(path, json.dumps(document, indent=2).encode())


def _write_and_say(check: Check, saved: dict[str, Any], news: str, **fields: object) -> None:
    try:
        _write(check, saved, **fields)
    except OSError as error:
        check.tell_user(f"No handoff could be saved: {error.strerror}.")
    except UserError as error:
        if not saved.get("why"):
            check.tell_user(f"{news} {error}")
    else:
        if not saved.get("why"):
            check.tell_user(news)


def _write(view: View, saved: dict[str, Any], **fields: object) -> None:
    from mcp_cost.features.handoff import facts  # It runs git, which a delivery does not need.

    project = view.state.project
    found = facts.gather(view.state.transcript, project)
    document = {**saved, **fields, "facts": found, "project": project, "at_ms": view.now_ms}
    put(path_of(view), document)
    title = AT_A_STOP if is_routine(document) else "# Handoff written"
    _share(view, f"{title} {clock.iso(view.now_ms)}\n\n{text_of(document)}")


def _share(view: View, text: str) -> None:
    if view.settings["context.handoff_file"]:
        try:
            project_file.write(view, text)
        except OSError as error:
            raise UserError(f"{project_file.NAME} cannot be written: {error.strerror}.") from None


def path_of(view: View) -> str:
    name = "".join(c for c in view.state.session if c.isascii() and (c.isalnum() or c == "-"))
    return view.paths.state("handoffs", f"{name}.json")


def _load(path: str) -> dict[str, Any]:
    try:
        saved = json.loads(read_small(path) or b"{}") if path.endswith(".json") else {}
    except (UserError, ValueError, RecursionError):
        return {}
    return saved if isinstance(saved, dict) else {}


def remove(path: str) -> bool:
    try:
        os.unlink(path)
    except OSError:
        return False
    return True
