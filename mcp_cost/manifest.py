"""The one interface by which a feature plugs in.

Each folder of `features/` sets FEATURE in its `__init__.py`, which imports nothing but config
keys. The rest is named, and imported when used: a command hook is a new process for every event.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple


class Feature(NamedTuple):
    """A `module:name` is inside the feature's folder."""

    keys: Sequence[Any] = ()  # Its config keys, as `config.keys.Key`.
    commands: Mapping[str, str] = {}  # For the terminal: a name, and its click command.
    slash: Mapping[str, str] = {}  # For `/mcp-cost:NAME`: a function (turn, arguments) to text.
    tools: str = ""  # A function that adds its tools to the MCP server.
    listener: str = ""  # Its `guard.listeners.Listener`.
    # Functions that the rest of the product calls by kind, each with a view of a session first:
    # windows, status, diagnose, explain, room, week_worth, take_shares, hands_over, start_afresh,
    # budget_windows, extend, needs_person, next_step, causes, send_test.
    # One of kind `unchecked` takes the environment and an event that the guard failed to check.
    # `all_causes` is for the terminal, and takes its workspace.
    offers: Mapping[str, str] = {}
    # Whether the settings and the environment give any reason to load the listener.
    in_use: Callable[[Any, Mapping[str, str]], bool] | None = None
    rank: int = 0  # A listener with a higher rank is asked first.


@cache
def features() -> dict[str, Feature]:
    top = os.path.join(os.path.dirname(__file__), "features")
    names = [name for name in os.listdir(top) if os.path.isfile(f"{top}/{name}/__init__.py")]
    found = {name: load(f"features.{name}:FEATURE") for name in sorted(names)}
    return dict(sorted(found.items(), key=lambda entry: -entry[1].rank))


def targets(field: str) -> dict[str, str]:
    """Every feature's `commands` or `slash`, as `load` takes them."""
    return {
        name: f"features.{folder}.{target}"
        for folder, feature in features().items()
        for name, target in getattr(feature, field).items()
    }


@cache
def load(target: str) -> Any:
    module, _, name = target.partition(":")
    return getattr(__import__(f"mcp_cost.{module}", fromlist=[name]), name)
