"""Run a terminal command, such as `serve`, in an environment that has the dependencies.

Run by path on any Python from 3.9. A marketplace install has no such environment, so this builds
one from the pinned versions, and builds it again when it is broken.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import zlib
from importlib.util import find_spec

ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_HERE, _BUILD = "--in-this-interpreter", "--build"
_NEEDS = "mcp-cost: the server needs Python 3.11 or later. Limits are still enforced without it."


def main(arguments: list[str]) -> None:
    if arguments[:1] == [_BUILD]:
        _build(arguments[1])
    elif arguments[:1] == [_HERE]:
        _run(arguments[1:])
    elif (named := os.environ.get("MCP_COST_PYTHON")) == sys.executable:
        _run(arguments)
    elif named:
        _run_in(named, arguments)
    elif sys.version_info >= (3, 11) and all(find_spec(name) for name in _modules()):
        _run(arguments)
    elif sys.platform == "win32":
        sys.exit(f'mcp-cost: run pip install "{ROOT}" first. Enforcing limits needs WSL.')
    else:
        _run_in(_own_environment(), arguments)


def _run(arguments: list[str]) -> None:
    from mcp_cost.cli import app

    app.main(arguments)


def _run_in(python: str, arguments: list[str]) -> None:
    try:
        os.execvp(python, [python, "-E", __file__, _HERE, *arguments])
    except OSError as error:
        sys.exit(f"mcp-cost: cannot run {python}: {error.strerror}. Check MCP_COST_PYTHON.")


def _own_environment() -> str:
    from mcp_cost.paths import Paths

    with open(_file("constraints.txt"), "rb") as file:
        name = f"venv-{zlib.crc32(file.read()):08x}"
    folder = Paths(os.environ).state(name)
    if not _works(folder):
        os.makedirs(os.path.dirname(folder), mode=0o700, exist_ok=True)
        if sys.stderr.isatty():
            print("mcp-cost: installing its Python packages, once...", file=sys.stderr)
        with open(f"{folder}.log", "ab") as log:
            # In a session of its own, so that it finishes even if Claude Code tires of waiting.
            build = [sys.executable, "-E", __file__, _BUILD, folder]
            subprocess.run(
                build, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        if not _works(folder):
            sys.exit(f"{_NEEDS} Building its environment failed; see {folder}.log.")
    return _python(folder)


def _works(folder: str) -> bool:
    if not os.path.exists(os.path.join(folder, "complete")) or not os.path.exists(_python(folder)):
        return False
    probe = f"from importlib.util import find_spec; assert all(map(find_spec, {_modules()}))"
    return subprocess.run([_python(folder), "-I", "-c", probe], capture_output=True).returncode == 0


def _build(folder: str) -> None:
    import fcntl

    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Several sessions may start at once.
        if _works(folder):
            return
        subprocess.run([_modern_python(), "-I", "-m", "venv", "--clear", folder], check=True)
        install = [
            "-I",
            "-m",
            "pip",
            "install",
            "-q",
            "--retries=1",
            "-c",
            _file("constraints.txt"),
        ]
        subprocess.run(
            [_python(folder), *install, *_listed("dependencies"), *_listed("team")], check=True
        )
        with open(os.path.join(folder, "complete"), "w"):
            pass


def _modern_python() -> str:
    names = [sys.executable, *(f"python3.{minor}" for minor in range(11, 20)), "python3"]
    probe = "import sys, ensurepip; assert sys.version_info >= (3, 11)"
    for python in filter(None, map(shutil.which, names)):
        if subprocess.run([python, "-I", "-c", probe], capture_output=True).returncode == 0:
            return python
    sys.exit(f"{_NEEDS} None with the venv module was found on PATH.")


def _python(folder: str) -> str:
    return os.path.join(folder, "bin", "python")


def _listed(name: str) -> list[str]:
    """One of pyproject.toml's lists of requirements. Python 3.9 has no TOML reader."""
    with open(_file("pyproject.toml"), encoding="utf-8") as file:
        return re.findall(r'"(.+?)"', re.findall(rf"(?ms)^{name} = \[(.*?)\]$", file.read())[0])


def _modules() -> list[str]:
    names = [re.split("[<>=]", entry)[0] for entry in _listed("dependencies") if ";" not in entry]
    return [*(name.replace("-", "_") for name in names), "mcp_types"]  # `mcp` 1 lacks the last.


def _file(name: str) -> str:
    from mcp_cost.paths import plugin_root

    return os.path.join(plugin_root(), name)


if __name__ == "__main__":
    sys.path[0] = ROOT
    main(sys.argv[1:])
