"""Reports on a Codex history, beside ccusage: `python -m benchmarks.app_history [MB]`."""

import json
import random
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks import history
from mcp_cost import clock
from tests.support.home import Home

SIZE_MB, ROUNDS = 1000, 5
START_MS = clock.parse_iso("2026-10-01")
MODEL = "gpt-5.4"
ALLOWANCE = {
    "limit_id": "codex",
    "primary": {"used_percent": 12.0, "window_minutes": 300, "resets_at": 1_800_000_000},
    "secondary": {"used_percent": 40.0, "window_minutes": 10_080, "resets_at": 1_800_000_000},
    "plan_type": "pro",
}


class Thread:
    """One rollout file. An older one has no records, and its fork replays it."""

    def __init__(self, dice, at_ms, *, older, parent=None):
        self.dice, self.at_ms, self.older = dice, at_ms, older
        self.id, self.lines, self.total = self.new_id(), [], Counter(parent and parent.total)
        meta = {"id": self.id, "cwd": f"/repos/{dice.randrange(20)}", "model_provider": "openai"}
        meta["cli_version"] = "0.118.0" if older else "0.177.3"
        self.add("session_meta", **meta, **({"forked_from_id": parent.id} if parent else {}))
        if parent and older:
            self.lines += [(at_ms, *line[1:]) for line in parent.lines]

    def new_id(self):
        digits = f"{self.at_ms:012x}7{self.dice.getrandbits(76):019x}"
        return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))

    def add(self, kind, **payload):
        self.lines.append((self.at_ms, kind, json.dumps(payload, separators=(",", ":"))))

    def work(self, requests, truth):
        for n in range(requests):
            self.at_ms += self.dice.randrange(2000, 30_000)
            if n % 12 == 0:
                turn = self.new_id()
                self.add("event_msg", type="task_started", turn_id=turn)
                self.add("turn_context", turn_id=turn, model=MODEL)
            fresh, output = self.dice.randrange(200, 9000), self.dice.randrange(30, 900)
            cached = 12_000 + 2000 * (n % 100)
            truth.update(requests=1, input=fresh, cache_read=cached, output=output)
            usage = {"input_tokens": fresh + cached, "cached_input_tokens": cached}
            usage |= {"output_tokens": output, "total_tokens": fresh + cached + output}
            self.respond(usage, "a line of output\n" * int(self.dice.lognormvariate(4.6, 1.2)))

    def respond(self, usage, result):
        self.total.update(usage)
        self.add("response_item", type="reasoning", encrypted_content="x" * 1500)
        self.add("response_item", type="function_call", name="exec", arguments="y" * 300)
        if not self.older:
            ids = {"thread_id": self.id, "response_id": f"resp_{self.new_id()}", "model": MODEL}
            self.add("token_usage_record", **ids, usage=usage, thread_token_usage=self.total)
        self.add("response_item", type="function_call_output", output=result)
        self.add("event_msg", type="item_completed", item={"aggregated_output": result})
        info = {"total_token_usage": self.total, "last_token_usage": usage}
        self.add("event_msg", type="token_count", info=info, rate_limits=ALLOWANCE)

    def save(self, sessions):
        began = clock.iso(self.lines[0][0])
        name = f"rollout-{began[:-1].replace(':', '-')}-{self.id}.jsonl"
        path = sessions.joinpath(*began[:10].split("-"), name)
        path.parent.mkdir(parents=True, exist_ok=True)
        line = '{{"timestamp":"{}","type":"{}","payload":{}}}\n'
        return path.write_text(
            "".join(line.format(clock.iso(at), *rest) for at, *rest in self.lines)
        )


def generate(root, size_mb):
    """Half is in the older format, and a quarter of the threads are forked."""
    home, dice, truth, size = Home(root), random.Random(1), Counter(), 0
    while size < size_mb * 10**6:
        at_ms = START_MS + dice.randrange(80 * clock.DAY_MS)
        threads = [Thread(dice, at_ms, older=dice.random() < 0.5)]
        threads[0].work(1 + int(dice.lognormvariate(3.8, 1.1)), truth)
        if dice.random() < 0.25:
            parent = threads[0]
            threads.append(Thread(dice, parent.at_ms + 5000, older=parent.older, parent=parent))
            threads[1].work(dice.randint(1, 40), truth)
        size += sum(thread.save(home.root / "home/.codex/sessions") for thread in threads)
    return home, truth


def table(size_mb=SIZE_MB):
    """Times are medians of interleaved rounds."""
    theirs = [history.CCUSAGE, "codex", "daily", "--json", "--offline"]
    with tempfile.TemporaryDirectory() as folder:
        home, truth = generate(Path(folder), size_mb)
        rounds = [
            (
                history.seconds(home, theirs),
                history.first_report(home),
                history.seconds(home, history.REPORT),
            )
            for _ in range(ROUNDS)
        ]
        totals, memory = home.json("report")["totals"], history.peak_memory_mb(home)
    times = [statistics.median(each) for each in zip(*rounds)]
    names = (
        f"ccusage on {size_mb:,} MB, {truth['requests']:,} requests",
        "First report",
        "Later report",
    )
    wrong = sum(totals[name] != count for name, count in truth.items())
    rows = [
        ("Codex history", "Measured", "At most"),
        ("---",) * 3,
        ("Totals that differ from the truth", f"{wrong} of {len(truth)}", "0"),
        *((name, f"{took / times[0]:.2f}x ({took:.2f} s)", "") for name, took in zip(names, times)),
        ("Peak memory of any process", f"{memory:.0f} MB", "150 MB"),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    print(table(*map(int, sys.argv[1:2])))
