"""Follow a command line through its folders and variables, to the files that it changes."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from mcp_cost.features.tamper import programs, shell
from mcp_cost.features.tamper.shell import UNKNOWN, Command

_MOST_SHELLS = 3  # `sh -c` inside `sh -c`.
_LONGEST_TEXT = 2 * shell.MAX_COMMAND_CHARS  # Copying text to itself must not double it for ever.


class Effect(NamedTuple):
    program: str
    words: list[str]
    changed: list[str]  # Absolute paths. One that cannot be known is left out.
    text: str  # What may be written to them.


def effects(line: str, cwd: str, variables: Mapping[str, str]) -> Iterator[Effect]:
    return _Shell({**variables, "PWD": cwd}, {}, 0).run(shell.commands(line))


class _Shell:
    def __init__(self, variables: Mapping[str, str], files: dict[str, str], depth: int) -> None:
        self.variables = dict(variables)
        self.files = files  # What the line has written so far, which a later `mv` may move.
        self.depth = depth

    def run(self, commands: list[Command]) -> Iterator[Effect]:
        printed = ""
        for command in commands:
            # A group's output is redirected at its end: `{ echo a; } > file`.
            fed = [printed] if command.piped or command.words[:1] in (["}"], ["done"]) else []
            fed += [self.expand(word) for word in command.here]
            for inner in command.inner:
                for effect in _Shell(self.variables, self.files, self.depth).run(inner):
                    fed.append(effect.text)
                    yield effect
            effect = self.effect_of(command, "\n".join(fed))
            yield effect
            yield from self.follow(effect)
            printed = effect.text

    def effect_of(self, command: Command, fed: str) -> Effect:
        typed = [self.expand(word) for word in command.words]
        name, *words = programs.unwrapped(typed) or [""]
        if name in ("", "export"):
            self.variables.update(
                word.partition("=")[::2] for word in typed if re.match(r"\w+=", word)
            )
        program = posixpath.basename(name)
        sources = [self.files.get(self.path(word), "") for word in words] if self.files else []
        text = programs.written(program, words, "\n".join([fed, *sources]))[:_LONGEST_TEXT]
        targets = [*map(self.expand, command.writes), *programs.changed(program, words, fed)]
        changed = [path for path in map(self.path, targets) if path != UNKNOWN]
        self.files.update(dict.fromkeys(changed, text))
        return Effect(program, words, changed, text)

    def follow(self, effect: Effect) -> Iterator[Effect]:
        program, words = effect.program, effect.words
        if program in ("cd", "pushd", "popd"):
            folders = programs.operands(program, words)
            self.variables["PWD"] = self.path(folders[0]) if folders else UNKNOWN
        elif (
            program in ("sh", "bash", "zsh")
            and len(words) > 1
            and re.fullmatch(r"-\w*c", words[0])
            and self.depth < _MOST_SHELLS
        ):
            inner = _Shell(self.variables, self.files, self.depth + 1)
            yield from inner.run(shell.commands(words[1]))

    def expand(self, word: str) -> str:
        return shell.expand(word, self.variables)[:_LONGEST_TEXT]

    def path(self, word: str) -> str:
        path = posixpath.join(self.variables["PWD"], word)
        if word.startswith(UNKNOWN) or not path.startswith("/"):
            return UNKNOWN
        return posixpath.normpath(path)
