import pytest

from mcp_cost.features.team.postgres import Postgres
from tests.support.team import Receiver


@pytest.fixture
def member(database):
    made = []

    def client(budget, role="ana", through=database, **url):
        made.append(Postgres(through.url(role, **url), budget))
        return made[-1]

    yield client
    for each in made:
        each.close()


@pytest.fixture
def set_clock(database):
    ((original,),) = database.sql("SELECT pg_get_functiondef('mcp_cost.clock'::regproc)")

    def move(moment):
        body = f"RETURN '{moment}'::timestamptz"
        database.sql(f"CREATE OR REPLACE FUNCTION mcp_cost.clock() RETURNS timestamptz {body}")

    yield move
    database.sql(original)


@pytest.fixture
def owner(command, database):
    """Run `mcp-cost team ...` as the database's owner."""
    return lambda *words, **env: command("team", *words, "--url", database.url(), **env)


@pytest.fixture
def join(home, database, sending):
    def configure(month_usd, at=home, name=None, limits=None, role="ana", **config):
        name = name or database.budget(month_usd)
        team = {"url": database.url(role), "budget": name}
        at.configure(team=team, limits={"rate_usd_per_min": None, **(limits or {})}, **config)
        return name

    return configure


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server
