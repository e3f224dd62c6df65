"""What mcp-cost puts in Codex's config, and how that is added and taken out again."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager, suppress
from difflib import SequenceMatcher
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from mcp_cost import files
from mcp_cost.apps.codex import EVENTS, SCRIPT, SERVER
from mcp_cost.errors import UserError

Table = MutableMapping[str, Any]
MAX_BYTES = 4_000_000
# Codex sends the request when the hook's time is up, so that must never come.
_TIMEOUTS_S = {"PreModelRequest": 10 * 365 * 86_400, "SessionEnd": 3}
# The only words that Codex shows while a hook runs. It shows none for a quick one.
_WHILE_HELD = "mcp-cost is checking limits. If this lasts, see `mcp-cost status`"
_GONE = "mcp-cost: its files are gone. Install it again, or switch it off in /hooks."
_TOOLS = ["balance", "pace", "request_budget"]
# Codex gives a server no variable that it has not asked for.
_VARIABLES = [
    *("MCP_COST_HOME", "MCP_COST_JOB", "MCP_COST_PYTHON", "MCP_COST_MANAGED_FILE"),
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "TZ"),
]


def hooks(plugin: str) -> dict[str, dict[str, Any]]:
    """One group for each event."""
    return {
        event: {
            "hooks": [
                {
                    "type": "command",
                    "command": _command(plugin, event),
                    "timeout": _TIMEOUTS_S.get(event, 30),
                    **({"statusMessage": _WHILE_HELD} if event == "PreModelRequest" else {}),
                }
            ]
        }
        for event in EVENTS
    }


def _command(plugin: str, event: str) -> str:
    """It runs in the user's own shell. With `exec`, the script's parent is Codex itself.

    `sh` would exit 2 for a missing script, which from Stop means "keep working".
    """
    script = shlex.quote(os.path.join(plugin, SCRIPT))
    command = f"test -r {script} && exec sh {script} {event}"
    refusal = f'echo "{_GONE}" | tee -a /proc/$PPID/fd/2 >&2; exit 2'
    return f"{command}; exec sh -c '{refusal}'" if event == "UserPromptSubmit" else command


def server(plugin: str) -> dict[str, Any]:
    return {
        "command": "sh",
        "args": [os.path.join(plugin, "hooks", "run.sh"), "cli", "serve"],
        "env_vars": _VARIABLES,
        "enabled_tools": _TOOLS,
        "default_tools_approval_mode": "approve",  # `request_budget` asks the user itself.
        "tool_timeout_sec": 3600,
    }


def is_ours(hook: Any) -> bool:
    command = hook.get("command") if isinstance(hook, Mapping) else None
    return isinstance(command, str) and bool(re.match(rf"test -r .*/{SCRIPT}'? && exec ", command))


def flag(key: str, value: Any) -> list[str]:
    """The arguments that set a key for one run."""
    return ["-c", f"{key}={_inline(value).as_string()}"]


def read(path: str) -> Table:
    return _parse(path, files.read_small(path, MAX_BYTES) or b"")


def read_flag(value: str) -> Table:
    """What `-c` was given. Codex takes a value that is not TOML for a string."""
    key, _, plain = value.partition("=")
    for text in (value, f"{key}={json.dumps(plain)}"):
        with suppress(TOMLKitError):
            return tomlkit.parse(text)
    return {}


@contextmanager
def editing(path: str) -> Iterator[Table]:
    """The file is written only if it changed, and only if Codex could read the result."""
    data = files.read_small(path, MAX_BYTES) or b""
    document = _parse(path, data)
    before = _plain(document)
    try:
        yield document
    except (TypeError, AttributeError, ValueError, TOMLKitError):
        raise UserError(f"The hooks or servers in {path} are not as Codex has them.") from None
    if _plain(document) == before:
        return
    text = json.dumps(document, indent=2) + "\n" if _is_json(path) else tomlkit.dumps(document)
    text = _with_comments(text, data.decode("utf-8-sig"))
    if b"\r\n" in data:
        text = re.sub(r"\r?\n", "\r\n", text)
    if _plain(_parse(path, text.encode())) != _plain(document):
        raise UserError(f"{path} is laid out in a way that cannot be edited safely.")
    files.write_whole(path, text.encode())


def add_hooks(document: Table, plugin: str) -> None:
    """Ours go last, or stay where they are: Codex knows a trusted hook by its place."""
    table = _table(document, "hooks")
    for event, group in hooks(plugin).items():
        groups = table.get(event, [])
        if (place := _place(groups)) is None:
            if event in table:
                groups.append(_entry(groups, group))
            else:
                table[event] = [group] if type(table) is dict else _inline([group])
        else:
            hook = next(filter(is_ours, groups[place]["hooks"]))
            hook.update({k: v for k, v in group["hooks"][0].items() if hook.get(k) != v})


def remove_hooks(document: Table) -> None:
    for event in EVENTS:
        table = document.get("hooks", {})  # Afresh: a view of dotted keys is spoilt by a deletion.
        while (place := _place(table.get(event, []))) is not None:
            shared = table[event][place]["hooks"]
            if all(map(is_ours, shared)):
                del table[event][place]
            else:
                del shared[list(map(is_ours, shared)).index(True)]
        _drop_if_empty(table, event)
    _drop_if_empty(document, "hooks")


def trust(document: Table, hashes: Mapping[str, str]) -> None:
    for key, current in hashes.items():
        state = _table(_table(document, "hooks"), "state")
        if state.get(key) != {"trusted_hash": current}:
            state[key] = _inline({"trusted_hash": current})


def forget_trust(document: Table, path: str, hooks_before: Mapping[str, Any]) -> None:
    """Drop our own, and move up that of the user's later hooks, which would stop running."""

    def state() -> Any:
        return document.get("hooks", {}).get("state", {})

    for event in EVENTS:
        if (place := _place(hooks_before.get(event, []))) is None:
            continue
        prefix = f"{path}:{re.sub(r'(?<!^)(?=[A-Z])', '_', event).lower()}:"
        matches = (re.fullmatch(rf"{re.escape(prefix)}(\d+)(:\d+)", key) for key in list(state()))
        for group, hook, key in sorted((int(m[1]), m[2], m[0]) for m in matches if m):
            if group >= place:
                value = dict(state()[key])
                del state()[key]
                if group > place:
                    state()[f"{prefix}{group - 1}{hook}"] = _inline(value)
    _drop_if_empty(document.get("hooks", {}), "state")
    _drop_if_empty(document, "hooks")


def add_server(document: Table, plugin: str) -> None:
    """What the user has added to it stays."""
    servers, wanted = _table(document, "mcp_servers"), server(plugin)
    if SERVER not in servers:
        servers[SERVER] = _inline(wanted)
    elif servers[SERVER].get("args") != wanted["args"]:
        servers[SERVER].update(command=wanted["command"], args=wanted["args"])


def remove_server(document: Table) -> None:
    if SERVER in document.get("mcp_servers", {}):
        del document["mcp_servers"][SERVER]
        _drop_if_empty(document, "mcp_servers")


def _parse(path: str, data: bytes) -> Table:
    try:
        text = data.decode("utf-8-sig")
        document = json.loads(text.strip() or "{}") if _is_json(path) else tomlkit.parse(text)
    except (ValueError, TOMLKitError) as error:
        raise UserError(f"{path} cannot be read: {error}. Mend it, and try again.") from None
    if not isinstance(document, MutableMapping):
        raise UserError(f"{path} must hold an object. Mend it, and try again.")
    return document


def _with_comments(new: str, old: str) -> str:
    """tomlkit gives the comments above a table to the one before, and drops them with it."""
    before, after, lines = old.splitlines(keepends=True), new.splitlines(keepends=True), []
    for change, *ends in SequenceMatcher(None, before, after).get_opcodes():
        gone = before[ends[0] : ends[1]] if change != "equal" else []
        lines += [one for one in gone if one.lstrip().startswith("#") and one.strip() not in new]
        lines += after[ends[2] : ends[3]]
    return "".join(lines)


def _plain(document: Table) -> str:
    values = document.unwrap() if isinstance(document, tomlkit.TOMLDocument) else document
    return json.dumps(values, default=str, sort_keys=True)


def _is_json(path: str) -> bool:
    return path.endswith(".json")


def _place(groups: Any) -> int | None:
    return next((n for n, g in enumerate(groups) if any(map(is_ours, g.get("hooks", [])))), None)


def _table(parent: Table, key: str) -> Table:
    if key not in parent:
        parent[key] = tomlkit.inline_table() if isinstance(parent, InlineTable) else {}
    table: Table = parent[key]
    if isinstance(table, tomlkit.items.Table) and table.is_super_table():
        table.trivia.comment = table.trivia.comment_ws = ""  # It is a copy of its first child's.
    return table


def _drop_if_empty(parent: Table, key: str) -> None:
    if key in parent and not parent[key]:
        del parent[key]


def _entry(groups: Any, group: dict[str, Any]) -> Any:
    """The group, written as its neighbours are."""
    return _inline(group) if isinstance(groups, tomlkit.items.Array) else group


def _inline(value: Any) -> Any:
    if isinstance(value, Mapping):
        table = tomlkit.inline_table()
        table.update({key: _inline(each) for key, each in value.items()})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    return tomlkit.item(value)
