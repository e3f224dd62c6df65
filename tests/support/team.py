"""Sessions on a team budget, with the background work done in this process."""

import itertools
import json
import os
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from mcp_cost.features.team import budgets, outbox, rounds
from tests.support import lines, rig
from tests.support.home import REPO, Home, costing
from tests.support.relay import Relay

_calls = itertools.count()


class Sending:
    """Stands in for `background.start`: the same work, finished before it returns."""

    def __init__(self):
        self.started = 0
        self.wrap = lambda backend: backend
        # Kept for the whole test, as a new connection would be most of each round's cost.
        self.backends, self.open = {}, ExitStack()

    def __call__(self, view, budget):
        self.started += 1
        outbox.retry_refused(view.db, budget.id, view.now_ms)
        began_ns = time.time_ns()
        key = (budget, os.getpid())
        if key not in self.backends:
            self.backends[key] = self.open.enter_context(rounds.backend_of(budget))
        backend = self.wrap(self.backends[key])
        rounds.deliver(view.db, budget.id, backend, view.prices, lambda: view.now_ms)
        rounds.conclude(view.db, budget, began_ns)


class Session(Relay):
    def send(self, name, **fields):
        self.reply = super().send(name, **fields)
        return self.reply

    def begin(self, agent=None, model=lines.MODEL):
        """A request that is held back stays in the queue."""
        return self.ask(agent, model).ticket, self.reply.get("refuse")

    def again(self, ticket, agent=None, model=lines.MODEL, **fields):
        """Ask once more for a request that was held back, when the guard said to."""
        self.now_ms += self.reply.get("wait_ms", 0)
        return self.send("Request", ticket=ticket, agent_id=agent, model=model, **fields)

    def request(self, usd, agent=None, model=lines.MODEL, **usage):
        """It waits as told, says no to a dialog, and has its answer cut at the cap."""
        ticket, _ = self.begin(agent, model)
        while "wait_ms" in self.reply or "ask" in self.reply:
            self.now_ms += 100_000 * ("other sessions" in self.reply["waiting"])  # Fewer polls.
            self.again(ticket, agent, model, **({"choice": None} if "ask" in self.reply else {}))
        if refusal := self.reply.get("refuse"):
            return refusal
        self.answer(ticket, usd, self.reply.get("cap"), agent, model, **usage)
        return None

    def answer(self, ticket, usd, cap, agent=None, model=lines.MODEL, **usage):
        if cap is None or round(usd * 100_000) <= cap:
            self.end(ticket, usd, agent, model, **usage)
            return
        self.total_usd += cap / 100_000
        cut = {"response": {"model": model, "output_tokens": cap}, "stop_reason": "max_tokens"}
        self.send("Response", ticket=ticket, agent_id=agent, **cut)

    def ask_tool(self, tool="Bash", call_id=None, **tool_input):
        """Ask to run a tool; return the call's id and the denial, if any."""
        call_id = call_id or f"toolu_{next(_calls)}"
        reply = self.send("PreToolUse", tool_name=tool, tool_use_id=call_id, tool_input=tool_input)
        return call_id, reply.get("deny")

    def done(self, *call_ids, response="ok", **fields):
        listed = [
            {
                "tool_name": "Bash",
                "tool_input": {"command": i},
                "tool_use_id": i,
                "tool_response": response,
            }
            for i in call_ids
        ]
        return self.send("PostToolBatch", tool_calls=listed, **fields)

    def call(self, tool="Bash", **tool_input):
        """One whole round. Returns the denial, or None if the tool ran."""
        call_id, denial = self.ask_tool(tool, **tool_input)
        self.last_round = self.done(call_id, response=denial or "ok")
        return denial

    def leave(self):
        self.send("Stop")
        self.send("SessionEnd")

    def outbox(self):
        view = self.view()
        return [job for one in budgets.every(view) for job in outbox.jobs(view.db, one.id)]

    def view(self):
        view = self.home.view(self.now_ms, self.session)
        view.env = self.env
        return view


def denial(answer):
    return answer.get("hookSpecificOutput", {}).get("permissionDecisionReason")


def files_holding(secret, folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    try:
        return [path.name for path in files if secret.encode() in path.read_bytes()]
    except FileNotFoundError:  # A worker left, and SQLite moved its log into a file already read.
        return files_holding(secret, folder)


def wipe(home):
    for suffix in ("", "-wal", "-shm"):
        os.unlink(home.paths.ledger + suffix)


def eventually(condition, seconds=60):
    """Wait for a detached process to bring something about."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)


class Receiver(ThreadingHTTPServer):
    """`with Receiver() as receiver:`. It keeps each post, and answers `statuses` first."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Keep)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.posts, self.statuses = [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def texts(self):
        return [json.loads(body)["text"] for _, _, body in self.posts]


class _Keep(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status == 200:
            self.server.posts.append((self.path, self.headers, body))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()


def check_out(folder, remote, branch="main"):
    for command in (["init", "-b", branch], ["remote", "add", "origin", remote]):
        git(folder, *command)


def git(folder, *command):
    env = {"PATH": os.defpath, "GIT_CONFIG_NOSYSTEM": "1"}
    who = ["-c", "user.name=a", "-c", "user.email=a@example.invalid"]
    subprocess.run(["git", *who, "-C", folder, *command], check=True, capture_output=True, env=env)


def throwaway_job(home, url, budget, scenario, *arguments, env=None, version=rig.PINNED):
    """`claude -p` as in a container: every process that it started dies the moment it exits."""
    team = {"MCP_COST_TEAM_URL": url, "MCP_COST_TEAM_BUDGET": budget}
    claude = [
        *("claude", "-p", "go", "--output-format", "json", "--plugin-dir", REPO),
        *("--model", lines.MODEL, "--permission-mode", "manual", "--allowedTools", "Bash,Agent"),
    ]
    container = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", '"$@"; exit $?', "sh"]
    return home.claude(
        scenario,
        env={"MCP_COST_PYTHON": sys.executable, **team, **(env or {})},
        program=[*container, *claude, *arguments],
        version=version,
        timeout=600,
    )


def race(folder, urls, budget):
    """Throwaway jobs that never finish, with answers of uneven sizes; one for each URL."""

    def job(seed):
        dice = random.Random(seed)
        costs = [dice.choice((0.02, 0.07, 0.15, 0.2, 0.6)) for _ in range(60)]
        script = [costing(usd, rig.bash(f"echo {n}")) for n, usd in enumerate(costs)]
        return throwaway_job(Home(Path(folder, str(seed))), urls[seed], budget, {"main": script})

    with ThreadPoolExecutor(len(urls)) as pool:
        return list(pool.map(job, range(len(urls))))
