"""The terminal that a hook shares with its app."""

from __future__ import annotations

import contextlib
import os
import sys

from mcp_cost.text import printable


def is_listened_to() -> bool:
    """Whether our app reads it key by key, as one that has a person before it does."""
    if sys.platform == "win32":
        return False
    import termios

    try:
        with open("/dev/tty", "rb", buffering=0) as tty:
            in_front = os.tcgetpgrp(tty.fileno()) == os.getpgrp()
            return in_front and not termios.tcgetattr(tty)[3] & termios.ICANON
    except (OSError, termios.error):
        return False


def paint_on_top(text: str, before: str) -> None:
    """Show text in place of `before`, in an app that shows nothing of a hook until it ends.

    The app redraws upward from the cursor, so that is put back, and nothing scrolls.
    """
    with contextlib.suppress(OSError), open("/dev/tty", "w", errors="replace") as tty:
        width = os.get_terminal_size(tty.fileno()).columns or 80
        new, old = (
            [
                printable(line[at : at + width], width)
                for line in one.splitlines()
                for at in range(0, len(line), width)
            ]
            for one in (text, before)
        )
        rows = [f"\x1b[7m{row:{width}}\x1b[0m" for row in new] + ["\x1b[2K"] * (len(old) - len(new))
        placed = "".join(f"\x1b[{n};1H{row}" for n, row in enumerate(rows, 1))
        tty.write(f"\x1b7{placed}\x1b8")
