"""What well-known programs do with their words: which files they change, and what they write."""

from __future__ import annotations

import re

_WRAPPERS = {"sudo", "env", "command", "exec", "nohup", "time", "setsid", "nice", "timeout"}
_KEYWORDS = {"if", "then", "else", "elif", "while", "until", "do", "!", "{"}
_CHANGE_ALL = {"rm", "mv", "unlink", "shred", "truncate", "tee", "touch"}
_CHANGE_LAST = {"cp", "ln", "install", "rsync"}
_EDITORS = ("sed", "perl")
_FILTERS = {"grep", "egrep", "fgrep", "rg", "awk", "diff"}  # Their words are what they look for.
# Options whose value is the next word, and is no file that gets changed.
_VALUED = {
    "truncate": ("-s", "-r"),
    "touch": ("-r", "-d", "-t"),
    "shred": ("-n", "-s"),
    "rsync": ("--exclude", "--include", "-e"),
    "install": ("-m", "-o", "-g"),
    "sqlite3": ("-cmd", "-separator"),
    **dict.fromkeys(_EDITORS, ("-e", "-f")),
}
_CHANGES_ROWS = r"(?im)(?:^|;)\s*(?:delete|update|insert|replace|drop|alter)\s"
# The half of `s/old/new/` that is looked for, and an address such as `/old/`.
_SOUGHT = r"\bs([/|#,@!:])(?:\\.|(?!\1)[^\\])*\1|(?:^|(?<=[;{ ]))/(?:\\.|[^/\\])*/"


def unwrapped(words: list[str]) -> list[str]:
    """From the program's own name on."""
    at = 0
    while at < len(words) and (
        words[at] in _WRAPPERS
        or words[at] in _KEYWORDS
        or re.match(r"-|\w+=|\d+[smh]?$", words[at])
    ):
        at += 2 if words[at] == "-u" else 1
    return words[at:]


def operands(program: str, words: list[str]) -> list[str]:
    valued = _VALUED.get(program, ())
    return [
        word
        for before, word in zip(["", *words], words)
        if word and not word.startswith("-") and before not in valued
    ]


def changed(program: str, words: list[str], fed: str) -> list[str]:
    """The files that a command changes. `fed` is its standard input, as far as that is known."""
    given = operands(program, words)
    if {"--help", "--dry-run"} & set(words) or (
        program == "rsync" and any(re.fullmatch(r"-[a-zA-Z]*n[a-zA-Z]*", w) for w in words)
    ):
        return []
    if program in _CHANGE_ALL:
        return given
    if program in ("chmod", "chown"):
        return given[1:] or given
    if program in _CHANGE_LAST:
        into = [word for before, word in zip(words, words[1:]) if before == "-t"]
        into += [word.partition("=")[2] for word in words if word.startswith("--target-directory=")]
        return into or given[1:][-1:]
    if program in _EDITORS and any(re.match(r"-[nErsuzpla0-9]*i|--in-place", w) for w in words):
        return given if {"-e", "-f"} & set(words) else given[1:]
    if program == "dd":
        return [word[3:] for word in words if word.startswith("of=")]
    if program == "sqlite3" and not {"-readonly", "--readonly"} & set(words):
        statements = re.sub(r"'[^']*'", "", "\n".join([*words, fed]))
        return given[:1] if re.search(_CHANGES_ROWS, statements) else []
    return []


def written(program: str, words: list[str], fed: str) -> str:
    """Text that may end up in what a command prints or saves."""
    if program in _FILTERS:
        return fed
    if program in _EDITORS:
        words = [re.sub(_SOUGHT, " ", word) for word in words]
    return "\n".join([*words, fed])
