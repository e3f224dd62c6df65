"""A transcript that is billed as the API would bill it, with a note of what each dollar was for."""

import itertools
import random
from collections import Counter

from mcp_cost.clock import MINUTE_MS, SECOND_MS
from tests.support import lines

# Dollars for a million tokens: read from the cache, written to it, and output.
RATES = {lines.MODEL: (0.2, 2.5, 10), "claude-haiku-4-5": (0.1, 1.25, 5)}
_calls = itertools.count()


class Conversation:
    """Text runs from 2.5 to 5 bytes a token, and thinking is billed but not logged."""

    def __init__(self, home, seed=0, at_ms=lines.NOON_MS, prefix=15_000, **place):
        self.home, self.dice, self.at_ms, self.place = home, random.Random(seed), at_ms, place
        self.model = lines.MODEL
        self.context = [("fixed prefix", prefix)]
        self.cached, self.lost_by = 0, None
        self.truth = Counter()  # Dollars by cause.

    def say(self, tokens=50, text=""):
        self._log(lines.prompt(self.at_ms, text or self._text(tokens), **self.place))
        self.context.append(("prompts", tokens))

    def answer(self, *calls, output=None):
        """One request. Each call is a tool's name, its cause and the tokens of its result."""
        output = output or self.dice.randint(60, 400)
        usage = self._bill(output)
        uses = [
            {"type": "tool_use", "id": f"toolu_{next(_calls)}", "name": tool, "input": {"a": "b"}}
            for tool, _, _ in calls
        ]
        self.at_ms += self.dice.randint(3, 30) * SECOND_MS
        name = f"msg_{self.dice.getrandbits(96):024x}"
        said = {"type": "text", "text": self._text(output // 3)}
        for block in ({"type": "thinking", "thinking": "", "signature": "s" * 900}, said, *uses):
            given = {"id": name, "model": self.model, "usage": usage, "content": [block]}
            self._log(lines.response(0, self.at_ms, **given, **self.place))
        self.context.append(("model output", output))
        for use, (_, cause, tokens) in zip(uses, calls):
            text = self._text(tokens)
            result = {"tool_use_id": use["id"], "type": "tool_result", "content": text}
            message = {"role": "user", "content": [result]}
            self._log(
                lines.record("user", self.at_ms, message=message, toolUseResult=text, **self.place)
            )
            self.context.append((cause, tokens))

    def work(self, requests):
        for _ in range(requests):
            tool = self.dice.choice(["Bash", "Grep", "Edit"])
            self.answer((tool, tool, self.dice.randint(20, 400)))

    def pause(self, minutes):
        self.at_ms += minutes * MINUTE_MS
        self.lost_by = "rewrite after a pause" if minutes > 5 else None

    def switch(self, model):
        self.model, self.lost_by = model, "rewrite after a change of model"

    def compact(self, tokens):
        self._log(lines.record("system", self.at_ms, subtype="compact_boundary", **self.place))
        self._log(lines.prompt(self.at_ms, self._text(tokens), isCompactSummary=True, **self.place))
        self.context, self.cached = [self.context[0], ("compaction summaries", tokens)], 1

    def _bill(self, output):
        read_rate, write_rate, output_rate = (rate / 1e6 for rate in RATES[self.model])
        read = written = 0
        for n, (cause, tokens) in enumerate(self.context):
            self.truth[cause] += tokens * (read_rate if n < self.cached else write_rate)
            if n < self.cached and not self.lost_by:
                read += tokens
                continue
            written += tokens
            if n < self.cached:
                self.truth[self.lost_by] += tokens * (write_rate - read_rate)
        self.truth["model output"] += output * output_rate
        self.cached, self.lost_by = len(self.context), None
        prompt = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        return {"output_tokens": output, **prompt}

    def _text(self, tokens):
        size = round(tokens * self.dice.uniform(2.5, 5))
        return ("private words " * (size // 14 + 1))[:size]

    def _log(self, record):
        self.home.append(
            record, **{k: v for k, v in self.place.items() if k in ("session", "agent")}
        )
