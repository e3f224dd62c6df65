"""Register the plugin with Claude Code, and check that it would be loaded."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from typing import Any

from mcp_cost.apps.claude_code import APP, contract, running, selftest, ways
from mcp_cost.apps.setup import Launch, plugin_in_use, self_test
from mcp_cost.config.document import load_json
from mcp_cost.core import payers
from mcp_cost.core.events import Abilities
from mcp_cost.errors import UserError
from mcp_cost.fields import object_of
from mcp_cost.files import read_small
from mcp_cost.guard.check import View
from mcp_cost.guard.listeners import Finding
from mcp_cost.paths import Paths

NAME = "mcp-cost"
PLUGIN_ID = f"{NAME}@{NAME}"
SERVER_WAIT_MS = 30_000
_MOST_BYTES = 50_000_000  # Of its own state file.


class ClaudeSetup:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.env, self.paths = env, Paths(env)

    def is_here(self) -> bool:
        return bool(shutil.which(APP.program, path=self.env.get("PATH")))

    def is_installed(self) -> bool:
        return bool(self._enabled(os.getcwd()))

    def install(self, plugin: str) -> list[str]:
        known = [m for m in _listing("marketplace", "list") if m.get("name") == NAME]
        if known and known[0].get("path") != plugin:
            _claude("marketplace", "remove", NAME)  # An install from git, or from elsewhere.
        _claude("marketplace", "add", plugin)
        _claude("install", PLUGIN_ID, "--scope", "user")
        if not any(p.get("id") == PLUGIN_ID and p.get("enabled") for p in _listing("list")):
            _claude("enable", PLUGIN_ID, "--scope", "user")
        return []

    def uninstall(self) -> None:
        if not self.is_here():
            raise UserError("Claude Code is not on PATH, so the plugin cannot be removed from it.")
        if any(plugin.get("id") == PLUGIN_ID for plugin in _listing("list")):
            _claude("uninstall", PLUGIN_ID)
        if any(market.get("name") == NAME for market in _listing("marketplace", "list")):
            _claude("marketplace", "remove", NAME)

    def findings(self, view: View) -> Iterator[Finding]:
        project = view.state.project
        switches = [
            (path, settings["disableAllHooks"])
            for path, settings in self._settings(project)
            if "disableAllHooks" in settings
        ]
        enabled = self._enabled(project)
        if switches and switches[-1][1]:
            text = f"disableAllHooks is set in {switches[-1][0]}. Remove it."
            yield Finding("hooks", "failure", text)
        elif enabled and not any(enabled.values()):
            text = "the plugin is disabled. Run `claude plugin enable mcp-cost`."
            yield Finding("hooks", "failure", text)
        else:
            yield Finding("hooks", "ok", "no setting disables them")
        yield self_test(selftest.run(plugin_in_use(view), self.env, view.now_ms))

    def abilities(self, last: Abilities | None) -> Abilities:
        shortens = (last is None or last.shortens) and not self._is_under_policy()
        gates = last is None or last.gates
        shorter = ways.SHORTER if gates and not shortens else ""
        return Abilities(gates=gates, shortens=shortens, shorter=shorter)

    def for_job(self, launch: Launch) -> Launch | str:
        """A plugin in CLAUDE_CODE_PLUGIN_DIRS takes the place of an installed one of its name."""
        if os.pathsep in launch.plugin:
            return f"Claude Code cannot load a plugin from {self.paths.home}. Set MCP_COST_HOME."
        arguments, proxied = launch.arguments_of(APP), bool(launch.route)
        if arguments is not None and (
            why := running.obstacle(arguments, launch.env, proxied=proxied)
        ):
            return why
        folders = filter(None, [launch.plugin, launch.env.get("CLAUDE_CODE_PLUGIN_DIRS")])
        wait = {"CLAUDE_CODE_MCP_STARTUP_WAIT_MS": str(SERVER_WAIT_MS)} if launch.tools else {}
        env = {**wait, **launch.env, "CLAUDE_CODE_PLUGIN_DIRS": os.pathsep.join(folders)}
        return launch._replace(env=env)

    def _is_under_policy(self) -> bool:
        """Then Claude Code lets only a managed plugin lower a request's maximum."""
        managed = [_object_in(path) for path in contract.managed_files(self.paths)]
        managed += map(_object_in, self.paths.server_settings)
        plugins = (object_of(settings, "enabledPlugins") for settings in managed)
        if any(on for some in plugins for name, on in some.items() if name.startswith(f"{NAME}@")):
            return False
        is_moved = self.env.get("CLAUDE_CONFIG_DIR")
        folder = self.paths.claude_dir if is_moved else self.paths.user_home
        account = object_of(_object_in(os.path.join(folder, ".claude.json")), "oauthAccount")
        plan = self.env.get("CLAUDE_CODE_SUBSCRIPTION_TYPE") or account.get("organizationType")
        is_signed_in = ways.hooks(self.env, 0).can.login != payers.API
        return any(managed) or (is_signed_in and str(plan).endswith(("team", "enterprise")))

    def _settings(self, project: str) -> Iterator[tuple[str, dict[str, Any]]]:
        for path in APP.settings_files(self.env, project):
            with contextlib.suppress(UserError):
                yield path, (load_json(path) or ({},))[0]

    def _enabled(self, project: str) -> dict[str, Any]:
        """Our plugin, from each marketplace that it was installed from, and whether it is on."""
        listed = (settings.get("enabledPlugins") for _, settings in self._settings(project))
        return {
            name: on
            for plugins in listed
            if isinstance(plugins, dict)
            for name, on in plugins.items()
            if name.startswith(f"{NAME}@")
        }


SETUP = ClaudeSetup


def _object_in(path: str) -> dict[str, Any]:
    with contextlib.suppress(UserError, ValueError, TypeError, RecursionError):
        return dict(json.loads(read_small(path, _MOST_BYTES) or b"{}"))
    return {}


def _claude(*arguments: str) -> str:
    command = ["claude", "plugin", *arguments]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"`{' '.join(command)}` did not finish in two minutes.") from None
    if done.returncode:
        raise UserError(f"`{' '.join(command)}` failed:\n{done.stderr or done.stdout}")
    return done.stdout


def _listing(*arguments: str) -> list[dict[str, object]]:
    try:
        return [dict(entry) for entry in json.loads(_claude(*arguments, "--json"))]
    except (ValueError, TypeError):
        raise UserError("Claude Code's plugin list cannot be read. Update Claude Code.") from None
