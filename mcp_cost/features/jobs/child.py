"""The command's process, which keeps our input, output and process group, and gets our signals."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress

_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")


class Child:
    def __init__(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        numbers = [getattr(signal, name) for name in _PASSED_ON]
        heeded = [n for n in numbers if signal.getsignal(n) != signal.SIG_IGN]  # As under nohup.
        early: list[int] = []
        for number in heeded:
            signal.signal(number, lambda number, _: early.append(number))
        # Descriptors stay open for the likes of `--mcp-config <(...)`.
        self.process = subprocess.Popen(command, env=env, close_fds=False)
        for number in heeded:
            signal.signal(number, self._pass_on)
        for number in early:
            self.process.send_signal(number)
        # Popen's own timeout polls, and would notice the end late.
        self._waiter = threading.Thread(target=self.process.wait, daemon=True)
        self._waiter.start()

    def wait(self, seconds: float) -> int | None:
        """Its exit status as a shell would give it, or None while it runs."""
        self._waiter.join(seconds)
        code = self.process.returncode
        return code if code is None or code >= 0 else 128 - code

    def _pass_on(self, number: int, _: object) -> None:
        # The terminal has sent a key's signal to the whole group, and a second Ctrl-C means more.
        if number not in (signal.SIGINT, signal.SIGQUIT) or not _in_the_foreground():
            self.process.send_signal(number)


def _in_the_foreground() -> bool:
    for descriptor in range(3):
        with suppress(OSError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return False
