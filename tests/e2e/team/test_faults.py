"""Kills, lost replies and database crashes lose no charge and double none."""

import contextlib
import itertools
import multiprocessing
import os
import random
import select
import signal
import socket
import socketserver
import threading

import pytest

from mcp_cost.apps.claude_code import ways
from mcp_cost.clock import MINUTE_MS
from mcp_cost.guard.guard import Guard
from mcp_cost.ledger.db import Transaction
from tests.support import cycles, lines
from tests.support.home import Home
from tests.support.team import Session


class Mortal(Session):
    """A session that the sweep can tell is dead."""

    def restart(self):
        self.guard = Guard(self.env, ways.relay(self.env, os.getpid(), scans=False))


def killed_at(step, work, home):
    """Run `work(home)` in a process that dies at a step: before or after any commit or request.

    Returns False if the work had fewer steps.
    """
    steps = itertools.count()

    def mortal(function):
        def between_steps(*arguments):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            result = function(*arguments)
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return between_steps

    def child():
        # Each request is followed by a commit, so these are also the moments around requests.
        leave = Transaction.__exit__
        Transaction.__exit__ = lambda self, *a: (mortal(leave) if self.outermost else leave)(
            self, *a
        )
        work(home)

    assert home.db  # Creating the ledger is no step of ours.
    home.db.close()
    del home.db
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return bool(process.exitcode)


def served(home, marker):
    path = home.transcript()
    return path.read_text().count(marker) if path.exists() else 0


@pytest.mark.parametrize("stride", [1, 9])
@pytest.mark.thorough(but=["9"])
def test_a_client_killed_between_any_two_steps_is_charged_once_for_what_it_was_served(
    tmp_path, database, sending, stride
):
    def work(home):
        session = Mortal(home)
        for _ in range(2):
            ticket, _ = session.begin()
            home.append(lines.response(1.5, session.now_ms))
            session.end(ticket, 1.5)
        session.leave()

    totals = set()
    for step in itertools.count(step=stride):
        home, name = Home(tmp_path / str(step)), database.budget(100)
        home.configure(team={"url": database.url("ana"), "budget": name})
        was_killed = killed_at(step, work, home)
        Session(home, "next", lines.NOON_MS + MINUTE_MS).leave()
        usd = 1.5 * served(home, "output_tokens")
        assert (database.spent_usd(name), database.held_usd(name)) == (home.ledger_usd(), 0), step
        assert usd <= home.ledger_usd() <= usd + 1.5  # A request under way is an estimate.
        totals.add(usd)
        if not was_killed:
            break
    assert totals == {0, 1.5, 3}


def test_a_client_killed_around_a_tool_call_is_charged_once_if_the_tool_ran(
    tmp_path, fake, sending
):
    def work(home):
        session = Mortal(home, env=fake.env())
        call_id, _ = session.ask_tool(call_id=f"toolu_{home.root.name}")
        result = {"type": "tool_result", "tool_use_id": call_id, "content": "ok"}
        home.append(lines.record("user", session.now_ms, message={"content": [result]}))
        session.done(call_id)

    ran = []
    for step in itertools.count():
        home = Home(tmp_path / str(step))
        was_killed = killed_at(step, work, home)
        Session(home, "next", lines.NOON_MS + MINUTE_MS, fake.env())
        ran.append(served(home, "tool_result"))
        assert fake.spent["CREDITS"] == sum(ran), step
        if not was_killed:
            break
    assert set(ran) == {0, 1}
    assert "release" not in fake.posts


@contextlib.contextmanager
def lossy_proxy(database, loses):
    """Yields a port. Where `loses()`, the database does the work and the reply is cut off."""

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.socket(socket.AF_UNIX) as server:
                server.connect(str(database.folder / ".s.PGSQL.5432"))
                other, doomed = {server: self.request, self.request: server}, False
                while True:
                    source = select.select(list(other), [], [])[0][0]
                    data = source.recv(65536)
                    if not data or (doomed and source is server):
                        return
                    doomed = b"SELECT mcp_cost." in data and loses()
                    other[source].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward) as proxy:
        proxy.daemon_threads = True
        proxy.handle_error = lambda *_: None  # The database is down.
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield proxy.server_address[1]
        proxy.shutdown()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.thorough(but=["0"])
def test_lost_replies_and_database_crashes_lose_no_charge_and_double_none(
    home, database, sending, seed
):
    dice, name, lost = random.Random(seed), database.budget(1000), []

    def loses():
        lost.append(losing and dice.random() < 0.35)
        return lost[-1]

    with lossy_proxy(database, loses) as port:
        url = database.url("ana").rpartition("@")[0] + f"@127.0.0.1:{port}/postgres"
        home.configure(team={"url": url, "budget": name})
        losing = True
        session = Session(home)
        for n in range(25):
            session.now_ms += 2 * MINUTE_MS
            assert session.request(0.53) is None
            if dice.random() < 0.3:
                session.send("Stop")
            if n % 15 == 5:
                database.crash()
            elif n % 15 == 9:
                database.start()
        session.leave()
        losing = False
        Session(home, "next", session.now_ms + MINUTE_MS).leave()
    assert sum(lost) >= 3
    assert (database.spent_usd(name), database.held_usd(name)) == (13.25, 0)


@pytest.mark.parametrize("seed", range(2))
def test_lost_replies_from_cycles_lose_no_charge_and_double_none(home, fake, sending, seed):
    dice = random.Random(seed)
    for step in ("reservations", "commit", "release", "events"):
        fake.faults[step] = [dice.choice((cycles.DROP, None)) for _ in range(12)]
    session = Session(home, env=fake.env())
    for _ in range(30):
        session.now_ms += 3 * MINUTE_MS
        assert session.call() is None
        if dice.random() < 0.2:
            fake.expire_holds()
    fake.faults.clear()
    session.leave()
    assert (fake.spent["CREDITS"], fake.held(), session.outbox()) == (30, 0, [])
    assert set(fake.posts) == {"reservations", "commit", "release", "events"}
