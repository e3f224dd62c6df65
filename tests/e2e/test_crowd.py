"""Many sessions on one ledger, with crashes."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_cost import clock
from mcp_cost.ledger import guards
from tests.support.worker import Worker


@pytest.fixture
def patient(plugin):
    """How long a crowd waits for the ledger depends on the machine, so these never give up."""
    with (plugin / "mcp_cost/guard/faults.py").open("a") as file:
        file.write("LOCK_WAIT_S = 600\n")
    return plugin


@pytest.mark.parametrize("count", [8, 32])
@pytest.mark.thorough(but=["8"])
def test_workers_killed_at_random_lose_and_double_nothing(home, patient, count):
    def work(number):
        worker, dice = Worker(home, f"session-{number}", plugin=patient), random.Random(number)
        for request in range(12):
            assert worker.request(request, 0.01, dice) is None
            if request == 6:
                worker.send("PreCompact", dice.random() * 0.01)
        worker.send("SessionEnd", dice.random() * 0.01)
        worker.close()
        return worker.told

    with ThreadPoolExecutor(count) as pool:
        told = [text for texts in pool.map(work, range(count)) for text in texts]
    assert told == []
    assert home.ledger_usd() == pytest.approx(count * 12 * 0.01)
    home.scan()
    assert home.db.execute("SELECT count(*), sum(cost) FROM charges").fetchone() == (
        count * 12,
        count * 12_000_000,
    )
    assert home.db.execute("SELECT sum(cost) FROM slot_sums").fetchone() == (count * 12_000_000,)
    assert guards.holds(home.db, clock.now_ms()) == []
