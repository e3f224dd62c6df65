"""Sessions on a team budget, with the courier's work done in this process."""

import itertools
import time

from mcp_cost.features.team import courier, routes
from mcp_cost.features.team import queries as rows
from mcp_cost.features.team.cycles import Cycles
from mcp_cost.features.team.postgres import Postgres
from tests.support.relay import Relay

_calls = itertools.count()


class Couriers:
    """Stands in for `courier.start`: the same work, finished before it returns."""

    def __init__(self):
        self.started = 0
        self.wrap = lambda backend: backend

    def __call__(self, view, route):
        self.started += 1
        rows.retry_refused(view.db, route.id, view.now_ms)
        backend = (
            Cycles(route.cycles, route.unit) if route.cycles else Postgres(route.url, route.name)
        )
        try:
            courier.run(
                view.db, view.paths, route.id, self.wrap(backend), view.prices, lambda: view.now_ms
            )
        finally:
            if not route.cycles:
                backend.close()


class Session(Relay):
    def ask(self, tool="Bash", call_id=None, **tool_input):
        """Ask to run a tool; return the call's id and the denial, if any."""
        call_id = call_id or f"toolu_{next(_calls)}"
        reply = self.send("PreToolUse", tool_name=tool, tool_use_id=call_id, tool_input=tool_input)
        return call_id, reply.get("deny")

    def done(self, *call_ids, response="ok", **fields):
        listed = [
            {
                "tool_name": "Bash",
                "tool_input": {"command": i},
                "tool_use_id": i,
                "tool_response": response,
            }
            for i in call_ids
        ]
        return self.send("PostToolBatch", tool_calls=listed, **fields)

    def call(self, tool="Bash", **tool_input):
        """One whole round. Returns the denial, or None if the tool ran."""
        call_id, denial = self.ask(tool, **tool_input)
        self.last_round = self.done(call_id, response=denial or "ok")
        return denial

    def leave(self):
        self.send("Stop")
        self.send("SessionEnd")

    def outbox(self):
        view = self.view()
        return [job for route in routes.every(view) for job in rows.jobs(view.db, route.id)]

    def view(self):
        view = self.home.view(self.now_ms, self.session)
        view.env = self.env
        return view


def files_holding(secret, folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return [path.name for path in files if secret.encode() in path.read_bytes()]


def eventually(condition, seconds=60):
    """Wait for a detached process to bring something about."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
