"""Through a real PgBouncer in transaction mode, and connections that can never work."""

import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from mcp_cost.features.team.backend import GRANTED, REFUSED, UNREACHABLE
from mcp_cost.features.team.postgres import Postgres
from mcp_cost.money import USD
from tests.support.postgres import PASSWORD, Bouncer


@pytest.fixture(scope="module")
def bouncer(database):
    database.admit("strict")
    database.sql("ALTER ROLE strict SET default_transaction_isolation = 'repeatable read'")
    with Bouncer(database, "server_reset_query_always = 1") as running:
        yield running


@pytest.mark.parametrize("pooled", [False, True])
def test_of_twelve_racing_reservations_only_the_two_that_fit_are_granted(
    database, bouncer, member, pooled
):
    clients = [member("", "strict", bouncer if pooled else database) for _ in range(12)]
    start = threading.Barrier(12)

    def reserve(client):
        start.wait()
        return client.reserve(f"k{id(client)}", USD, 60_000).status

    for _ in range(5):
        name = database.budget(2)
        for client in clients:
            client.budget = name
        with ThreadPoolExecutor(12) as pool:
            assert sorted(pool.map(reserve, clients)) == [GRANTED] * 2 + [REFUSED] * 10


def test_the_owners_commands_work_through_it(command, bouncer):
    for words in (("init",), ("set", "pooled", "--day-usd", "5"), ("report", "pooled")):
        command("team", *words, "--url", bouncer.url())
    assert "$0.00 of $5.00" in command("team", "status", "pooled", "--url", bouncer.url("ana"))


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize(
    "fault", [{"database": "absent"}, {"password": "stale"}, {"role": "absent"}], ids=str
)
def test_a_login_that_cannot_work_is_a_refusal(database, bouncer, member, pooled, fault):
    outcome = member("core", through=bouncer if pooled else database, **fault).balance()
    assert outcome[:2] == (REFUSED, "UNAUTHORIZED")


def test_a_bad_certificate_is_a_refusal_and_a_closed_port_an_outage(database):
    key, certificate, other = (database.folder / name for name in ("key", "ours", "other"))
    for path in (other, certificate):
        openssl = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        names = ["-subj", "/CN=localhost", "-keyout", key, "-out", path]
        subprocess.run([*openssl.split(), *names], check=True, capture_output=True)
    key.chmod(0o644)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    name = database.budget(1)

    def status(options, host="localhost"):
        url = f"postgresql://ana:{PASSWORD}@{host}:{port}/postgres?hostaddr=127.0.0.1&{options}"
        with closing(Postgres(url, name)) as client:
            return client.balance().status

    listening = ["listen_addr = 127.0.0.1", f"listen_port = {port}"]
    tls = [f"client_tls_key_file = {key}", f"client_tls_cert_file = {certificate}"]
    verify = "sslmode=verify-full&sslrootcert="
    with Bouncer(database, *listening, *tls, "client_tls_sslmode = require"):
        assert status(f"{verify}{certificate}") == GRANTED
        assert status(f"{verify}{certificate}", host="127.0.0.1") == REFUSED
        for options in (f"{verify}{other}", f"{verify}{other}.absent", "sslmode=disable"):
            assert status(options) == REFUSED, options
    with Bouncer(database, *listening):
        assert status("sslmode=require") == REFUSED
    assert status("sslmode=disable") == UNREACHABLE
