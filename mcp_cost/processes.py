"""Which processes this one descends from."""

from __future__ import annotations

import os
import time


def lineage(pid: int) -> list[str]:
    """`pid` and its ancestors, nearest first. Each name has a start time, as ids are reused."""
    table = None if os.path.isdir("/proc/self") else _ps_table()
    names: list[str] = []
    while pid > 1 and len(names) < 64:
        entry = _proc_entry(pid) if table is None else table.get(pid)
        if entry is None:
            break
        names.append(f"{pid}:{entry[1]}")
        pid = entry[0]
    return names


def is_running(name: str) -> bool:
    pid = name.partition(":")[0]
    return pid.isdigit() and lineage(int(pid))[:1] == [name]


def arguments(name: str) -> list[str]:
    """The command line of a process named as by `lineage`."""
    pid = name.partition(":")[0]
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            return os.fsdecode(file.read()).split("\0") if pid else []
    except OSError:
        return _ps("-o", "args=", "-p", pid).split()


def environment(name: str) -> dict[str, str]:
    """As it was started with. Empty where that cannot be read."""
    try:
        with open(f"/proc/{name.partition(':')[0]}/environ", "rb") as file:
            pairs = [entry.partition("=") for entry in os.fsdecode(file.read()).split("\0")]
    except OSError:
        return {}
    return {variable: value for variable, _, value in pairs}


def is_older(name: str, other: str) -> bool:
    first, second = (each.partition(":")[2] for each in (name, other))
    if first.isdigit():
        return int(first) < int(second)
    return time.strptime(first) < time.strptime(second)


def leader(name: str) -> int | None:
    """The process that leads its terminal's session, or the one that it left that for."""
    try:
        return os.getsid(int(name.partition(":")[0]))
    except OSError:
        return None


def has_terminal(name: str) -> bool:
    pid = name.partition(":")[0]
    if fields := _stat(int(pid)):
        return fields[4] != b"0"
    return _ps("-o", "tty=", "-p", pid).strip(" ?\n") != ""


def terminal(pid: int) -> str:
    """The device of a process's terminal. If it has none, there is no such file."""
    return f"/dev/{_ps('-o', 'tty=', '-p', str(pid)).strip() or '?'}"


def _proc_entry(pid: int) -> tuple[int, str] | None:
    fields = _stat(pid)
    has_ended = not fields or fields[0] == b"Z"  # Its parent has yet to hear of that.
    return None if has_ended else (int(fields[1]), fields[19].decode())


def _stat(pid: int) -> list[bytes]:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split()
    except OSError:
        return []


def _ps_table() -> dict[int, tuple[int, str]]:
    rows = [line.split(None, 2) for line in _ps("-A", "-o", "pid=,ppid=,lstart=").splitlines()]
    return {int(row[0]): (int(row[1]), row[2].strip()) for row in rows if len(row) == 3}


def _ps(*options: str) -> str:
    import subprocess

    try:
        # A start time is part of a name, so it must read the same in every process.
        env = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C", "TZ": "UTC"}
        done = subprocess.run(["ps", *options], env=env, capture_output=True, timeout=2)
        return os.fsdecode(done.stdout)
    except (OSError, subprocess.TimeoutExpired):
        return ""
