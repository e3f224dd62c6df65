"""`/mcp-cost:setup`: give an install from the marketplace its terminal command."""

from __future__ import annotations

import os
import shlex

from mcp_cost import command
from mcp_cost.core.events import Command
from mcp_cost.errors import UserError
from mcp_cost.guard.check import Check


def in_session(check: Check, _: str) -> str:
    if not (isinstance(check.event, Command) and check.state.is_user(check.event)):
        raise UserError("Only the user can add a command, by typing /mcp-cost:setup.")
    link = command.link(check.paths)
    if command.on_path(check.env) and not command.linked(check.paths):
        return "You already have the mcp-cost command."
    if command.linked(check.paths) or not os.path.exists(link):
        try:
            command.link_to(check.paths, command.launcher())
        except OSError as error:
            raise UserError(f"{link} cannot be written: {error.strerror}.") from error
    text = f"The command is {link}. Try `mcp-cost report` in a terminal."
    if command.on_path(check.env):
        return text
    line = f'export PATH={shlex.quote(os.path.dirname(link))}:"$PATH"'
    return f"{text}\nTo run it by name, add this line to your shell's profile:\n{line}"
