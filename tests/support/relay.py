"""Play the relay's side against a guard in this process, with a clock that the test moves."""

import itertools

from mcp_cost.apps.claude_code import ways, worker
from mcp_cost.guard.guard import Guard
from tests.support import lines

_tickets = itertools.count()


class Relay:
    def __init__(
        self, home, session=lines.SESSION, now_ms=lines.NOON_MS, env=None, source="startup", pid=0
    ):
        self.home, self.session, self.now_ms, self.pid = home, session, now_ms, pid
        self.env = {**home.env, **(env or {})}
        self.total_usd = 0.0  # Claude Code's own total.
        self.reading = {"rateLimits": [], "context": {"window": 1_000_000}}
        self.coming = {}  # What joins `reading` with the next response.
        self.pin = None
        self.for_user = []  # Everything the user has been told.
        self.restart()
        self.started = self.send("SessionStart", source=source)

    def restart(self):
        """A new worker, as after the old one was killed."""
        self.guard = Guard(self.env, ways.relay(self.env, self.pid, scans=False))

    def send(self, name, **fields):
        usage = {"cost": {"usd": self.total_usd}, **self.reading}
        event = self.home.event(name, self.session, pin=self.pin, session_usage=usage, **fields)
        self.now_ms += 1
        reply = worker.exchange(self.guard, event, self.now_ms)
        self.pin = reply.get("pin")
        self.for_user += reply["user"]
        return reply

    def prompt(self, text="go", origin="composer"):
        return self.send("UserPromptSubmit", prompt=text, origin=origin)

    def command(self, line, origin="composer"):
        name, _, arguments = line.partition(" ")
        fields = {"command_name": f"mcp-cost:{name}", "command_args": arguments, "origin": origin}
        return self.send("UserPromptExpansion", **fields)["reply"]

    def begin(self, agent=None, model=lines.MODEL):
        """Ask to send a request; return its ticket and the refusal, if any."""
        ticket = f"live:{next(_tickets)}"
        return ticket, self.send("Request", ticket=ticket, agent_id=agent, model=model).get(
            "refuse"
        )

    def end(self, ticket, usd, agent=None, model=lines.MODEL, **usage):
        """`usd` is what Claude Code charges; with no `usage`, it is all output."""
        self.total_usd += usd
        self.reading, self.coming = {**self.reading, **self.coming}, {}
        response = {"model": model, **(usage or {"output_tokens": round(usd * 100_000)})}
        return self.send("Response", ticket=ticket, agent_id=agent, response=response)

    def request(self, usd, agent=None, model=lines.MODEL, **usage):
        """One whole request. Returns the refusal, or None if it went out."""
        ticket, refusal = self.begin(agent, model)
        if not refusal:
            self.end(ticket, usd, agent, model, **usage)
        return refusal

    def spend_until_stopped(self, usd, most=200, agent=None):
        """Returns how many requests went out."""
        return next((n for n in range(most) if self.request(usd, agent)), most)

    def tool_results(self, *calls, agent=None):
        """Each call is (tool, input, result); the default differs every time."""
        calls = calls or [("Bash", {"command": f"echo {next(_tickets)}"}, "")]
        listed = [{"tool_name": t, "tool_input": i, "tool_response": r} for t, i, r in calls]
        return self.send("PostToolBatch", tool_calls=listed, agent_id=agent)
