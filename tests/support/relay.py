"""Play the relay's side against a guard in this process, with a clock that the test moves."""

import itertools

from mcp_cost.apps.claude_code import ways, worker
from mcp_cost.guard.guard import Guard
from tests.support import lines

HEADLESS = {"CLAUDE_CODE_ENTRYPOINT": "sdk-cli"}
_tickets = itertools.count()


class Relay:
    prompt_tokens = 0  # What Claude Code says of the main loop's prompt, if asked.
    shortens = True  # False under an organisation's policy.

    def __init__(
        self, home, session=lines.SESSION, now_ms=lines.NOON_MS, env=None, source="startup", pid=0
    ):
        self.home, self.session, self.now_ms, self.pid = home, session, now_ms, pid
        self.env = {**home.env, **(env or {})}
        self.total_usd = 0.0  # Claude Code's own total.
        self.reading = {"rateLimits": [], "context": {"window": 1_000_000}}
        self.coming = {}  # What joins `reading` with the next response.
        self.saved = None
        self.for_user = []  # Everything the user has been told.
        self.restart()
        self.started = self.send("SessionStart", source=source)

    def restart(self):
        """A new worker, as after the old one was killed."""
        self.guard = Guard(self.env, ways.relay(self.env, self.pid, scans=False))

    def send(self, name, **fields):
        usage = {"cost": {"usd": self.total_usd}, **self.reading}
        known = {"saved": self.saved, "session_usage": usage, "shortens": self.shortens}
        event = self.home.event(name, self.session, **{**known, **fields})
        self.now_ms += 1
        reply = worker.exchange(self.guard, event, self.now_ms)
        self.saved = reply.get("saved")
        self.for_user += reply["user"]
        if reply.get("measure"):
            return self.send(name, **fields, prompt_tokens=self.prompt_tokens)
        return reply

    def ask(self, agent=None, model=lines.MODEL, event="Request", **fields):
        """Ask to send a request, or to make a side call."""
        ticket = f"live:{next(_tickets)}"
        return Asked(self, event, ticket=ticket, agent_id=agent, model=model, **fields).again()

    def start(self, agent, **fields):
        self.send("Spawn", tool_use_id=agent, **fields)
        self.send("SubagentStart", agent_id=agent, agent_type="Explore")

    def prompt(self, text="go", origin="composer"):
        """Here and in `begin`, the user answers any question with "Stop here"."""
        return (
            self.ask(event="UserPromptSubmit", model=None, prompt=text, origin=origin)
            .decline()
            .reply
        )

    def command(self, line, origin="composer"):
        name, _, arguments = line.partition(" ")
        fields = {"command_name": f"mcp-cost:{name}", "command_args": arguments, "origin": origin}
        return self.send("UserPromptExpansion", **fields)["reply"]

    def begin(self, agent=None, model=lines.MODEL):
        """Send a request; return its ticket, and why it did not go, if it did not."""
        asked = self.ask(agent, model).decline()
        if asked.verdict == "wait":
            why = asked.reply.get("waiting", "Waiting")
            asked.cancel()
            return asked.ticket, why
        if asked.verdict == "cap":
            asked.launch()
        return asked.ticket, asked.reply.get("refuse")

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
        """Returns how many requests went out. `stop` is then what the next was told."""
        for number in range(most):
            self.stop = self.request(usd, agent)
            if self.stop:
                return number
        return most

    def tool_results(self, *calls, agent=None):
        """Each call is (tool, input, result); the default differs every time."""
        calls = calls or [("Bash", {"command": f"echo {next(_tickets)}"}, "")]
        listed = [{"tool_name": t, "tool_input": i, "tool_response": r} for t, i, r in calls]
        return self.send("PostToolBatch", tool_calls=listed, agent_id=agent)


class Asked:
    """One request on its way through the gate. `reply` is the guard's last word on it."""

    def __init__(self, relay, event, **fields):
        self.relay, self.event, self.fields, self.reply = relay, event, fields, {}
        self.ticket = fields["ticket"]

    def again(self, after_ms=0, **more):
        self.relay.now_ms += after_ms
        self.reply = self.relay.send(self.event, **self.fields, repeated=bool(self.reply), **more)
        return self

    def choose(self, choice, after_ms=2000):
        """A number picks that option, text is typed, and None is Esc."""
        options = self.reply["ask"]["options"]
        return self.again(after_ms, choice=options[choice] if isinstance(choice, int) else choice)

    def decline(self):
        return self.choose(0, after_ms=0) if self.verdict == "ask" else self

    def launch(self):
        self.relay.send("Launched", launched=[self.ticket])
        return self

    def end(self, usd=0.0, stop_reason="tool_use", **usage):
        relay, fields = self.relay, self.fields
        relay.total_usd += usd
        usage = usage or {"output_tokens": round(usd * 100_000)}
        ended = {"response": {"model": fields["model"], **usage}, "stop_reason": stop_reason}
        return relay.send("Response", ticket=self.ticket, agent_id=fields["agent_id"], **ended)

    def cancel(self):
        return self.relay.send("Response", ticket=self.ticket, agent_id=self.fields["agent_id"])

    @property
    def verdict(self):
        for field, verdict in (("refuse", "stop"), ("ask", "ask"), ("wait_ms", "wait")):
            if field in self.reply:
                return verdict
        return "cap" if "cap" in self.reply else "admit"
