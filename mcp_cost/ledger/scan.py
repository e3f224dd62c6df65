"""Bring the ledger up to date with the transcripts on disk."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable

from mcp_cost.apps.claude_code.history import transcripts
from mcp_cost.apps.claude_code.history.transcripts import Bookmark, Stretch
from mcp_cost.ledger import booking, decisions, sessions
from mcp_cost.ledger.db import Db, Transaction
from mcp_cost.providers.prices import Prices

Changed = tuple[str, Bookmark, os.stat_result]


def unread(
    db: Db, paths: Iterable[str], bookmark_of: Callable[[Db, str], Bookmark] = sessions.bookmark
) -> list[Changed]:
    """The files that changed since they were read."""
    changed = []
    for path in paths:
        try:
            found = os.stat(path)
        except OSError:
            continue
        bookmark = bookmark_of(db, path)
        if bookmark.version != transcripts.version(found):
            changed.append((path, bookmark, found))
    return changed


def bytes_to_go(file: Changed) -> int:
    return max(0, file[2].st_size - file[1].offset)


def read_files(db: Db, prices: Prices, paths: Iterable[str], now_ms: int) -> None:
    for path, bookmark, _ in unread(db, paths):
        stretch = transcripts.read_stretch(path, bookmark)
        while stretch:
            book_stretches(db, prices, [stretch], now_ms)
            done = stretch.bookmark.version
            stretch = None if done else transcripts.read_stretch(path, stretch.bookmark)


def book_stretches(db: Db, prices: Prices, stretches: list[Stretch], now_ms: int) -> None:
    """The charges and the bookmarks move together, so an interrupted scan resumes."""
    with Transaction(db):
        booking.book_facts(db, prices, [stretch.facts for stretch in stretches])
        for stretch in stretches:
            sessions.set_bookmark(db, stretch.path, stretch.bookmark)
            if stretch.oversize_lines:
                text = (
                    f"Skipped {stretch.oversize_lines} line(s) over "
                    f"{transcripts.MAX_LINE_BYTES >> 20} MiB in {stretch.path}, and any usage."
                )
                entry = (now_ms, stretch.facts.session, "error", "guard", "oversize", text)
                decisions.record(db, decisions.Decision(*entry))
