"""A real worker process, spoken to as the relay would."""

import contextlib
import json
import subprocess
import threading

from mcp_cost import clock
from tests.support import lines
from tests.support.home import BARE_PYTHON, REPO
from tests.support.relay import HEADLESS


class Worker:
    """The relay's rule, against real worker processes: if one dies, ask a new one the same."""

    def __init__(self, home, session, preexec_fn=None, plugin=REPO):
        self.home, self.session, self.preexec_fn = home, session, preexec_fn
        self.plugin = plugin
        self.process, self.saved, self.told, self.total = None, None, [], 0.0

    def send(self, name, kill_after=None, **fields):
        while True:
            self.process = self.process or subprocess.Popen(
                ["sh", self.plugin / "hooks/run.sh", "worker", "claude-code"],
                env={**self.home.env, **HEADLESS, "MCP_COST_PYTHON": str(BARE_PYTHON)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                preexec_fn=self.preexec_fn,
            )
            usage = {"cost": {"usd": self.total}}
            event = self.home.event(
                name, self.session, saved=self.saved, session_usage=usage, **fields
            )
            with contextlib.suppress(BrokenPipeError):
                self.process.stdin.write(lines.encode(event))
            if kill_after is not None:
                threading.Event().wait(kill_after)
                self.process.kill()
            line = self.process.stdout.readline()
            if line.endswith(b"\n") and kill_after is None:
                reply = json.loads(line)
                self.saved, self.told = reply.get("saved"), self.told + reply["user"]
                return reply
            kill_after = self.close()

    def request(self, number, usd, dice=None):
        def moment():
            return dice.random() * 0.004 if dice and dice.random() < 0.08 else None

        ticket = f"live:{self.session}:{number}"
        asking = {"ticket": ticket, "model": lines.MODEL, "prompt_tokens": 0}
        while "wait_ms" in (reply := self.send("Request", moment(), **asking)):
            threading.Event().wait(0.01)
        if "refuse" in reply:
            return reply["refuse"]
        self.total += usd
        self.home.append(
            lines.response(usd, clock.now_ms(), session=self.session), session=self.session
        )
        response = {"model": lines.MODEL, "output_tokens": round(usd * 100_000)}
        self.send("Response", moment(), ticket=ticket, response=response)
        return None

    def close(self):
        self.process.kill()
        self.process.communicate()
        self.process = None
