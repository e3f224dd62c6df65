"""Split a shell command line into its simple commands, as far as can be done by looking.

Not shlex, which forgets what was quoted and knows no subshell, comment or here-document.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

MAX_COMMAND_CHARS = 20_000  # A longer line is not a plain one.
MOST_NESTED = 20
UNKNOWN = "\0"  # Stands for text that only running the command would tell.

_BLANK = re.compile(r"(?:[ \t\r]|\\\n)*(?:#[^\n]*)?")
_TEST = re.compile(r"(?s)\[\[\s.*?\s\]\]|\(\(.*?\)\)")  # In these, `>` compares.
_REDIRECT = re.compile(r"\d*(<<<|<<-?|&>>?|>[>|&]?|<[&>]?)(?!\()")
_SEPARATOR = re.compile(r"\|\||\|&?|[;&\n]")
_PIECE = re.compile(r"""(?s)[^\s;&|()<>'"`$\\]+|'[^']*'|\$'(?:\\.|[^'\\])*'|\\.|\$""")
_QUOTED_PIECE = re.compile(r"""(?s)[^"`$\\]+|\\.|\$""")
_COMPUTED = re.compile(r"(?s)`(?:\\.|[^`\\])*`|\$\(\(.*?\)\)")
_VARIABLE = r"\$(?:(\w+)|\{(\w+)\}|\{[^}]*\})"
_QUOTING = re.compile(rf"""(?s)\$?'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)|{_VARIABLE}""")
_IN_QUOTES = re.compile(rf"""(?s)\\(["$`\\])|{_VARIABLE}""")


class Command(NamedTuple):
    """Its words are as typed; `expand` gives their meaning."""

    words: list[str]
    writes: list[str]  # Targets of its redirections.
    here: list[str]  # Its here-documents, as words: data, however much they read like commands.
    inner: list[list[Command]]  # Subshells, which run first and change nothing outside.
    piped: bool  # It reads what the command before it prints.


def commands(line: str) -> list[Command]:
    """A line that cannot be made out has none."""
    try:
        return _Reader(line[:MAX_COMMAND_CHARS]).commands(0)
    except ValueError:
        return []


def expand(word: str, variables: Mapping[str, str]) -> str:
    def value(bare: str | None, braced: str | None) -> str:
        return variables.get(bare or braced or "", UNKNOWN)

    def unquote(found: re.Match[str]) -> str:
        single, double, escaped, *name = found.groups()
        if double is not None:
            return _IN_QUOTES.sub(lambda inner: inner[1] or value(inner[2], inner[3]), double)
        return single if single is not None else escaped or value(*name)

    return _QUOTING.sub(unquote, re.sub(r"^(\w+=)?~(?=/|$)", r"\1${HOME}", word))


class _Reader:
    def __init__(self, line: str) -> None:
        self.line, self.at = line, 0
        self.awaited: list[tuple[str, Command]] = []  # Here-documents that begin on the next line.

    def commands(self, depth: int) -> list[Command]:
        """Up to the end of the line, or of this subshell."""
        if depth > MOST_NESTED:
            raise ValueError
        found = [Command([], [], [], [], False)]
        while self.take(_BLANK) and self.at < len(self.line):
            command = found[-1]
            if self.take(_TEST):
                continue
            if self.skip(")"):
                if depth:
                    break
                found.append(Command([], [], [], [], False))  # It ends a pattern of `case`.
            elif self.skip("("):
                command.inner.append(self.commands(depth + 1))
            elif redirect := self.take(_REDIRECT):
                self.redirect(redirect[1], command, depth)
            elif separator := self.take(_SEPARATOR):
                if separator[0] == "\n":
                    self.here_documents()
                if command.words or command.writes or command.inner:
                    found.append(Command([], [], [], [], separator[0] in ("|", "|&")))
            else:
                command.words.append(self.word(command, depth))
        return found

    def redirect(self, operator: str, command: Command, depth: int) -> None:
        self.take(_BLANK)
        target = self.word(command, depth)
        if operator == "<<<":
            command.here.append(target)
        elif operator.startswith("<<"):
            self.awaited.append((expand(target, {}), command))
        elif ">" in operator and not (operator == ">&" and re.fullmatch(r"\d*-?", target)):
            command.writes.append(target)

    def here_documents(self) -> None:
        for end, command in self.awaited:
            body = self.take(re.compile(rf"(?sm)(.*?)(?:^\t*{re.escape(end)}\r?$\n?|\Z)"))
            command.here.append("'{}'".format(body[1].replace("'", "'\\''")) if body else "")
        self.awaited = []

    def word(self, command: Command, depth: int) -> str:
        pieces, quoted = [], False
        while True:
            if self.take(_COMPUTED):
                pieces.append(UNKNOWN)
            elif self.skip("$(") or (not quoted and (self.skip("<(") or self.skip(">("))):
                command.inner.append(self.commands(depth + 1))
                pieces.append(UNKNOWN)
            elif self.skip('"'):
                pieces.append('"')
                quoted = not quoted
            elif piece := self.take(_QUOTED_PIECE if quoted else _PIECE):
                pieces.append("" if piece[0] == "\\\n" else piece[0])
            elif quoted or not pieces:
                raise ValueError
            else:
                return "".join(pieces)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.line, self.at):
            self.at = found.end()
        return found

    def skip(self, text: str) -> bool:
        found = self.line.startswith(text, self.at)
        self.at += len(text) * found
        return found
