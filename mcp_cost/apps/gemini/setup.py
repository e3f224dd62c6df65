"""Put our hooks and server into Gemini CLI as an extension, which leaves its settings alone."""

from __future__ import annotations

import fnmatch
import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import json5

from mcp_cost import __version__
from mcp_cost.apps import gemini
from mcp_cost.apps.gemini.hooks import STREAMING, TIMEOUT_MS
from mcp_cost.apps.setup import Launch
from mcp_cost.core.events import Abilities
from mcp_cost.errors import UserError
from mcp_cost.fields import object_of
from mcp_cost.files import read_small, write_whole
from mcp_cost.guard.check import View
from mcp_cost.guard.listeners import Finding
from mcp_cost.paths import Paths
from mcp_cost.text import decode

NAME = "mcp-cost"
EVENTS = (
    *("SessionStart", "BeforeAgent", "BeforeModel", "AfterModel"),
    *("BeforeTool", "AfterAgent", "SessionEnd"),
)
_CANNOT_RUN = {
    "continue": False,
    "stopReason": "mcp-cost: Stopped, because its hooks cannot run. `mcp-cost doctor` says more.",
}


class GeminiSetup:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.env, self.folder = env, Path(gemini.extension(env))

    def is_here(self) -> bool:
        return bool(shutil.which(gemini.APP.program, path=self.env.get("PATH")))

    def is_installed(self) -> bool:
        return self.folder.exists()

    def install(self, plugin: str) -> list[str]:
        _write(self.folder, plugin, tools=True)
        obstacle = self._obstacle(os.getcwd())
        return [f"But Gemini CLI will not run the hooks: {obstacle}"] if obstacle else []

    def uninstall(self) -> None:
        if self.is_installed():
            shutil.rmtree(self.folder)

    def findings(self, view: View) -> Iterator[Finding]:
        plugin = view.paths.installed_plugin
        is_whole = os.path.exists(f"{plugin}/hooks/run.sh") and all(
            read_small(str(self.folder / name)) == data
            for name, data in _files(self.folder, plugin, tools=True).items()
            if name.startswith("hooks/")
        )
        mend = f"its extension is damaged or out of date. Run `{gemini.APP.installer}`."
        fault = self._obstacle(view.state.project) if is_whole else mend
        yield Finding("hooks", "failure" if fault else "ok", fault or "no setting disables them")

    def abilities(self, last: Abilities | None) -> Abilities:
        return Abilities(gates=True, shortens=True)

    def for_job(self, launch: Launch) -> Launch | str:
        """Gemini CLI reads extensions from its home alone, so a job gets a home of links."""
        if not launch.route and (arguments := launch.arguments_of(gemini.APP)) is not None:
            if obstacle := self._obstacle(os.getcwd(), arguments):
                return f"Gemini CLI would not run our hooks: {obstacle}"
            if launch.env.get("GITHUB_SHA") and sys.platform != "linux":
                return "In GitHub Actions, Gemini CLI hides the job from our hooks. Use --proxy."
        own = Path(gemini.home(self.env))
        home = Path(Paths(self.env).state("gemini", "with-tools" if launch.tools else "plain"))
        if own.parent.parent != home.parent:  # Else this is a job inside a job.
            if own.is_dir():
                (own / "tmp").mkdir(exist_ok=True)  # Its chats belong in the user's own history.
            _link(own.parent, home, (".agents", ".env"))
            _link(own, home / ".gemini", but="extensions")
            _link(own / "extensions", home / ".gemini/extensions", but=NAME)
            _write(home / ".gemini/extensions" / NAME, launch.plugin, tools=launch.tools)
            return launch._replace(env={**launch.env, "GEMINI_CLI_HOME": str(home)})
        return launch

    def _obstacle(self, project: str, arguments: Sequence[str] = ()) -> str | None:
        """Why the extension's hooks would not run in a session started there."""
        line = f" {' '.join(arguments)} "
        chosen = any(word.partition("=")[0] in ("-e", "--extensions") for word in arguments)
        if chosen and NAME not in line:
            return f"--extensions leaves them out. Add `-e {NAME}`."
        files = {path: _settings(path) for path in gemini.settings(self.env, project)}
        switches = [(path, object_of(found, "hooksConfig")) for path, found in files.items()]
        for path, switch in [entry for entry in switches if "enabled" in entry[1]][-1:]:
            if not switch["enabled"]:
                return f"hooksConfig.enabled is false in {path}. Remove it."
        for path, switch in switches:
            if NAME in (switch.get("disabled") or ()):
                return f"hooksConfig.disabled names {NAME} in {path}. Take it out."
            if object_of(files[path], "security").get("allowedExtensions"):
                return f"security.allowedExtensions in {path} shuts out our extension."
        listed = _settings(str(self.folder.parent / "extension-enablement.json"))
        rules = map(str, object_of(listed, NAME).get("overrides") or ())
        last = [rule for rule in rules if fnmatch.fnmatch(f"{project}/", rule.lstrip("!"))][-1:]
        if last and last[0].startswith("!") and not chosen:
            return f"its extension is disabled. Run `gemini extensions enable {NAME}`."
        return None


SETUP = GeminiSetup


def _files(folder: Path, plugin: str, *, tools: bool) -> dict[str, bytes]:
    script = f"{plugin}/hooks/run.sh"
    hooks = {
        event: [{"hooks": [{"type": "command", "name": NAME, **_hook(folder, script, event)}]}]
        for event in EVENTS
    }
    servers = {NAME: {"command": "sh", "args": [script, "cli", "serve"]}} if tools else {}
    contents = {
        "hooks/hooks.json": {"hooks": hooks},
        "gemini-extension.json": {"name": NAME, "version": __version__, "mcpServers": servers},
    }
    return {name: json.dumps(content, indent=2).encode() for name, content in contents.items()}


def _hook(folder: Path, script: str, event: str) -> dict[str, Any]:
    """Gemini CLI takes an error's text for the hook's answer, and most exit codes for a refusal."""
    run = f"MCP_COST_APP_PID=$PPID sh {shlex.quote(script)} hook gemini {event} 2> /dev/null"
    if event == "AfterModel":  # It runs for every chunk of a stream. Only the last is worth Python.
        is_last = "*'\"finishReason\":'*"
        mark = f'true 2> /dev/null > {shlex.quote(str(folder / STREAMING))}"$PPID"'
        cases = f'{is_last}) printf %s "$chunk" | {run};; *) {mark};;'
        run = f"chunk=$(cat); case $chunk in {cases} esac"
    failed = f"echo {shlex.quote(json.dumps(_CANNOT_RUN))}" if event == "BeforeModel" else "true"
    waits = event in ("BeforeAgent", "BeforeModel")
    return {"command": f"{run} || {failed}", **({"timeout": TIMEOUT_MS} if waits else {})}


def _write(folder: Path, plugin: str, *, tools: bool) -> None:
    for name, data in _files(folder, plugin, tools=tools).items():
        write_whole(str(folder / name), data)


def _link(source: Path, target: Path, names: tuple[str, ...] = (), but: str = "") -> None:
    """Other jobs may be using the links, so each is replaced in one step."""
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in [source / name for name in names] or source.glob("*"):
        link, draft = target / path.name, target / f".{os.getpid()}.link"
        if path.name != but and path.exists() and link.resolve() != path.resolve():
            draft.symlink_to(path)
            with suppress(IsADirectoryError):  # Gemini CLI made it here first, and it is in use.
                draft.replace(link)
            draft.unlink(missing_ok=True)


def _settings(path: str) -> dict[str, Any]:
    """Gemini CLI itself says what is wrong with one that cannot be read."""
    with suppress(UserError, ValueError, RecursionError):
        found = json5.loads(decode(read_small(path) or b"{}"))
        return found if isinstance(found, dict) else {}
    return {}
