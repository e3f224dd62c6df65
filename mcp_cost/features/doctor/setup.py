"""`/mcp-cost:setup`: give an install from the marketplace its terminal command."""

from __future__ import annotations

import os
import shlex

from mcp_cost import command
from mcp_cost.core.events import Command
from mcp_cost.errors import UserError
from mcp_cost.guard.turn import Turn


def in_session(turn: Turn, _: str) -> str:
    if not (isinstance(turn.event, Command) and turn.state.is_user(turn.event)):
        raise UserError("Only the user can add a command, by typing /mcp-cost:setup.")
    link = command.link(turn.paths)
    if command.on_path(turn.env) and not command.linked(turn.paths):
        return "You already have the mcp-cost command."
    if command.linked(turn.paths) or not os.path.exists(link):
        try:
            command.link_to(turn.paths, command.launcher())
        except OSError as error:
            raise UserError(f"{link} cannot be written: {error.strerror}.") from error
    text = f"The command is {link}. Try `mcp-cost report` in a terminal."
    if command.on_path(turn.env):
        return text
    line = f'export PATH={shlex.quote(os.path.dirname(link))}:"$PATH"'
    return f"{text}\nTo run it by name, add this line to your shell's profile:\n{line}"
