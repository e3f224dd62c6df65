"""Hold Codex under `run`.

It takes hooks from its command line, but from no variable. So a job finds a `codex` of ours
first on PATH, which adds them and becomes the real one.
"""

from __future__ import annotations

import json
import os
import shlex
import shutil
import sys
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from mcp_cost import files
from mcp_cost.apps.codex import APP, EVENTS, SERVER, config, home, invocation, listing
from mcp_cost.apps.setup import Launch
from mcp_cost.core.payers import PLAN
from mcp_cost.errors import UserError
from mcp_cost.paths import Paths

_VARIABLE = "MCP_COST_CODEX"
_UNGUARDED = 4  # As `run` exits.
_ELSEWHERE = ("--remote", "--cloud")
_SPEND_NOTHING = ("login", "logout", "mcp", "plugin", "completion", "features", "help", "update")


def prepare(launch: Launch) -> Launch | str:
    command, env = list(launch.command), dict(launch.env)
    direct = os.path.basename(command[0]) == APP.program
    real = shutil.which(command[0] if direct else APP.program, path=env.get("PATH"))
    if not real:
        return launch
    given = launch.arguments_of(APP) or []
    if why := _out_of_reach(given):
        return why
    orders = {"program": os.path.abspath(real), "plugin": launch.plugin, "tools": launch.tools}
    if launch.route and (upstream := _upstream(given, env)):
        orders["route"] = [*upstream, launch.route("openai", upstream[1])]
    ours = _write_program(Paths(env))
    env["PATH"] = os.pathsep.join([os.path.dirname(ours), *os.get_exec_path(env)])
    env[_VARIABLE] = json.dumps(orders)
    return launch._replace(command=[ours, *command[1:]] if direct else command, env=env)


def main(given: Sequence[str]) -> None:
    try:
        if _VARIABLE not in os.environ:
            raise UserError(f"{_VARIABLE} did not reach it.")
        orders = json.loads(os.environ[_VARIABLE])
        flags = _flags(orders, given, os.environ)
    except UserError as error:
        print(f"mcp-cost: Codex was not started, as it cannot be held. {error}", file=sys.stderr)
        sys.exit(_UNGUARDED)
    os.execv(orders["program"], [orders["program"], *flags, *given])


def _flags(orders: Mapping[str, Any], given: Sequence[str], env: Mapping[str, str]) -> list[str]:
    only_asks = invocation.values(given, "--version", "-V", "--help", "-h")
    if only_asks or invocation.subcommand(given) in _SPEND_NOTHING:
        return []
    if why := _out_of_reach(given):
        raise UserError(why)
    plugin, route = orders["plugin"], orders.get("route", [])
    routed = route and route[:2] == _upstream(given, env)
    flags = config.flag(route[0], route[2]) if routed else []
    for event, group in {} if routed else config.hooks(plugin).items():
        flags += config.flag(f"hooks.{event}", [group])
    # The caller's own come later, and could take the place of ours.
    theirs = [
        word
        for option in ("-c", "--config", "--enable", "--disable")
        for value in invocation.values(given, option)
        for word in (option, value)
    ]
    listed = listing.hooks([orders["program"], *flags, *theirs], env)
    ours = listing.ours(listed, "sessionFlags", plugin)
    if not routed and len(ours) < len(EVENTS):
        raise UserError(f"It was given our hooks. {listing.NOT_LOADED}.")
    if any(word.lstrip().startswith("hooks.state") for word in theirs):
        raise UserError("Its own -c hooks.state would take the place of ours.")
    installed = (hook for hook in listed if config.is_ours(hook) and hook not in ours)
    state: dict[str, Any] = {hook["key"]: {"enabled": False} for hook in installed}
    state |= {hook["key"]: {"enabled": True, "trusted_hash": hook["currentHash"]} for hook in ours}
    flags += config.flag("hooks.state", state)
    if orders["tools"]:
        flags += config.flag(f"mcp_servers.{SERVER}", config.server(plugin))
    # The shared daemon has an environment of its own, which is not the job's.
    return flags if "--no-daemon" in given else ["--no-daemon", *flags]


def _out_of_reach(given: Sequence[str]) -> str:
    if invocation.values(given, *_ELSEWHERE) or invocation.subcommand(given) in ("cloud", "queue"):
        return "This Codex session would run in another process, where the job's cap cannot hold."
    return ""


def _upstream(given: Sequence[str], env: Mapping[str, str]) -> list[str] | None:
    """The key that says where requests go, and its value. None if a proxy could not hold them."""
    folder = home(env)
    names = [] if "--ignore-user-config" in given else ["config.toml"]
    names += [f"{name}.config.toml" for name in invocation.values(given, "-p", "--profile")]
    try:
        layers = [config.read(os.path.join(folder, name)) for name in names]
    except UserError:
        return None
    layers += map(config.read_flag, invocation.values(given, "-c", "--config"))

    def setting(key: str) -> Any:
        found = None
        for layer in layers:
            value: Any = layer
            for name in key.split("."):
                value = value.get(name) if isinstance(value, Mapping) else None
            found = value or found
        return found

    if invocation.values(given, "--oss") or invocation.login(env) == PLAN:  # A plan takes no cap.
        return None
    provider = setting("model_provider") or "openai"
    key = "openai_base_url" if provider == "openai" else f"model_providers.{provider}.base_url"
    url = setting(key) or ("https://api.openai.com/v1" if provider == "openai" else None)
    return [key, str(url)] if url else None


def _write_program(paths: Paths) -> str:
    root = os.path.abspath(os.path.join(__file__, *[os.pardir] * 4))
    code = f"import sys; sys.path[0] = {root!r}; from {__name__} import main; main(sys.argv[1:])"
    script = f'#!/bin/sh\nexec {shlex.join([sys.executable, "-E", "-c", code])} "$@"\n'.encode()
    path = paths.state("jobs", f"codex-{zlib.crc32(script):08x}", APP.program)
    if not os.access(path, os.X_OK):
        os.makedirs(paths.home, mode=0o700, exist_ok=True)
        files.write_whole(path, script)
        os.chmod(path, 0o700)
    return path
