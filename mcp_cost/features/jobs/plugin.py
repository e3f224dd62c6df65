"""The plugin as a job loads it: this very code, and by default no MCP server to wait for."""

from __future__ import annotations

import json
import os
import sys
import zlib
from pathlib import Path

import mcp_cost
from mcp_cost.paths import Paths, plugin_root

_MANIFEST, _HOOKS = ".claude-plugin/plugin.json", "hooks/hooks.json"
_PACKAGE = Path(mcp_cost.__file__).parent


def folder(paths: Paths, *, tools: bool) -> Path:
    """Named by its content, so that jobs share it and it never changes under one that runs."""
    files = _files(tools=tools)
    name = f"{zlib.crc32(repr((_PACKAGE, files)).encode()):08x}"
    target = Path(paths.state("jobs", f"plugin-{name}"))
    if not target.exists():
        os.makedirs(paths.home, mode=0o700, exist_ok=True)
        draft = target.with_suffix(f".{os.getpid()}.tmp")
        for relative, data in files.items():
            (draft / relative).parent.mkdir(parents=True, exist_ok=True)
            (draft / relative).write_bytes(data)
        (draft / "hooks/mcp-cost").chmod(0o700)
        (draft / "mcp_cost").symlink_to(_PACKAGE)  # A copy would have to be compiled again.
        try:
            draft.rename(target)
        except OSError:
            import shutil

            shutil.rmtree(draft)
            if not target.exists():  # If it does, another job was quicker.
                raise
    return target


def _files(*, tools: bool) -> dict[str, bytes]:
    source = Path(plugin_root())
    manifest = json.loads((source / _MANIFEST).read_bytes())
    hooks = json.loads((source / _HOOKS).read_bytes())
    del hooks["hooks"]["SessionEnd"]  # `run` has the guard loaded already, and does this itself.
    chosen = [*source.glob("hooks/*"), *source.glob("skills/*/SKILL.md")]
    if tools:
        chosen += source.glob("agents/*.md")
    else:
        del manifest["mcpServers"]
        chosen = [path for path in chosen if not _is_for_the_model(path)]
    return {
        **{path.relative_to(source).as_posix(): path.read_bytes() for path in sorted(chosen)},
        _MANIFEST: json.dumps(manifest).encode(),
        _HOOKS: json.dumps(hooks).encode(),
        "hooks/python": os.fsencode(f"{sys.executable}\n"),
    }


def _is_for_the_model(path: Path) -> bool:
    """Such a skill calls the server's tools. The others are the guard's slash commands."""
    return path.suffix == ".md" and b"disable-model-invocation: true" not in path.read_bytes()
