"""Split a shell command line into its simple commands, as far as can be done by looking."""

from __future__ import annotations

import re
import shlex

from mcp_cost.hints import NamedTuple

MAX_COMMAND_CHARS = 20_000  # shlex is slow, and a longer line is not a plain one.
_WRAPPERS = {"sudo", "env", "command", "exec", "nohup", "time", "setsid", "nice", "then", "do", "{"}


class Command(NamedTuple):
    program: str
    words: list[str]
    writes: list[str]  # Targets of its redirections.


def commands(line: str, depth: int = 0) -> list[Command]:
    # A here-document's body is data, however much it reads like commands.
    here_document = r"(?s)<<-?\s*(['\"]?)(\w+)\1([^\n]*)\n.*?(?:\n\s*\2(?=\n|\Z)|\Z)"
    line = re.sub(here_document, r"\3", line[:MAX_COMMAND_CHARS]).replace("\\\n", " ")
    lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|()<>\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        tokens = [*lexer, ";"]
    except ValueError:
        return []
    found: list[Command] = []
    words: list[str] = []
    writes: list[str] = []
    redirect = ""
    for token in tokens:
        if token and not token.strip(";&|()<>\n"):
            redirect = token if "<" in token or ">" in token else ""
            if not redirect:
                found += _simple(words, writes, depth)
                words, writes = [], []
        elif redirect:
            writes += [token] if ">" in redirect else []
            redirect = ""
        else:
            words.append(token)
    return found


def _simple(words: list[str], writes: list[str], depth: int) -> list[Command]:
    while words and (words[0] in _WRAPPERS or re.match(r"-|\w+=|timeout$|\d+[smh]?$", words[0])):
        words = words[2:] if words[0] == "-u" else words[1:]
    program = words[0].rpartition("/")[2] if words else ""
    found = [Command(program, words[1:], writes)]
    if program in ("sh", "bash", "zsh") and len(words) > 2 and words[1].endswith("c") and depth < 3:
        found += commands(words[2], depth + 1)
    return found
