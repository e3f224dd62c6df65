"""A quick part of the simulation in benchmarks/ladder.py."""

import re
from collections import Counter
from functools import partial

import pytest

from mcp_cost.core import room
from mcp_cost.core.settle import Allowed
from mcp_cost.guard import metering
from mcp_cost.ledger import decisions
from tests.support import published
from tests.support.simulation.gates import GuardGate
from tests.support.simulation.work import work_of
from tests.support.simulation.world import World

NEW_KIND_OF_SUBAGENT = [385, 391]  # It starts near the limit, with more tools than those before.


def test_the_core_never_passes_a_limit_deadlocks_or_refuses_what_fits():
    worlds = {seed: World(work_of(seed)) for seed in [*range(100), *NEW_KIND_OF_SUBAGENT]}
    assert {seed: world.faults for seed, world in worlds.items() if world.faults} == {}
    seen = sum((world.seen for world in worlds.values()), Counter())
    kinds = ("capped", "waited", "cut", "missed", "not to be shortened", "killed")
    assert min(seen[kind] for kind in kinds) > 10
    used = sorted(world.share_used for world in worlds.values() if world.stopped)
    assert 20 < len(used) < 80
    assert used[len(used) // 2] > 0.75  # The rest is what a worst case would need.


def test_the_simulation_finds_the_overshoot_of_a_core_that_never_caps(monkeypatch):
    monkeypatch.setattr(room, "allow", lambda *_: Allowed(1, 128_000, 1))
    assert any("overshoot" in "".join(World(work_of(seed)).faults) for seed in range(20))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.thorough(first=3)
def test_so_does_the_whole_guard_on_one_ledger(home, seed):
    world = World(work_of(seed, most_loops=12), partial(GuardGate, home))
    assert world.faults == []
    metering.charge_for_the_dead(home.db, world.now_ms)
    assert home.ledger_usd() == pytest.approx(world.spent / 1e8)


@pytest.mark.skipif(not published.ARCHIVE.exists(), reason="the published sessions are not here")
@pytest.mark.thorough
def test_a_real_session_is_stopped_only_within_a_worst_case_of_a_default_limit(home):
    name, records = next(one for one in published.sessions() if one[0].startswith("d0406407"))
    outcomes = list(published.play(home, name, records))
    assert Counter(one.verdict for one in outcomes).keys() == {"admit", "cap", "stop"}
    [stop] = [entry.text for entry in decisions.recent(home.db, 999, kind="stop")]
    assert float(re.search(r"step limit: \$([\d.]+) of \$25.00", stop)[1]) > 20
