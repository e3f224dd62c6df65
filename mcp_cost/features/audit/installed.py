"""Ask Claude Code which plugins are installed and what each holds. No plugin's code is run."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from mcp_cost.apps.claude_code.definitions import front_matter
from mcp_cost.errors import UserError
from mcp_cost.text import printable

TIMEOUT_S = 60
SMALL_ROW_TOKENS = 10  # For a row that reads "< 20".


class Listed(BaseModel):
    """One entry of `claude plugin list --json`."""

    id: str = Field(pattern=r"^[^-\x00][^\x00]*$")
    enabled: bool
    scope: str = "user"
    folder: str = Field("", alias="installPath")
    source_folder: str = Field("", alias="readFromFolder")
    installed_at: str = Field("", alias="installedAt")
    project: str | None = Field(None, alias="projectPath")
    namespace: str = Field("", alias="mcpServerNamespace")

    @property
    def name(self) -> str:
        return self.id.partition("@")[0]


class Contents(NamedTuple):
    skill_tokens: int
    agent_tokens: int
    hooks: list[str]
    servers: list[str]
    language_servers: list[str]


def plugins(env: Mapping[str, str], project: str) -> list[tuple[Listed, Contents | str]]:
    """Each plugin with its contents, or with the reason why they are not known."""
    program = shutil.which("claude", path=env.get("PATH"))
    if not program:
        raise UserError("`claude` is not on PATH, and the audit needs it to list the plugins.")

    def claude(*arguments: str) -> str:
        return _run([program, "plugin", *arguments], env, project)

    def describe(plugin: Listed) -> Contents | str:
        try:
            text = claude("details", plugin.id)
        except UserError as error:  # One plugin that does not load must not hide the others.
            return str(error)
        return read_details(text, plugin)

    try:
        listed = TypeAdapter(list[Listed]).validate_json(claude("list", "--json"))
    except ValidationError:
        raise _unreadable("list --json") from None
    # A plugin is listed once for each scope and project it is installed in. The widest counts.
    listed.sort(key=lambda p: (p.project is None, p.project == project))
    own = list({p.id: p for p in listed if not p.id.endswith("@builtin")}.values())
    with ThreadPoolExecutor(4) as pool:
        described = list(pool.map(describe, own))
    if described and all(isinstance(contents, str) for contents in described):
        raise UserError(str(described[0]))
    return list(zip(own, described))


def read_details(text: str, plugin: Listed) -> Contents:
    # The plugin's own description comes first, and could imitate what follows.
    body = text.replace("\r\n", "\n").rpartition("\nComponent inventory\n")[2]
    inventory = {
        kind: [name for name in names.partition("  (")[0].strip().split(", ") if name]
        for kind, names in re.findall(r"(?m)^  (\w[\w ]*) \(\d+\)(.*)$", body)
    }
    total = re.search(r"(?m)^  Always-on: +~?(\d[\d,]*|\d+\.\d+k|\d+k) tok", body)
    if not total or not inventory.keys() >= {"Skills", "Agents", "Hooks", "MCP servers"}:
        raise _unreadable(f"details {plugin.id}")
    size = r"(< ?\d+|~\d[\d,]*|~\d+(?:\.\d+)?k)"
    rows = re.findall(rf"(?m)^  (\S.*?) +{size} +{size}$", body)
    # The rows are rounded, so they only share out the total. Skills come before agents.
    shares, skills = {"skills": 0, "agents": 0, "typed": 0}, list(inventory["Skills"])
    for name, tokens, _ in rows:
        kind = "agents" if name in inventory["Agents"] and name not in skills else "skills"
        if name in skills:
            skills.remove(name)
            kind = "typed" if _only_the_user_runs(plugin, name) else kind
        shares[kind] += SMALL_ROW_TOKENS if tokens.startswith("<") else _number(tokens)
    tokens, whole = _number(total[1]), sum(shares.values())
    if tokens and not whole:
        raise _unreadable(f"details {plugin.id}")
    agents, typed = (tokens * shares[kind] // max(1, whole) for kind in ("agents", "typed"))
    listed_skills = tokens - agents - typed if shares["skills"] else 0
    others = (inventory.get(kind, []) for kind in ("Hooks", "MCP servers", "LSP servers"))
    return Contents(listed_skills, agents, *others)


def _only_the_user_runs(plugin: Listed, skill: str) -> bool:
    """`details` counts such a skill, but Claude Code never shows it to the model."""
    root = plugin.source_folder or plugin.folder
    files = (f"{root}/skills/{skill}/SKILL.md", f"{root}/commands/{skill}.md")
    return any(front_matter(file).get("disable-model-invocation") == "true" for file in files)


def _number(text: str) -> int:
    bare = text.lstrip("~").replace(",", "")
    return round(float(bare[:-1]) * 1000) if bare.endswith("k") else int(bare)


def _unreadable(command: str) -> UserError:
    return UserError(
        f"The output of `claude plugin {printable(command)}` is not in a form that this version "
        "reads, so nothing was measured. Update Claude Code and mcp-cost."
    )


def _run(command: list[str], env: Mapping[str, str], project: str) -> str:
    shown = printable(" ".join(["claude", *command[1:]]))
    # With an API it can reach, `details` would send it every description to count. This base URL
    # names no host, so Claude Code makes its own estimate instead.
    offline = {**env, "ANTHROPIC_BASE_URL": "offline:", "NO_COLOR": "1", "FORCE_COLOR": "0"}
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8-sig",
            errors="replace",
            env=offline,
            cwd=project,
            timeout=TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"`{shown}` did not finish in {TIMEOUT_S} seconds.") from None
    except OSError as error:
        raise UserError(f"`{shown}` cannot be run: {error.strerror}.") from None
    if done.returncode:
        raise UserError(f"`{shown}` failed: {printable(done.stderr or done.stdout, 300).strip()}")
    return done.stdout
