"""Through a real PgBouncer in transaction mode, and connections that can never work."""

import multiprocessing
import socket
import socketserver
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from mcp_cost.features.team.backend import GRANTED, REFUSED, UNREACHABLE, Expense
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
        return client.reserve(f"k{id(client)}", Expense(USD), 60_000).status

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


@pytest.mark.parametrize(
    ("asks_for_password", "code", "said", "status"),
    [
        (True, "28P01", "Passwort-Authentifizierung für Benutzer »ana« fehlgeschlagen", REFUSED),
        (False, "28000", "aucune entrée dans le fichier d'accès pour l'hôte", REFUSED),
        (False, "3D000", 'データベース"x"は存在しません', REFUSED),
        (False, "57P03", "password authentication failed, or so it says", UNREACHABLE),
    ],
)
def test_a_login_is_judged_the_same_in_any_language(asks_for_password, code, said, status):
    class Server(socketserver.BaseRequestHandler):
        def handle(self):
            while len(self.request.recv(4096)) == 8:  # It asks for encryption.
                self.request.sendall(b"N")
            if asks_for_password:
                self.request.sendall(struct.pack("!cii", b"R", 8, 3))
                self.request.recv(4096)
            fields = f"SFATAL\0C{code}\0M{said}\0\0".encode()
            self.request.sendall(struct.pack("!ci", b"E", 4 + len(fields)) + fields)

    # A process of its own, as the driver lets no other thread run during a ping.
    with socketserver.TCPServer(("127.0.0.1", 0), Server) as server:
        serving = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        serving.start()
        try:
            url = f"postgresql://ana:{PASSWORD}@127.0.0.1:{server.server_address[1]}/x"
            assert Postgres(url, "core").balance().status == status
        finally:
            serving.kill()
            serving.join()


@pytest.mark.parametrize("options", ["sslmode=strict", "port=abc", "options=-c%20no_such%3D1"])
def test_a_url_that_can_never_work_is_a_refusal(database, options):
    assert Postgres(f"{database.url('ana')}?{options}", "core").balance().status == REFUSED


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
