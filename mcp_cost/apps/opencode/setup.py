"""Put our plugin into OpenCode. The plugin adds the server, so no config file is edited."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import json5

from mcp_cost.apps.opencode import APP, plugin_file
from mcp_cost.apps.setup import Launch
from mcp_cost.core.events import Abilities
from mcp_cost.files import read_small, write_whole
from mcp_cost.guard.check import View
from mcp_cost.guard.listeners import Finding

_INLINE_CONFIG = "OPENCODE_CONFIG_CONTENT"


class OpenCodeSetup:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.env, self.file = env, Path(plugin_file(env))

    def is_here(self) -> bool:
        return bool(shutil.which(APP.program, path=self.env.get("PATH")))

    def is_installed(self) -> bool:
        return self.file.exists()

    def install(self, plugin: str) -> list[str]:
        write_whole(str(self.file), _source(plugin))
        return []

    def uninstall(self) -> None:
        self.file.unlink(missing_ok=True)

    def findings(self, view: View) -> Iterator[Finding]:
        plugin, fault = view.paths.installed_plugin, None
        if not os.path.isdir(plugin) or read_small(str(self.file)) != _source(plugin):
            fault = f"its plugin is damaged or out of date. Run `{APP.installer}`."
        elif _is_pure(self.env):
            fault = "OPENCODE_PURE is set, so no plugin is loaded. Unset it."
        yield Finding("hooks", "failure" if fault else "ok", fault or "its plugin is in place")

    def abilities(self, last: Abilities | None) -> Abilities:
        return Abilities(gates=True, shortens=True)

    def for_job(self, launch: Launch) -> Launch | str:
        """If an installed copy is loaded too, it stands aside for the one that is named here."""
        arguments = launch.arguments_of(APP)
        is_ours = arguments is not None and not launch.route
        if is_ours and ("--pure" in (arguments or ()) or _is_pure(launch.env)):
            return "With --pure or OPENCODE_PURE, OpenCode loads no plugin. Use --proxy."
        try:
            config = dict(json5.loads(launch.env.get(_INLINE_CONFIG) or "{}"))
            config["plugin"] = [
                *config.get("plugin", []),
                Path(launch.plugin, "hooks/opencode.js").as_uri(),
            ]
        except (ValueError, TypeError):
            return f"{_INLINE_CONFIG} is not a config in JSON." if is_ours else launch
        told = {"MCP_COST_PLUGIN": launch.plugin, "MCP_COST_NO_TOOLS": "" if launch.tools else "1"}
        return launch._replace(env={**launch.env, **told, _INLINE_CONFIG: json.dumps(config)})


SETUP = OpenCodeSetup


def _source(plugin: str) -> bytes:
    """A whole copy: if it only led to our folder, OpenCode would go on in silence without that."""
    code = Path(plugin, "hooks/opencode.js").read_text(encoding="utf-8")
    return code.replace('const INSTALLED = ""', f"const INSTALLED = {json.dumps(plugin)}").encode()


def _is_pure(env: Mapping[str, str]) -> bool:
    return env.get("OPENCODE_PURE", "").lower() in ("1", "true")
