"""A scratch home, and the ways a user or Claude Code would reach the product in it."""

import json
import subprocess
import sys
from contextlib import closing
from functools import cached_property
from pathlib import Path

import anyio

from mcp_cost import clock
from mcp_cost.apps import prices as app_prices
from mcp_cost.apps import reading
from mcp_cost.config import layers
from mcp_cost.controls.sessions import view_of
from mcp_cost.ledger import scan
from mcp_cost.ledger.db import connect
from mcp_cost.paths import Paths
from tests.support import lines, rig

REPO = Path(__file__).resolve().parents[2]
SHARED = REPO.parent / "shared"
DATA = REPO / "tests/data"
# Python 3.9 with nothing installed. The server cannot start on it, and the hooks must not care.
BARE_PYTHON = rig.TOOLS / "python3.9"
# By itself Claude Code waits two seconds for MCP servers, which a busy machine can miss.
AWAIT_SERVERS = {"CLAUDE_CODE_MCP_STARTUP_WAIT_MS": "60000"}
TOOL = "mcp__plugin_mcp-cost_cost__"
# In a tool call: the id of the child of this session's Claude Code that runs the guard.
WORKER = "$(pgrep -P $CLAUDE_PID -f 'guard/__main__.py worker')"
# Terminal steps: wait for the dialog at a limit, and close it.
DECLINE = ({"wait": r"1\. Stop here", "timeout": 60}, {"keys": ["Escape"]})


def costing(usd, *blocks, **options):
    """A scripted response that costs `usd` on `lines.MODEL`."""
    usage = {"input_tokens": 0, "output_tokens": round(usd * 100_000)}
    return rig.turn(*blocks, usage=usage, **options)


def runaway(usd, turns=30, **options):
    """A model that keeps calling tools. Each call differs, so it is no loop."""
    return [costing(usd, rig.bash(f"echo {n}"), **options) for n in range(turns)]


def served_usd(*runs):
    """What the scripted API served as `costing` responses, in dollars. The judge of every stop."""
    served = [r["usage"] for run in runs for r in run.requests if r["usage"]]
    return round(sum(u["output_tokens"] for u in served if not u["input_tokens"]) / 100_000, 6)


def told(request):
    """Everything the model was sent in one request, as text."""
    return json.dumps(request["body"]["messages"], ensure_ascii=False)


class Home:
    def __init__(self, root):
        self.root = Path(root)
        self.project = self.root / "project"
        self.claude_dir = self.root / "home/.claude"
        self.state = self.claude_dir / "mcp-cost"
        self.project.mkdir(parents=True, exist_ok=True)
        self.claude_dir.mkdir(parents=True, exist_ok=True)
        self.env = {
            "PATH": "/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            "TMPDIR": str(self.root),
            "HOME": str(self.root / "home"),
            "CLAUDE_CONFIG_DIR": str(self.claude_dir),
        }
        self.paths = Paths(self.env)

    def configure(self, **config):
        self.state.mkdir(exist_ok=True)
        (self.state / "config.json").write_text(json.dumps(config, indent=2))

    def limit(self, **limits):
        self.configure(limits=limits)

    def transcript(self, session=lines.SESSION, agent=None):
        name = f"{session}/subagents/agent-{agent}" if agent else session
        return self.claude_dir / f"projects/-demo/{name}.jsonl"

    def append(self, *records, session=lines.SESSION, agent=None):
        """Add records, or raw bytes, to a transcript."""
        path = self.transcript(session, agent)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.writelines(r if isinstance(r, bytes) else lines.encode(r) for r in records)

    @cached_property
    def db(self):
        return connect(self.paths.ledger, 0)

    def scan(self):
        prices = app_prices.load(self.paths, layers.load(self.paths, self.env))
        reading.read_all(self.db, prices, self.env, clock.now_ms(), readers=scan.in_processes)

    def view(self, now_ms, session=lines.SESSION):
        return view_of(self.db, self.paths, self.env, now_ms, session, str(self.project))

    def ledger_usd(self):
        with closing(connect(self.paths.ledger, 0)) as db:
            return db.execute("SELECT total(cost) FROM charges").fetchone()[0] / 1e8

    def unfinalised(self):
        """How many responses an older Claude Code logged with no final output count."""
        return self.db.execute("SELECT count(*) FROM charges WHERE NOT final").fetchone()[0]

    def cli(self, *arguments, env=None, input=None):
        """Run `mcp-cost` as a process."""
        command = [sys.executable, "-m", "mcp_cost", *map(str, arguments)]
        env = {**self.env, "PYTHONPATH": str(REPO), **(env or {})}
        return subprocess.run(
            command,
            env=env,
            cwd=self.project,
            input=input or "",
            capture_output=True,
            text=True,
            timeout=120,
        )

    def json(self, *arguments, **options):
        done = self.cli(*arguments, "--json", **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def event(self, name, session=lines.SESSION, **fields):
        place = {"transcript_path": str(self.transcript(session)), "cwd": str(self.project)}
        return {"hook_event_name": name, "session_id": session, **place, **fields}

    def hook(self, name, env=None, **fields):
        """Run one command hook as a process, on bare Python 3.9, and return its answer."""
        done = subprocess.run(
            ["sh", REPO / "hooks/run.sh", "hook", "claude-code", name],
            input=json.dumps(self.event(name, **fields)),
            env={**self.env, "MCP_COST_PYTHON": str(BARE_PYTHON), **(env or {})},
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout or "{}")

    def claude(
        self,
        scenario,
        *args,
        env=None,
        server=False,
        allow="Bash,Agent",
        model=lines.MODEL,
        **options,
    ):
        """Run the real Claude Code with the plugin. `server` also starts the MCP server."""
        python = sys.executable if server else BARE_PYTHON
        wait = AWAIT_SERVERS if server else {}
        env = {"TZ": "UTC", "MCP_COST_PYTHON": str(python), **wait, **(env or {})}
        allowed = f"{allow},{TOOL.removesuffix('__')}" if server else allow
        args = ["--model", model, "--permission-mode", "manual", "--allowedTools", allowed, *args]
        options.setdefault("plugin_dir", REPO)
        return rig.run(scenario, env=env, args=args, root=self.root, **options)

    def other_plugin(self, hooks, imports=""):
        """A plugin whose module registers these hooks. Returns its folder."""
        folder = self.root / "other"
        for name, text in {
            ".claude-plugin/plugin.json": '{"name": "other"}',
            "hooks/hooks.json": '{"modules": ["./other.js"]}',
            "hooks/other.js": f"{imports}\nexport const register = (on) => {{ {hooks} }}",
        }.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        return folder

    def mcp(self, talk, env=None, **client_options):
        """Run `async talk(client)` against the server over stdio, and return what it returns."""
        from mcp import Client, StdioServerParameters

        server = StdioServerParameters(
            command="sh",
            args=[str(REPO / "hooks/run.sh"), "cli", "serve"],
            env={**self.env, "MCP_COST_PYTHON": sys.executable, **(env or {})},
            cwd=self.project,
        )

        async def connected():
            async with Client(server, **client_options) as client:
                return await talk(client)

        return anyio.run(connected)


def tool_result(request):
    """The last tool result in a request, parsed as JSON."""
    listed = [m["content"] for m in request["body"]["messages"] if isinstance(m["content"], list)]
    content = [b for blocks in listed for b in blocks if b["type"] == "tool_result"][-1]["content"]
    text = content if isinstance(content, str) else content[0]["text"]
    return json.JSONDecoder().raw_decode(text)[0]
