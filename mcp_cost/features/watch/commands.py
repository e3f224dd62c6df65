"""`watch`, and its keys."""

from __future__ import annotations

import os
import re
import select
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import click
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from mcp_cost import clock
from mcp_cost.cli import tables
from mcp_cost.cli.workspace import Workspace, json_option, print_json
from mcp_cost.controls import editing, sessions
from mcp_cost.controls.status import ESTIMATE_NOTE
from mcp_cost.core import wording
from mcp_cost.errors import UserError
from mcp_cost.features.watch import live, screen
from mcp_cost.features.watch.live import LiveSession
from mcp_cost.text import printable

REDRAW_S = 1.0
_HELP = "Up/Down choose   e extend   s stop   q quit"
_MOVES = {"\x1b[A": -1, "\x1bOA": -1, "k": -1, "\x1b[B": 1, "\x1bOB": 1, "j": 1}
_KEY = re.compile(r"\x1b[\[O][\d;]*.|.", re.DOTALL)


@click.command()
@json_option
def watch(as_json: bool) -> None:
    """Follow the running sessions, and answer or stop them.

    With --json, or into a pipe, it prints once.
    """
    here = Workspace()
    here.catch_up()
    console, board = tables.console(), Board(here)
    if as_json:
        print_json({"sessions": [session.to_json() for session in board.found]})
    elif not sys.stdout.isatty():
        blocks = [line for block in screen.blocks(board.found, console.width) for line in block]
        rest = [Text(), *screen.totals(board.found), Text(ESTIMATE_NOTE)]
        console.print(Group(*blocks, *rest) if blocks else screen.NOTHING)
    else:
        shown = Live(console=console, auto_refresh=False, screen=True)
        with suppress(KeyboardInterrupt, EOFError), _keyboard() as keys, shown:
            while True:
                shown.update(board.draw(console), refresh=True)
                if board.act():
                    board.look()
                    continue
                pressed = keys()
                for key in pressed:
                    board.press(key)
                if not pressed:
                    board.look()


class Board:
    """The choice follows its session as the list is sorted anew, so a key never hits another."""

    def __init__(self, here: Workspace) -> None:
        self.here = here
        self.slot = ""
        self.asking = ""  # The key whose question is open: e or s.
        self.typed = ""
        self.due = ""  # The key whose order is to be given, once the screen says so.
        self.said = ""
        self.look()

    def look(self) -> None:
        self.found = live.running(self.here.db, self.here.paths, self.here.env, clock.now_ms())
        if not self.chosen:
            self.slot, self.asking = self.found[0].view.state.slot if self.found else "", ""

    @property
    def chosen(self) -> LiveSession | None:
        return next((one for one in self.found if one.view.state.slot == self.slot), None)

    def press(self, key: str) -> None:
        one, self.said = self.chosen, ""
        if self.due:
            return
        if self.asking == "e" and key not in "\r\n\x1b":
            self.typed = (
                self.typed[:-1] if key in "\b\x7f" else (self.typed + key * (len(key) == 1))[:12]
            )
        elif self.asking:
            agreed = key in ("\r\n" if self.asking == "e" else "yY")
            self.due, self.asking = self.asking if agreed else "", ""
        elif key == "q":
            raise EOFError
        elif one and key in _MOVES:
            slots = [each.view.state.slot for each in self.found]
            self.slot = slots[min(max(slots.index(self.slot) + _MOVES[key], 0), len(slots) - 1)]
        elif one and key == "e" and one.activity not in (live.ASKING, live.WAITING):
            self.said = "Only a session that is asking or waiting can be extended."
        elif one and key in ("e", "s"):
            self.asking, self.typed = key, ""

    def act(self) -> bool:
        """Give the order that is due, if one is."""
        due, self.due, one, here = self.due, "", self.chosen, self.here
        try:
            if one and due == "e":
                self.said = editing.extend(here.db, here.env, one.view.state, self.typed)
            elif one and due == "s":
                self.said = editing.stop(here.db, here.env, one.view.state)
        except UserError as error:
            self.said = str(error)
        return bool(due)

    def draw(self, console: Console) -> Group:
        if not self.found:
            return Group(Text(screen.NOTHING))
        chosen = self.chosen
        prompt = Text(printable(self._prompt(), 400), "bold").wrap(console, console.width)
        below = [Text(), *screen.totals(self.found), Text(ESTIMATE_NOTE, "dim"), Text(), *prompt]
        blocks = screen.blocks(self.found, console.width, chosen)
        at = next(n for n, one in enumerate(self.found) if one is chosen)
        first, last = 0, len(blocks)
        while sum(map(len, blocks[first:last])) >= console.height - len(below) and last - first > 1:
            first, last = (first, last - 1) if last - 1 > at else (first + 1, last)
        lines = [line for block in blocks[first:last] for line in block]
        if hidden := len(blocks) - (last - first):
            lines.append(Text(f"  and {hidden} more", "dim"))
        for line in (*lines, *below):
            line.truncate(console.width, overflow="ellipsis")
        return Group(*lines, *below)

    def _prompt(self) -> str:
        one = self.chosen
        name = sessions.short_id(one.view.state.session) if one else ""
        if self.due:
            return f"Telling {name}..."
        if self.asking == "s":
            return f"Stop {name} before its next request? y/n"
        if self.asking == "e" and one:
            question = one.view.state.queue.question
            if question and not question.keys:
                return f'Answer {name} with "{question.options[1]}"? Enter, or Esc'
            more = wording.show_more(question.keys, question.amount) if question else "a default"
            return f"How much more for {name}? Enter for {more}, Esc for none: {self.typed}"
        return self.said or _HELP


@contextmanager
def _keyboard() -> Iterator[Callable[[], list[str]]]:
    """Gives a function that waits until the next redraw for keys, and returns them."""
    if sys.platform == "win32" or not sys.stdin.isatty():

        def none() -> list[str]:
            time.sleep(REDRAW_S)
            return []

        yield none
        return
    import termios  # Windows has neither.
    import tty

    def read() -> list[str]:
        if not select.select([terminal], [], [], REDRAW_S)[0]:
            return []
        if not (data := os.read(terminal, 256)):
            raise EOFError
        return _KEY.findall(data.decode(errors="ignore"))

    terminal = sys.stdin.fileno()
    before = termios.tcgetattr(terminal)
    tty.setcbreak(terminal)
    try:
        yield read
    finally:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, before)
