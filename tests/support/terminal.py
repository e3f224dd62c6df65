"""Run `mcp-cost` on a pseudo-terminal, as a person would."""

import os
import pty
import re
import select
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

from tests.support.home import REPO


@contextmanager
def on_terminal(home, *arguments, **env):
    """Gives the process, and a function that reads until some text is shown."""
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-m", "mcp_cost", *arguments],
        env={**home.env, "PYTHONPATH": str(REPO), "TERM": "xterm", "COLUMNS": "80", **env},
        cwd=home.project,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        # A shell ignores SIGINT for its background jobs, and their children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(theirs)

    def read_until(wanted):
        shown, data, deadline = "", b"", time.monotonic() + 30
        while wanted not in shown:
            assert select.select([ours], [], [], 30)[0], shown
            assert time.monotonic() < deadline, shown[-2000:]
            data += os.read(ours, 65536)
            shown = re.sub(r"\x1b\[[\d;?]*\w", "", data.decode(errors="replace"))
        return shown

    read_until.terminal = ours  # For typing.
    try:
        yield process, read_until
    finally:
        process.kill()
        process.wait()
        os.close(ours)
