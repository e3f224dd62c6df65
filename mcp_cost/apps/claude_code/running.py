"""Claude Code in a job: the sessions that it lists, and what would keep one from being held."""

from __future__ import annotations

import glob
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from mcp_cost.apps.claude_code import settings_files
from mcp_cost.apps.setup import Running
from mcp_cost.config.document import load_json
from mcp_cost.errors import UserError
from mcp_cost.fields import object_of
from mcp_cost.paths import Paths

_BASE_URL = "ANTHROPIC_BASE_URL"
_CLOUDS = ("BEDROCK", "VERTEX", "FOUNDRY", "ANTHROPIC_AWS", "GATEWAY")
_NO_PLUGINS = {"--bare": "CLAUDE_CODE_SIMPLE", "--safe-mode": "CLAUDE_CODE_SAFE_MODE"}
_SPEND_NOTHING = (
    *("--version", "-v", "--help", "-h"),
    *("auth", "doctor", "install", "mcp", "plugin", "plugins", "update"),
)
_SOURCES = ("user", "project", "local")  # In the order of `settings_files`.
Settings = list[tuple[str, dict[str, Any]]]  # Each with where it is from, the weakest first.


def folder(env: Mapping[str, str]) -> str:
    return Paths(env).claude_dir


def sessions(config_dir: str) -> Iterator[Running]:
    """It lists them even when no plugin is loaded. A process that was killed leaves its entry."""
    top = glob.escape(config_dir)
    for path in glob.glob(os.path.join(top, "sessions", "*.json")):
        # It may be being written, or have just gone.
        with suppress(OSError, ValueError, LookupError, TypeError):
            with open(path, "rb") as file:
                entry = json.load(file)
            session, busy = str(entry["sessionId"]), entry.get("status") == "busy"
            transcript = os.path.join(top, "projects", "*", f"{glob.escape(session)}.jsonl")
            yield Running(int(entry["pid"]), session, int(entry["startedAt"]), busy, transcript)


def obstacle(arguments: Sequence[str], env: Mapping[str, str], *, proxied: bool) -> str:
    """Why Claude Code could not be held if it were started so, in this folder."""
    if arguments and arguments[0] in _SPEND_NOTHING:
        return ""
    if proxied:
        return way_round(arguments, env, os.getcwd(), env[_BASE_URL])
    why = _why_no_plugin(arguments, env, *_settings(arguments, env, os.getcwd()))
    return (
        why and f"Claude Code would not load the guard, because of {why}. Add --proxy to hold it."
    )


def way_round(arguments: Sequence[str], env: Mapping[str, str], cwd: str, proxy_url: str) -> str:
    """Why its requests would not reach the proxy. The `env` of its settings wins over its own."""
    own, managed = _settings(arguments, env, cwd)
    given = _variables(env, own + managed)
    for name in (f"CLAUDE_CODE_USE_{cloud}" for cloud in _CLOUDS):
        if name in given and _is_on(given[name][1]):
            where = given[name][0]
            return f"{name} in {where} takes Claude Code round the proxy. Leave out --proxy."
    where, url = given.get(_BASE_URL, ("its environment", ""))
    if str(url).startswith(proxy_url):
        return ""
    return (
        f"{_BASE_URL} in {where} takes Claude Code round the proxy. "
        "Set it only in the environment of `mcp-cost run`, or leave out --proxy."
    )


def _why_no_plugin(
    arguments: Sequence[str], env: Mapping[str, str], own: Settings, managed: Settings
) -> str:
    plugins = (object_of(settings, "enabledPlugins") for _, settings in managed)
    if any(on and name.startswith("mcp-cost@") for some in plugins for name, on in some.items()):
        return ""  # It outlasts some of these, so the session is left to show whether it loads.
    given = _variables(env, own + managed)
    for flag, name in _NO_PLUGINS.items():
        if flag in _options(arguments):
            return flag
        if name in given and _is_on(given[name][1]):
            return f"{name} in {given[name][0]}"
    for key, layers in (("disableAllHooks", own + managed), ("allowManagedHooksOnly", managed)):
        switches = [(where, settings[key]) for where, settings in layers if key in settings]
        if switches and switches[-1][1] is True:
            return f"{key} in {switches[-1][0]}"
    return ""


def _settings(
    arguments: Sequence[str], env: Mapping[str, str], cwd: str
) -> tuple[Settings, Settings]:
    """The user's, the project's and the command line's; and the administrator's."""
    *files, managed = settings_files(env, cwd)
    chosen = _value(arguments, "--setting-sources", ",".join(_SOURCES))
    own = [_read(path) for source, path in zip(_SOURCES, files) if source in chosen]
    if (given := _value(arguments, "--settings", "").strip()).startswith("{"):
        with suppress(ValueError):
            own.append(("--settings", json.loads(given)))
    elif given:
        own.append(_read(os.path.join(cwd, given)))
    drop_ins = glob.glob(os.path.join(glob.escape(managed.removesuffix(".json") + ".d"), "*.json"))
    return own, list(map(_read, [managed, *sorted(drop_ins), *Paths(env).server_settings]))


def _read(path: str) -> tuple[str, dict[str, Any]]:
    try:
        return path, (load_json(path) or ({},))[0]
    except UserError:  # Claude Code passes over it too.
        return path, {}


def _variables(env: Mapping[str, str], layers: Settings) -> dict[str, tuple[str, object]]:
    every = [("its environment", env), *((where, object_of(one, "env")) for where, one in layers)]
    return {name: (where, value) for where, some in every for name, value in some.items()}


def _options(arguments: Sequence[str]) -> Sequence[str]:
    return arguments[: arguments.index("--")] if "--" in arguments else arguments


def _value(arguments: Sequence[str], option: str, usual: str) -> str:
    words = _options(arguments)
    for word, following in zip(words, [*words[1:], usual]):
        name, joined, value = word.partition("=")
        if name == option:
            usual = value if joined else following
    return usual


def _is_on(value: object) -> bool:
    return str(value).strip().lower() in ("1", "true", "yes", "on")
