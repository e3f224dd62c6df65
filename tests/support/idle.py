"""A session that sits idle with a large context, and refreshes its cache when told to."""

import itertools

from tests.support import paused
from tests.support.paused import OPUS
from tests.support.relay import Relay

CONTEXT = 150_000
_tickets = itertools.count()


class Session(Relay):
    """It also plays hooks/save.js."""

    def send(self, name, **fields):
        self.reply = super().send(name, **fields)
        return self.reply

    @property
    def chosen(self):
        return self.reply["chosen"]

    def work(self, read=0, written=CONTEXT, model=OPUS, agent=None):
        """One request. Returns the lifetime that it was sent with."""
        ticket, refusal = self.begin(agent, model)
        assert not refusal
        lifetime = self.chosen["lifetime"]
        lasts_s = 3600 if lifetime == "1h" else 300
        usd = (read * paused.READ + written * paused.WRITE[lasts_s] + 100 * paused.OUTPUT) / 1e6
        self.end(ticket, usd, agent, model, **paused.usage(read, written, lasts_s))
        return lifetime

    def propose(self, read=CONTEXT, model=OPUS, answered=True):
        """Returns whether the refresh went out."""
        call = {"ticket": f"live:r{next(_tickets)}", "kind": "refresh", "model": model}
        reply = self.send("SideCall", **call, began_ms=self.now_ms, continues=True, max_tokens=1)
        assert "ask" not in reply
        if reply.get("held"):
            written = CONTEXT - read
            usd = (read * paused.READ + written * paused.WRITE[300] + paused.OUTPUT) / 1e6
            self.total_usd += usd * answered
            usage = paused.usage(read, written, output=1) if answered else {"output_tokens": 0}
            self.send("Response", **call, response=usage)
        return bool(reply.get("held"))

    def idle(self, seconds, **options):
        """Returns the seconds at which refreshes went out."""
        began_ms, made = self.now_ms, []
        while (at_ms := self.reply.get("refresh_at_ms")) and at_ms < began_ms + seconds * 1000:
            self.now_ms = max(self.now_ms, at_ms)
            if self.propose(**options):
                made.append(round((self.now_ms - began_ms) / 1000))
        self.now_ms = began_ms + seconds * 1000
        return made
