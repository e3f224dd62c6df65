"""CONTINUE_SESSION.md, at the project's root. It is the user's: we write only between our marks."""

from __future__ import annotations

import contextlib
import os
import re
import zlib

from mcp_cost.errors import UserError
from mcp_cost.files import read_small, write_whole
from mcp_cost.guard.check import View
from mcp_cost.ledger.db import get_meta, set_meta
from mcp_cost.text import decode

NAME = "CONTINUE_SESSION.md"
_OPEN, _CLOSE = "<!-- mcp-cost handoff -->", "<!-- end of mcp-cost handoff -->"
_OURS = re.compile(f"(?s){_OPEN}.*?{_CLOSE}")
_MOST_READ = 64_000


def unseen(view: View) -> str:
    """Its text, if that has changed since it was last given to a session or written by us."""
    data = _head(view)
    if not data or get_meta(view.db, _key(view)) == zlib.crc32(data):
        return ""
    return decode(data, "replace").strip()


def mark_seen(view: View) -> None:
    set_meta(view.db, _key(view), zlib.crc32(_head(view)))


def is_only_ours(text: str) -> bool:
    return not _OURS.sub("", text).strip()


def write(view: View, handoff: str) -> None:
    """Put the handoff in place of our last one. With none, take ours out."""
    path = _path(view)
    if not path:
        raise UserError(f"{NAME} leads out of the project, so it was not written.")
    data = read_small(path)
    try:
        text = decode(data or b"")
    except UnicodeDecodeError:
        raise UserError(f"{NAME} is not UTF-8, so it was left as it is.") from None
    theirs, waiting = _OURS.sub("", text).rstrip(), unseen(view)
    ours = handoff and "\n".join([_OPEN, handoff.replace("<!--", "<! --"), _CLOSE])
    if not (ours or _OURS.search(text)):
        return
    if theirs or ours:
        ours = ours.replace("\n", ending := "\r\n" if "\r\n" in text else "\n")
        whole = (2 * ending).join(filter(None, (theirs, ours))) + ending
        write_whole(path, whole.encode("utf-8", "replace"))
    else:
        os.unlink(path)
    if not (theirs and waiting):  # The next session here gets our own copy.
        mark_seen(view)


def _path(view: View) -> str:
    project = os.path.realpath(view.state.project)
    path = os.path.realpath(os.path.join(project, NAME))
    # A cloned repository could link the name to a private file, or to one of git's own.
    inside = path.startswith(os.path.join(project, "")) and f"{os.sep}." not in path[len(project) :]
    return path if view.state.project and inside else ""


def _head(view: View) -> bytes:
    with contextlib.suppress(OSError):
        if os.path.isfile(path := _path(view)):
            with open(path, "rb") as file:
                return file.read(_MOST_READ)
    return b""


def _key(view: View) -> str:
    return f"continue_file:{view.state.project}"
