"""Whether a path is on a network file system."""

from __future__ import annotations

import os
import re
import sys

MOUNTS = "/proc/self/mounts"
_NETWORK = r"""nfs\d?|cifs|smb\w*|afpfs|webdav|davfs|afs|ceph|glusterfs|lustre|gpfs|beegfs|drvfs
    |fuse\.(sshfs|rclone|s3fs|gcsfuse|glusterfs|ceph(-fuse)?|juicefs|blobfuse2?)"""


def network_kind(path: str) -> str:
    """The file system's name if it is one, else nothing."""
    path = os.path.realpath(path)
    if path.startswith("\\\\"):
        return "a Windows share"
    holding = [m for m in _mounts() if f"{path}/".startswith(m[0].rstrip("/") + "/")]
    # The deepest, and of those the last, which hides the others.
    _, kind = max(reversed(holding), key=lambda mount: len(mount[0]), default=("", ""))
    return kind if re.fullmatch(_NETWORK, kind, re.VERBOSE) else ""


def _mounts() -> list[tuple[str, str]]:
    try:
        if sys.platform == "darwin":
            import subprocess

            return of_macos(os.fsdecode(subprocess.run("/sbin/mount", capture_output=True).stdout))
        with open(MOUNTS, "rb") as file:
            return of_linux(os.fsdecode(file.read()))
    except OSError:
        return []


def of_linux(listing: str) -> list[tuple[str, str]]:
    mounts = []
    for place, kind, options in re.findall(r"(?m)^\S+ (\S+) (\S+) (\S+)", listing):
        place = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), place)
        # WSL reaches Windows' drives by 9p, which elsewhere may be a sandbox's own disk.
        mounts.append((place, "drvfs" if "aname=drvfs" in options else kind))
    return mounts


def of_macos(listing: str) -> list[tuple[str, str]]:
    return re.findall(r"(?m) on (/.*) \((\w+)[^(]*$", listing)
