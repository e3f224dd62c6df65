"""A real PostgreSQL in a scratch folder. It listens on a Unix socket only, which also reaches
into the rig's network namespace."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import psycopg

from mcp_cost.features.team import admin
from mcp_cost.features.team.postgres import transaction
from mcp_cost.money import microcents
from tests.support.rig import TOOLS

PASSWORD = "hunter2-not-for-output"


def _programs():
    folders = [TOOLS / "postgres/bin", *sorted(Path("/usr/lib/postgresql").glob("*/bin"))[::-1]]
    initdb = shutil.which("initdb", path=os.pathsep.join([*map(str, folders), *os.get_exec_path()]))
    if not initdb:
        raise RuntimeError("PostgreSQL is missing: run scripts/setup-tests")
    return Path(initdb).resolve().parent


class Server:
    """`with Server() as server:`. The owner is trusted; members need their password."""

    def __init__(self, *settings):
        self.settings = ["max_connections=150", "shared_buffers=32MB", *settings]
        self.names = (f"budget{n}" for n in itertools.count())

    def __enter__(self):
        # Not pytest's folder: a socket's path is limited to about 100 bytes.
        self.folder = Path(tempfile.mkdtemp(prefix="pg-", dir="/tmp"))
        self.data = self.folder / "data"
        self.as_user = {"cwd": self.folder, "env": {"LC_ALL": "C"}}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.as_user.update(user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[])
        initdb = [_programs() / "initdb", "-U", "owner", "-E", "UTF8", "--no-sync", self.data]
        subprocess.run(initdb, check=True, capture_output=True, **self.as_user)
        (self.data / "pg_hba.conf").write_text("local all owner trust\nlocal all all password\n")
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.folder)

    def start(self):
        settings = [*self.settings, "listen_addresses=", f"unix_socket_directories={self.folder}"]
        command = [_programs() / "postgres", "-D", self.data, *(f"--{s}" for s in settings)]
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **self.as_user)
        deadline = time.monotonic() + 60
        while psycopg.pq.PGconn.ping(self.url().encode()) != psycopg.pq.Ping.OK:
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.crash()
                raise RuntimeError((self.folder / "log").read_text())
            time.sleep(0.02)

    def crash(self):
        """An immediate shutdown, so the next start recovers from the write-ahead log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def url(self, role="owner", database="postgres", password=PASSWORD):
        return f"postgresql://{role}:{password}@{quote(str(self.folder), safe='')}/{database}"

    def sql(self, statement, values=None, database="postgres"):
        with psycopg.connect(self.url(database=database), autocommit=True) as connection:
            cursor = connection.execute(statement, values)
            return cursor.fetchall() if cursor.description else None

    def admit(self, *members):
        self.sql(";".join(f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'" for name in members))
        with transaction(self.url()) as connection:
            admin.set_up(connection, members)

    def budget(self, month_usd, **columns):
        """Create a budget, and return its name."""
        name = next(self.names)
        with transaction(self.url()) as connection:
            admin.set_budget(connection, name, {"month_limit": microcents(month_usd), **columns})
        return name

    def spent_usd(self, budget):
        query = "SELECT coalesce(sum(amount), 0) FROM mcp_cost.{} WHERE budget = %s"
        charged, summed = (
            self.sql(query.format(table), (budget,)) for table in ("charges", "days")
        )
        assert charged == summed
        return int(charged[0][0]) / 1e8

    def held_usd(self, budget):
        query = """SELECT coalesce(sum(amount - drawn), 0) FROM mcp_cost.holds
            WHERE budget = %s AND NOT ended"""
        return int(self.sql(query, (budget,))[0][0]) / 1e8


class Bouncer:
    """`with Bouncer(server) as bouncer:`. A real PgBouncer, in transaction mode."""

    def __init__(self, server, *settings):
        self.server, self.settings = server, settings

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(dir=self.server.folder))
        self.folder.chmod(0o777)
        roles = self.server.sql("SELECT rolname FROM pg_roles WHERE rolcanlogin")
        (self.folder / "users").write_text("".join(f'"{r}" "{PASSWORD}"\n' for (r,) in roles))
        lines = [
            *("[databases]", f"* = host={self.server.folder} port=5432", "[pgbouncer]"),
            *("pool_mode = transaction", "default_pool_size = 8", "server_round_robin = 1"),
            *("auth_type = plain", f"auth_file = {self.folder}/users"),
            *(f"unix_socket_dir = {self.folder}", "listen_port = 5432", *self.settings),
        ]
        (self.folder / "ini").write_text("\n".join(lines))
        program = shutil.which(
            "pgbouncer", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
        )
        if not program:
            raise RuntimeError("PgBouncer is missing: run scripts/setup-tests")
        with open(self.folder / "log", "ab") as log:
            command = [program, self.folder / "ini"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **self.server.as_user)
        while "process up" not in (said := (self.folder / "log").read_text()):
            if self.process.poll() is not None:
                raise RuntimeError(said)
            time.sleep(0.02)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    url = Server.url
