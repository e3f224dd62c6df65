"""Many sessions on one ledger, with crashes."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_cost import clock
from mcp_cost.store import guards
from tests.support.worker import Worker


def test_thirty_two_workers_killed_at_random_lose_and_double_nothing(home):
    def work(number):
        worker, dice = Worker(home, f"session-{number}"), random.Random(number)
        for request in range(12):
            assert worker.request(request, 0.01, dice) is None
            if request == 6:
                worker.send("PreCompact", dice.random() * 0.01)
        worker.send("SessionEnd", dice.random() * 0.01)
        worker.close()
        return worker.told

    with ThreadPoolExecutor(32) as pool:
        told = [text for texts in pool.map(work, range(32)) for text in texts]
    assert told == []
    assert home.ledger_usd() == pytest.approx(32 * 12 * 0.01)
    home.scan()
    assert home.db.execute("SELECT count(*), sum(cost) FROM charges").fetchone() == (
        384,
        384_000_000,
    )
    assert home.db.execute("SELECT sum(cost) FROM slot_sums").fetchone() == (384_000_000,)
    assert guards.holds(home.db, clock.now_ms()) == []
