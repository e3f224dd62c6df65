"""Today's relay, which can also cap a request, hold it back and put a question."""

import itertools

from tests.support import lines
from tests.support.relay import Relay

HEADLESS = {"CLAUDE_CODE_ENTRYPOINT": "sdk-cli"}
_tickets = itertools.count()


class Steered(Relay):
    prompt_tokens = 0  # What Claude Code says of the main loop's prompt, if asked.

    def send(self, name, **fields):
        reply = super().send(name, steers=True, **fields)
        if reply.get("measure"):
            return self.send(name, **fields, prompt_tokens=self.prompt_tokens)
        return reply

    def ask(self, agent=None, model=lines.MODEL, event="Request", **fields):
        """Ask to send a request, or to make a side call."""
        ticket = f"steered:{next(_tickets)}"
        return Asked(self, event, ticket=ticket, agent_id=agent, model=model, **fields).again()

    def start(self, agent, **fields):
        self.send("Spawn", tool_use_id=agent, **fields)
        self.send("SubagentStart", agent_id=agent, agent_type="Explore")


class Asked:
    """One request on its way through the gate. `reply` is the guard's last word on it."""

    def __init__(self, relay, event, **fields):
        self.relay, self.event, self.fields, self.reply = relay, event, fields, {}
        self.ticket = fields["ticket"]

    def again(self, after_ms=0, **more):
        self.relay.now_ms += after_ms
        self.reply = self.relay.send(self.event, **self.fields, **more)
        return self

    def choose(self, choice, after_ms=2000):
        """A number picks that option, text is typed, and None is Esc."""
        options = self.reply["ask"]["options"]
        return self.again(after_ms, choice=options[choice] if isinstance(choice, int) else choice)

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
