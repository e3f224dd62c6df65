"""Read a git diff in a way that cannot write a file or run a program that the repository names."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio.abc import ByteReceiveStream

from mcp_cost.errors import UserError
from mcp_cost.text import printable

PAGE_CHARS = 30_000
MAX_OUTPUT_BYTES = 16 * 2**20
MOST_UNTRACKED = 100
DEADLINE_S = 30

_QUIET = ("core.fsmonitor=false", "diff.autoRefreshIndex=false", "core.quotePath=false")
_PLAIN = (
    *("--no-ext-diff", "--no-textconv", "--no-color"),
    # Looking inside a submodule would run git there, under that repository's config.
    *("--submodule=short", "--ignore-submodules=dirty"),
)


class Page(NamedTuple):
    diff: str
    pages: int
    untracked: list[str]


async def read(project: str, folder: str, revisions: str, paths: Sequence[str], page: int) -> Page:
    if any("\0" in text for text in (folder, revisions, *paths)):
        raise UserError("A path or revision cannot hold a NUL character.")
    if revisions.startswith("-") or ":" in revisions:
        raise UserError("revisions takes a commit or a range such as main...HEAD, and no options.")
    top = Path(project).resolve()
    place = (top / folder).resolve()
    if not (place.is_relative_to(top) and place.is_dir()):
        raise UserError(f"{printable(folder)!r} is not a folder inside the project.")
    try:
        with anyio.fail_after(DEADLINE_S):
            # Outside a repository, `git diff` would compare any two files instead.
            await _git(place, [], "rev-parse", "--show-toplevel")
            settings = await _without_filters(place)
            diff = await _git(place, settings, "diff", *_PLAIN, revisions, "--", *paths)
            new = ("ls-files", "-z", "--others", "--exclude-standard", "--", *paths)
            untracked = "" if ".." in revisions else await _git(place, settings, *new)
    except TimeoutError:
        raise UserError(f"git did not finish in {DEADLINE_S} seconds. Name fewer paths.") from None
    pages = max(1, -(-len(diff) // PAGE_CHARS))
    if page > pages:
        raise UserError(f"There is no page {page}: the diff has {pages}.")
    names = [printable(name) for name in untracked.split("\0")[:-1][:MOST_UNTRACKED]]
    return Page(diff[(page - 1) * PAGE_CHARS : page * PAGE_CHARS], pages, names)


async def _without_filters(place: Path) -> list[str]:
    """Settings that empty every clean filter, which git would run on the working tree's files."""
    keys = (await _git(place, [], "config", "-z", "--list", "--name-only")).split("\0")
    drivers = {key.rpartition(".")[0] for key in keys if key.startswith("filter.")}
    if any("=" in driver or "\ufffd" in driver for driver in drivers):
        raise UserError("This repository has a git filter whose name cannot be switched off.")
    return [f"{d}.{off}" for d in drivers for off in ("clean=", "process=", "required=false")]


async def _git(place: Path, settings: Sequence[str], *arguments: str) -> str:
    options = [word for setting in (*_QUIET, *settings) for word in ("-c", setting)]
    command = ["git", "--no-pager", "--no-optional-locks", *options, *arguments]
    # No protocol is allowed, or a partial clone would fetch the objects that it lacks.
    env = {**os.environ, "GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1"}
    try:
        git = await anyio.open_process(command, stdin=subprocess.DEVNULL, cwd=place, env=env)
    except FileNotFoundError:
        raise UserError("git is not on PATH. Ask for the diff as a file.") from None
    output, errors = bytearray(), bytearray()

    async def collect(stream: ByteReceiveStream | None, kept: bytearray) -> None:
        assert stream
        async for chunk in stream:
            if len(kept) <= MAX_OUTPUT_BYTES:
                kept += chunk
                if len(kept) > MAX_OUTPUT_BYTES and git.returncode is None:
                    git.kill()

    async with git, anyio.create_task_group() as readers:
        readers.start_soon(collect, git.stdout, output)
        readers.start_soon(collect, git.stderr, errors)
    if len(output) > MAX_OUTPUT_BYTES:
        raise UserError(f"The diff is over {MAX_OUTPUT_BYTES >> 20} MiB. Name fewer paths.")
    if git.returncode:
        raise UserError(f"git failed: {printable(errors.decode(errors='replace'), 300)}")
    return output.decode(errors="replace")
