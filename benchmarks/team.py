"""One PostgreSQL budget: 100 members that reserve at once, 20 jobs that race, and the delay."""

import random
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise

from mcp_cost.features.team import tab
from mcp_cost.features.team.backend import EXCEEDED, GRANTED, Expense
from mcp_cost.features.team.postgres import Postgres
from mcp_cost.money import USD, show_usd
from tests.support.home import Home, runaway, served_usd
from tests.support.postgres import Bouncer, Server
from tests.support.team import race, throwaway_job

MEMBERS, BUDGET_USD = 100, 1000
JOBS, JOBS_USD = 20, 20
TTL_MS = 3_600_000
ROUNDS = 30


def member(url, budget, seed, start):
    """What it was granted, and each reservation's seconds. It spends all that it is granted."""
    dice, granted, waits = random.Random(seed), 0, []
    with closing(Postgres(url, budget)) as client:
        client.balance()  # Connecting is not timed.
        start.wait()
        while True:
            n = len(waits)
            amount, began = dice.randrange(USD // 20, USD // 2), time.perf_counter()
            outcome = client.reserve(f"hold{n}", Expense(amount), TTL_MS)
            waits.append(time.perf_counter() - began)
            if outcome.code == EXCEEDED:
                return granted, waits
            assert outcome.status == GRANTED, outcome
            granted += amount
            used = tab.entry("model", "claude-code", "anthropic", "api", amount, amount, 1, 9, 99)
            spend = Expense(amount, lines=tab.lines(used))
            assert client.commit(f"charge{n}", outcome.hold, spend).status == GRANTED


def reservations():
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
    return table(figures)


def jobs(server, way, url):
    budget = server.budget(JOBS_USD)
    with tempfile.TemporaryDirectory() as folder:
        served = served_usd(*race(folder, [url] * JOBS, budget))
    charged = server.spent_usd(budget)
    assert charged == served <= JOBS_USD, (charged, served)
    return {
        "Connection": way,
        "Jobs": JOBS,
        "Budget": f"${JOBS_USD:.2f}",
        "Served": f"${served:.2f}",
        "Charged": f"${charged:.2f}",
        "Left held": f"${server.held_usd(budget):.2f}",
    }


def races():
    with Server() as server:
        server.admit("ci")
        with Bouncer(server) as bouncer:
            ways = {"Direct": server.url("ci"), "PgBouncer, transaction mode": bouncer.url("ci")}
            return table(*(jobs(server, *way) for way in ways.items()))


def delay(server, case, usd):
    """From the end of one response to the next request, with an `echo` between them."""
    team = (server.url("ci"), server.budget(usd)) if usd else ("", "")
    with tempfile.TemporaryDirectory() as folder:
        requests = throwaway_job(Home(folder), *team, {"main": runaway(0.01, ROUNDS)}).requests
    assert len(requests) == ROUNDS + 1
    gaps = [after["start"] - before["end"] for before, after in pairwise(requests)]
    return {
        "Team budget": case,
        "Median between requests": f"{1000 * statistics.median(gaps):.0f} ms",
    }


def delays():
    with Server() as server:
        server.admit("ci")
        cases = {"None": 0, "Ample ($1,000)": 1000, "Near its end ($5)": 5}
        return table(*(delay(server, *case) for case in cases.items()))


def table(*figures):
    rows = (figures[0], ["---"] * len(figures[0]), *(row.values() for row in figures))
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def run():
    return f"{reservations()}\n\n{races()}\n\n{delays()}"


if __name__ == "__main__":
    print(run())
