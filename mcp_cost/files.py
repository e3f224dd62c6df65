"""Small files that users edit and that we must never leave half written."""

from __future__ import annotations

import os
import stat

from mcp_cost.errors import UserError

MAX_SMALL_FILE_BYTES = 1_000_000


def read_small(path: str, most: int = MAX_SMALL_FILE_BYTES) -> bytes | None:
    """A file's bytes, or None if there is no such file."""
    try:
        # Opening a named pipe would wait for ever.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise UserError(f"{path} is not a regular file.")
        with open(path, "rb") as file:
            data = file.read(most + 1)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
    if len(data) > most:
        raise UserError(f"{path} is larger than the limit of {most:,} bytes.")
    return data


def write_whole(path: str, data: bytes) -> None:
    """Replace a file in one step, keeping its mode and any symlink. A new file is private."""
    target = os.path.realpath(path)
    os.makedirs(os.path.dirname(target), mode=0o700, exist_ok=True)
    mode = stat.S_IMODE(os.stat(target).st_mode) if os.path.exists(target) else 0o600
    draft = f"{target}.{os.urandom(4).hex()}.tmp"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.chmod(draft, mode)
        os.replace(draft, target)
    finally:
        if os.path.exists(draft):
            os.unlink(draft)


def stamp(path: str) -> tuple[int, int, int] | None:
    """A value that changes whenever the file does."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_ctime_ns
