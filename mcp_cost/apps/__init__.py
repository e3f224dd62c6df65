"""The programs that spend. Each has one folder, and one line in the list below.

Code outside an app's folder asks only what the app can do (`core.events.Abilities`).
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from mcp_cost import manifest

if TYPE_CHECKING:
    from mcp_cost.apps.setup import Listing, Setup
    from mcp_cost.ledger.history import History


class Tampering(NamedTuple):
    """How an app's model could plainly switch our hooks off."""

    shells: tuple[str, ...] = ()  # The tools that run a command line,
    editors: tuple[str, ...] = ()  # and those that write a file.
    in_settings: str = "(?!)"  # A pattern for the text that does it in a settings file,
    # and one for the app's own arguments. Each has a space on both sides, and none inside.
    in_arguments: str = "(?!)"
    live_switch: str = ""  # The key that would do it in the running session.


class App(NamedTuple):
    """Each folder sets APP in its `__init__.py`. The rest of it is imported when it is used."""

    name: str  # As in `--app`, and in the ledger.
    title: str  # What to call it in a sentence.
    program: str
    marks: tuple[str, ...]  # Variables that are set in its model's shell,
    session_variable: str = ""  # and the one there that names the session.
    package: str = ""  # On npm.
    # The files that can hold our hooks or switch them off, given the environment and a project.
    # The weakest comes first, and one whose name begins with `mcp-cost` is wholly ours.
    # It is not in `setup`, which is too slow for a hook to import.
    settings_files: Callable[[Mapping[str, str], str], list[str]] = lambda env, project: []
    tampering: Tampering = Tampering()
    tunable: bool = False  # We can set its cache's lifetime and its point of compaction.
    without_hooks: str = ""  # What makes it run with none, for a message.
    # The headers in which its requests name their session and their loop, for the proxy.
    session_header: str = ""
    agent_header: str = ""

    @property
    def installer(self) -> str:
        return "mcp-cost install" + ("" if self.name == NAMES[0] else f" --app {self.name}")

    def history(self, env: Mapping[str, str]) -> History:
        """What it has written down of its requests."""
        history: History = self._load("history:HISTORY")(env)
        return history

    def hooks(self, env: Mapping[str, str]) -> Any:
        """Its payloads as events, and answers as its output: a `driver.Hooks`."""
        return self._load("hooks:HOOKS")(env)

    def setup(self, env: Mapping[str, str]) -> Setup:
        """Finding it, installing into it, checking that, and starting it for a job."""
        setup: Setup = self._load("setup:SETUP")(env)
        return setup

    def running(self) -> Listing:
        listing: Listing = import_module(f"{__name__}.{self.name.replace('-', '_')}.running")
        return listing

    def is_program(self, word: str) -> bool:
        """Whether a word of a command line names it."""
        name = os.path.basename(word).lstrip(".").removesuffix(".js").removesuffix(".exe")
        return name == self.program or bool(self.package and self.package in word)

    def has(self, module: str) -> bool:
        """Only `history` is required. An app with no `setup` is reported on, and not held."""
        folder = os.path.join(os.path.dirname(__file__), self.name.replace("-", "_"))
        return os.path.exists(os.path.join(folder, f"{module}.py"))

    def _load(self, target: str) -> Any:
        return manifest.load(f"apps.{self.name.replace('-', '_')}.{target}")


NAMES = ("claude-code", "codex", "gemini", "opencode")


def named(name: str) -> App:
    app: App = manifest.load(f"apps.{name.replace('-', '_')}:APP")
    return app


def every() -> list[App]:
    return [named(name) for name in NAMES]


def having(module: str) -> list[App]:
    return [app for app in every() if app.has(module)]


def calling(env: Mapping[str, str]) -> list[App]:
    """The apps from whose model's shell this process may have been started."""
    return [app for app in every() if any(map(env.get, app.marks))]


def calling_session(env: Mapping[str, str]) -> str:
    return next(filter(None, (env.get(app.session_variable) for app in every())), "")
