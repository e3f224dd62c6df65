"""Sessions that others can see running, and the shells of a person and of a model."""

import os
import select
import shlex
import subprocess
import sys
import time
from contextlib import ExitStack

from mcp_cost import clock
from tests.support.home import REPO
from tests.support.relay import Relay

COMMAND = shlex.join([sys.executable, "-m", "mcp_cost"])


class Desk(ExitStack):
    """The person's shell is older than every session, as a real one is."""

    def __init__(self, home):
        super().__init__()
        self.home = home
        self.person = self.shell()
        time.sleep(0.02)  # A process's start is dated to a hundredth of a second.

    def shell(self):
        env = {**self.home.env, "PYTHONPATH": str(REPO)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return self.enter_context(subprocess.Popen(["sh"], env=env, cwd=self.home.project, **pipes))

    def session(self, name, now_ms=None, **options):
        """Its `app` is a shell that stands for the app, and runs its model's commands."""
        app = self.shell()
        relay = Relay(self.home, name, now_ms or clock.now_ms(), pid=app.pid, **options)
        relay.app = app
        relay.prompt()
        return relay

    def type(self, shell, line, *held):
        """What the line printed. Meanwhile the held requests go on asking, as in a real app."""
        shell.stdin.write(f"{{ {line}; }} </dev/null 2>&1 | cat; echo ended\n".encode())
        shell.stdin.flush()
        printed, deadline = b"", time.monotonic() + 60
        while not printed.endswith(b"ended\n"):
            assert time.monotonic() < deadline, printed
            if select.select([shell.stdout], [], [], 0.1)[0]:
                printed += os.read(shell.stdout.fileno(), 65536)
            poll(*held)
        return printed.decode().removesuffix("ended\n")


def poll(*held):
    for asked in held:
        if asked.verdict in ("ask", "wait"):
            asked.relay.now_ms = max(asked.relay.now_ms, clock.now_ms())
            asked.again()


def at_the_limit(relay):
    """For a limit of $1: the request that is held."""
    relay.ask().end(0.5)
    relay.ask().end(0.5)
    asked = relay.ask()
    assert asked.verdict == "ask"
    return asked
