"""Add our hooks to Codex, and have it trust them. It skips an untrusted hook in silence."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping

from mcp_cost import files
from mcp_cost.apps.codex import APP, EVENTS, SCRIPT, config, home, job, listing
from mcp_cost.apps.setup import Launch, self_test
from mcp_cost.core.events import Abilities
from mcp_cost.errors import UserError
from mcp_cost.guard.check import View
from mcp_cost.guard.listeners import Finding

_AGAIN = "Run `mcp-cost install --app codex`."


class CodexSetup:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = env
        folder = os.path.realpath(home(env)) if env.get("CODEX_HOME") else home(env)
        self.config = os.path.join(folder, "config.toml")
        self.hooks_file = os.path.join(folder, "hooks.json")

    def is_here(self) -> bool:
        return bool(shutil.which(APP.program, path=self.env.get("PATH")))

    def is_installed(self) -> bool:
        return any(map(_names_our_hooks, (self.config, self.hooks_file)))

    def install(self, plugin: str) -> list[str]:
        # Codex warns at every start if both files hold hooks.
        beside = os.path.exists(self.hooks_file) and not _names_our_hooks(self.config)
        path = self.hooks_file if beside else self.config
        listing.hooks([APP.program], self.env)  # A config that Codex refuses is left alone.
        with config.editing(path) as document:
            config.add_hooks(document, plugin)
        ours = listing.ours(listing.hooks([APP.program], self.env), "user", plugin)
        if len(ours) < len(EVENTS):
            self.uninstall()
            raise UserError(f"The hooks were not installed. {listing.NOT_LOADED}.")
        with config.editing(self.config) as document:
            config.add_server(document, plugin)
            config.trust(document, {hook["key"]: hook["currentHash"] for hook in ours})
        return [
            f"Codex runs only the hooks that it trusts, so mcp-cost's {len(ours)} are now marked "
            f"as trusted in {self.config}. No other hook was."
        ]

    def uninstall(self) -> None:
        with config.editing(self.config) as document:
            config.remove_server(document)
            before = config.read(self.config).get("hooks", {})
            config.remove_hooks(document)
            config.forget_trust(document, self.config, before)
            if _names_our_hooks(self.hooks_file):
                with config.editing(self.hooks_file) as beside:
                    config.forget_trust(document, self.hooks_file, beside.get("hooks", {}))
                    config.remove_hooks(beside)

    def findings(self, view: View) -> Iterator[Finding]:
        try:
            listed = listing.hooks([APP.program], self.env, view.state.project)
        except UserError as error:
            yield Finding("hooks", "failure", str(error))
            return
        ours = [hook for hook in listed if hook["source"] == "user" and config.is_ours(hook)]
        if len(ours) < len(EVENTS):
            yield Finding("hooks", "failure", f"{listing.NOT_LOADED}. If not: {_AGAIN}")
        elif idle := [hook for hook in ours if not listing.runs(hook)]:
            why = "switched off" if not idle[0]["enabled"] else "untrusted"
            text = f"{len(idle)} of {len(ours)} are {why}, so Codex skips them. {_AGAIN}"
            yield Finding("hooks", "failure", text)
        else:
            yield Finding("hooks", "ok", "installed and trusted")
            yield self_test(self._fails_to_stop(shlex.split(ours[0]["command"])[2]))

    def abilities(self, last: Abilities | None) -> Abilities:
        return Abilities(gates=True)

    def for_job(self, launch: Launch) -> Launch | str:
        return job.prepare(launch)

    def _fails_to_stop(self, script: str) -> str | None:
        """A shell plays a headless Codex, which is to be ended at one limit and not at another."""
        if not os.path.exists(script):
            return f"{script} is gone. {_AGAIN}"
        request = {"hook_event_name": "PreModelRequest", "model": "gpt-5", "request_id": "test"}
        kept = {name: self.env[name] for name in ("PATH", "MCP_COST_PYTHON") if name in self.env}
        for usd, should_stop in (("50", False), ("0.01", True)):
            with tempfile.TemporaryDirectory(prefix="mcp-cost-selftest-") as scratch:
                try:
                    done = subprocess.run(
                        ["sh", "-c", 'sh "$1" PreModelRequest; echo sent', "exec", script],
                        input=json.dumps({**request, "session_id": "selftest", "cwd": scratch}),
                        env={**kept, "HOME": scratch, "MCP_COST_SESSION_USD": usd},
                        capture_output=True,
                        text=True,
                        timeout=30,
                    )
                except subprocess.TimeoutExpired:
                    return "the hook did not finish"
            if ("sent" in done.stdout) == should_stop:
                said = done.stderr.strip().rpartition("\n")[2]
                return f"the hook {'let it through' if should_stop else 'stopped too soon'}: {said}"
        return None


SETUP = CodexSetup


def _names_our_hooks(path: str) -> bool:
    try:
        return SCRIPT.encode() in (files.read_small(path, config.MAX_BYTES) or b"")
    except UserError:
        return False
