import pytest

from mcp_cost.team import courier
from tests.support import cycles, postgres
from tests.support.team import Couriers


@pytest.fixture(scope="session")
def database():
    # A crash here ends processes, not the machine, so nothing is lost without fsync.
    with postgres.Server("fsync=off") as server:
        server.admit("ana", "ben")
        yield server


@pytest.fixture
def fake():
    with cycles.Fake() as server:
        yield server
    if cycles.SPEC.exists():
        assert cycles.violations(server.exchanges) == []


@pytest.fixture
def couriers(monkeypatch):
    monkeypatch.setattr(courier, "start", started := Couriers())
    return started
