"""What a plain shell command line runs and changes. What is not plain is left out."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import NamedTuple

MAX_COMMAND_CHARS = 20_000  # A longer line is not a plain one.

# Not shlex's own tokens, which cannot tell a quoted `>` or `;` from a real one.
_TOKEN = re.compile(
    r"""(?sx) \\\n | \#[^\n]* | (?P<end>[;&|()`\n]) | (?P<into>\d*>[>|&]?) | (?P<here><<+) |
    (?P<word>(?:[^\s;&|()<>`'"\\] | \\. | '[^']*' | "(?:\\.|[^"\\])*")+) | (?P<unsure>['"])"""
)
_BEFORE_PROGRAM = r"sudo|env|command|exec|nohup|time(out)?|then|else|do|\{|\w+=.*|-.*|\d+[smh]?"
_CHANGE_ALL = ("rm", "mv", "unlink", "shred", "truncate", "tee", "chmod")
_CHANGES_ROWS = r"(?i)\s*(delete|update|insert|replace|drop|alter)\s"


class ShellCommand(NamedTuple):
    program: str
    arguments: list[str]
    changed: list[str]  # Absolute paths.
    text: str  # What it writes to them, if that is spelled out.


def commands(line: str, cwd: str, variables: Mapping[str, str]) -> Iterator[ShellCommand]:
    if re.search(r"(HOME|_DIR)=", line):  # It gives our variables another meaning.
        return
    for typed, targets, here, end in _split(line[:MAX_COMMAND_CHARS] + "\n"):
        words = [_expand(word, variables) for word in typed]
        while words and re.fullmatch(_BEFORE_PROGRAM, words[0]):
            del words[0]
        program, *arguments = words or [""]
        program = os.path.basename(program)
        named = [_expand(word, variables) for word in targets] + _changed_by(program, arguments)
        changed = list(filter(None, (_path(cwd, name) for name in named)))
        text = " ".join(arguments) if program in ("echo", "printf") else here
        yield ShellCommand(program, arguments, changed, text)
        if program in ("sh", "bash", "zsh") and arguments[:1] in (["-c"], ["-lc"]):
            yield from commands("".join(arguments[1:2]), cwd, variables)
        if program in ("cd", "pushd", "popd"):
            cwd = _path(cwd, "".join(arguments[:1]))
        if end in ")`":  # A subshell may have changed folder.
            cwd = ""


def _split(line: str) -> Iterator[tuple[list[str], list[str], str, str]]:
    """Each command's words, the targets of its redirections, its here-document, and its end."""
    words: list[str] = []
    targets: list[str] = []
    here, before = "", None
    for token in _TOKEN.finditer(line):
        kind = token.lastgroup
        if kind == "word":
            (targets if before == "into" else words).append(token[0])
        elif kind == "here":  # All after it is taken for data, however much it reads like commands.
            here = re.findall(r"(?s)(\W*(\w*).*?(?:\n\2|\Z))", line[token.start() :])[0][0]
        elif kind == "unsure":
            return
        elif kind == "end":
            yield words, targets, here, token[0]
            if here:
                return
            words, targets = [], []
        before = kind


def _expand(word: str, variables: Mapping[str, str]) -> str:
    text = "".join(shlex.split(word))
    found = re.match(r"~(?=/|$)|\$\{?(\w+)\}?", text)
    if not found or not re.match(r'~|"?\$', word):
        return text
    return variables.get(found[1] or "HOME", "$") + text[found.end() :]


def _path(cwd: str, name: str) -> str:
    """A bare word that names no file is more likely a mode, a size or a number."""
    path = os.path.join(cwd, name)
    is_known = os.path.isabs(path) and name[:1] not in "$-"
    return os.path.normpath(path) if is_known and ("/" in name or os.path.exists(path)) else ""


def _changed_by(program: str, arguments: list[str]) -> list[str]:
    names = [word for word in arguments if not word.startswith("-")]
    if program in _CHANGE_ALL:
        return names
    if program in ("cp", "ln") and not any(re.match("-t|--target", word) for word in arguments):
        return names[1:][-1:]
    if program == "sed" and any(re.match("-i|--in-place", word) for word in arguments):
        return names[-1:]
    if program == "sqlite3" and any(re.match(_CHANGES_ROWS, word) for word in names):
        return names[:1]
    return []
