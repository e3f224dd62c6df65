"""Put the published sessions to the whole guard, request by request, under the default limits."""

import json
import tarfile
from typing import NamedTuple

from mcp_cost import clock
from mcp_cost.guard import facts
from mcp_cost.providers.anthropic.usage import read_usage
from tests.support.home import SHARED
from tests.support.relay import HEADLESS, Relay
from tests.support.simulation.gates import PRICES

ARCHIVE = SHARED / "data/real/team-sessions.tar.xz"


class Outcome(NamedTuple):
    verdict: str  # admit, cap, cut, wait or stop
    cost: int
    fitted: bool  # Its true cost was within every limit.
    likely: int = 0
    past_bound: int = 0  # How far its prompt's cost passed what was held for it.


def sessions():
    """Each one's name and records, oldest first."""
    with tarfile.open(ARCHIVE) as archive:
        found = {
            member.name.rpartition("/")[2]: list(map(json.loads, archive.extractfile(member)))
            for member in archive
            if member.name.endswith(".jsonl")
        }
    dated = {name: [r for r in records if r.get("timestamp")] for name, records in found.items()}
    return sorted(dated.items(), key=lambda item: item[1][0]["timestamp"])


def play(home, name, records, shortens=True):
    """Yields an Outcome for each request. After a stop, it skips to the user's next prompt."""
    relay = Relay(home, name, clock.parse_iso(records[0]["timestamp"]), HEADLESS)
    relay.shortens = shortens
    answers = [r["message"] for r in records if r["type"] == "assistant"]
    final = {one["id"]: one for one in sorted(answers, key=lambda m: m["usage"]["output_tokens"])}
    results, stopped = [], False
    for record in records:
        message = record.get("message") or {}
        if record["type"] == "assistant":
            answer = final.pop(message["id"], None)
            if answer and not stopped and any(read_usage(answer["usage"])):
                if results:
                    relay.tool_results(*results)
                outcome, results = _request(home, relay, answer), []
                stopped = outcome.verdict in ("stop", "wait")
                yield outcome
        elif record.get("subtype") == "compact_boundary":
            relay.send("SessionStart", source="compact")
        elif record["type"] == "user":
            relay.now_ms = max(relay.now_ms, clock.parse_iso(record["timestamp"]))
            blocks = message["content"] if isinstance(message["content"], list) else []
            if given := [block for block in blocks if block["type"] == "tool_result"]:
                results += [("Tool", {"id": b["tool_use_id"]}, b.get("content")) for b in given]
            elif record.get("isMeta") or record.get("isCompactSummary"):
                continue
            else:
                stopped = "refuse" in relay.prompt(json.dumps(message["content"]))


def _request(home, relay, answer):
    model, usage = answer["model"], read_usage(answer["usage"])
    cost, relay.prompt_tokens = PRICES.price(model, usage, relay.now_ms).cost, usage.prompt
    standing = facts.measure(home.view(relay.now_ms, relay.session))
    fitted = all(g.used + cost <= g.limit for g in standing if g.limit and g.row.unit == "money")
    asked = relay.ask(model=model)
    if asked.verdict in ("stop", "wait"):
        verdict = asked.verdict
        asked.cancel()
        return Outcome(verdict, cost, fitted)
    flight = relay.guard.state.tally.flights[asked.ticket]
    longest = PRICES.price(model, usage._replace(output=flight.allowed.tokens), relay.now_ms).cost
    verdict = "cut" if asked.reply.get("cap", usage.output) < usage.output else asked.verdict
    asked.end(cost / 1e8, **answer["usage"])
    return Outcome(verdict, cost, fitted, flight.cost, max(0, longest - flight.bound))
