"""100 members reserve from one PostgreSQL budget at once, until each is refused."""

import random
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from mcp_cost.features.team.backend import EXCEEDED, GRANTED, Spend
from mcp_cost.features.team.postgres import Postgres
from mcp_cost.money import USD, show_usd
from tests.support.postgres import Server

MEMBERS, BUDGET_USD = 100, 1000
TTL_MS = 3_600_000


def member(url, budget, seed, start):
    """What it was granted, and each reservation's seconds. It spends all that it is granted."""
    dice, granted, waits = random.Random(seed), 0, []
    with closing(Postgres(url, budget)) as client:
        client.balance()  # Connecting is not timed.
        start.wait()
        while True:
            n = len(waits)
            amount, began = dice.randrange(USD // 20, USD // 2), time.perf_counter()
            outcome = client.reserve(f"hold{n}", amount, TTL_MS)
            waits.append(time.perf_counter() - began)
            if outcome.code == EXCEEDED:
                return granted, waits
            assert outcome.status == GRANTED, outcome
            granted += amount
            assert client.commit(f"charge{n}", outcome.hold, Spend(amount)).status == GRANTED


def run():
    with Server() as server, ThreadPoolExecutor(MEMBERS) as pool:
        roles = [f"member{n}" for n in range(MEMBERS)]
        server.admit(*roles)
        budget, start = server.budget(BUDGET_USD), threading.Barrier(MEMBERS + 1)
        racing = [pool.submit(member, server.url(role), budget, role, start) for role in roles]
        start.wait()
        began = time.perf_counter()
        results = [each.result() for each in racing]
        seconds = time.perf_counter() - began
        granted = sum(amount for amount, _ in results)
        assert granted <= BUDGET_USD * USD
        assert server.spent_usd(budget) == granted / USD
    waits_ms = [1000 * wait for _, waits in results for wait in waits]
    figures = {
        "Members": MEMBERS,
        "Budget": show_usd(BUDGET_USD * USD),
        "Granted": show_usd(granted),
        "Reservations": f"{len(waits_ms):,}",
        "Reservations a second, each with its commit": f"{len(waits_ms) / seconds:,.0f}",
        "Median": f"{statistics.median(waits_ms):.0f} ms",
        "p99": f"{statistics.quantiles(waits_ms, n=100)[-1]:.0f} ms",
    }
    rows = (figures, ["---"] * len(figures), figures.values())
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


if __name__ == "__main__":
    print(run())
