"""Switch the options on in the user's config, and put back what was there."""

from __future__ import annotations

import base64
import json
from pathlib import Path
from typing import Any

from mcp_cost.cli.workspace import Workspace
from mcp_cost.config import document
from mcp_cost.config.keys import REMOVE
from mcp_cost.config.settings import is_secret
from mcp_cost.features.save import KEYS, history
from mcp_cost.files import read_small, write_whole

_BACKUP = "before-save.json"


def apply(here: Workspace, changes: dict[str, Any]) -> None:
    """After several of these, `undo` goes back to before the first."""
    backup = Path(here.paths.state(_BACKUP))
    is_first = not backup.exists()
    if is_first:
        write_whole(str(backup), json.dumps(_snapshot(here.paths.config)).encode())
    was_on = any(here.settings[key.name] for key in KEYS)
    try:
        here.save(changes, "Saved. `mcp-cost save --undo` puts back what was there.")
    except BaseException:
        if is_first:
            backup.unlink()
        raise
    if not was_on:
        history.set_started(here.db, here.now_ms)


def undo(here: Workspace) -> bool:
    """Other changes made since are kept. Returns whether there was anything to undo."""
    backup, config = Path(here.paths.state(_BACKUP)), Path(here.paths.config)
    if not backup.exists():
        return False
    before, _ = document.load_json(str(backup)) or ({}, "")
    values = before.get("values", {})
    here.save(
        {key.name: values.get(key.name, REMOVE) for key in KEYS},
        "Your settings are as they were before `mcp-cost save --apply`.",
    )
    if "file" in before:
        _restore_layout(config, before["file"])
    backup.unlink()
    if not any(values.values()):
        history.set_started(here.db, None)
    return True


def _snapshot(config: str) -> dict[str, Any]:
    """Our keys' values, and the file's own bytes (null if there is none) without its secrets."""
    values, data = document.read(config)[0], read_small(config)
    ours = {"values": {key.name: values[key.name] for key in KEYS if key.name in values}}
    if data is None:
        return {**ours, "file": None}
    for mask, secret in _secrets(config).items():
        if secret not in data:  # Spelt with escapes, so it cannot be taken out.
            return ours
        data = data.replace(secret, mask)
    return {**ours, "file": base64.b64encode(data).decode()}


def _restore_layout(config: Path, saved: str | None) -> None:
    """If the file says what it said before, make it the same byte for byte."""
    original = b"{}" if saved is None else base64.b64decode(saved)
    for mask, secret in _secrets(str(config)).items():
        original = original.replace(mask, secret)
    if _content(config.read_bytes()) != _content(original):
        return
    if saved is None:
        config.resolve().unlink()
    else:
        write_whole(str(config), original)


def _secrets(config: str) -> dict[bytes, bytes]:
    """What stands for each in the backup, and how the file spells it."""
    return {
        f'"(hidden {name})"'.encode(): json.dumps(value).encode()
        for name, value in document.read(config)[0].items()
        if is_secret(name) and value
    }


def _content(data: bytes) -> dict[str, Any]:
    """Taking our keys out leaves their group behind, empty."""
    return {"save": {}, **json.loads(data)}
