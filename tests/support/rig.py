"""Run the real Claude Code CLI against a scripted Messages API, offline.

    from tests.support import rig

    r = rig.run(
        {
            "main": [
                rig.turn(rig.bash("echo hi"), usage={"output_tokens": 50_000}),
                rig.turn(rig.agent("worker")),        # starts the script "worker"
                rig.turn("done"),
            ],
            "worker": [rig.turn(rig.bash("true")), rig.turn("worker done")],
        },
        plugin_dir="path/to/plugin",
        args=["--model", "sonnet", "--allowedTools", "Bash,Agent"],
        env={"MY_LIMIT": "0.50"},
    )
    r.scripts                    # ["main", "main", "worker", "worker", "main"]
    r.usage                      # {model: {"input_tokens": ..., ...}} as served
    r.result["total_cost_usd"]   # the CLI's own --output-format json result
    r.requests[1]["body"]        # what the model was sent
    r.transcripts                # the .jsonl files the CLI wrote

    # Resume: reuse the scratch root.
    rig.run({"main": [rig.turn("again")]}, root=r.root, args=["--continue"])

    # Interactive (needs tmux): pass steps instead of a prompt.
    r = rig.run({}, steps=[{"say": "hello"}, {"wait": "● ok"}, {"snap": "end"}])
    r.screens["end"]

    # Subcommands: prompt=None passes args through untouched.
    rig.run({}, prompt=None, args=["plugin", "validate", "path/to/plugin"]).stdout

Each run gets a network namespace holding only loopback, an empty environment,
a scratch HOME and a made-up API key, so it cannot reach or bill anything.
Needs Linux, `unshare`, and the pinned CLIs that scripts/setup-tests installs.
Interactive runs start in auto mode, which this server cannot answer for: pass
"--permission-mode", "manual". The CLI retries a 400, so script it five times.

A scenario maps script names to lists of turns, served in order; a script that
has run out answers "ok". A request belongs to:
  "compact"  if it asks for a conversation summary,
  "side"     if it is a title, WebSearch, /btw or prompt-suggestion call,
  NAME       if its first user message holds "[[script:NAME]]" (see agent()),
  "main"     otherwise.

A response is cut at the request's max_tokens, as the API cuts it, and a
max_tokens that the API documents as invalid gets a 400 (see _invalid). With
`cache=True`, the input side of each usage comes from the request itself, by the
prompt cache's documented rules (see PromptCache), and a request that allows one
token of output belongs to the script "ping".
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[2] / ".tools"
PINNED = "2.1.358"
OLDER = ("2.1.290", "2.1.220")
API_KEY = "sk-ant-made-up-key-for-the-scripted-server"
CACHE_SECONDS = {"5m": 300, "1h": 3600}
DEFAULT_USAGE = {
    "input_tokens": 100,
    "output_tokens": 50,
    "cache_read_input_tokens": 0,
    "cache_creation_input_tokens": 0,
}

# --- Writing scenarios -------------------------------------------------------


def turn(*blocks, **options):
    """One model response. Blocks are strings (text) or content-block dicts.

    usage    merged over DEFAULT_USAGE; output_tokens is 1 until message_delta
    beat     [offset, period]: answer at the next such second, so that several runs take turns
    delay    seconds between content blocks
    tail     seconds between the last block and message_delta (the final usage)
    wait     seconds before the response starts
    headers  extra response headers
    status   answer with this HTTP error instead (and `error`, its message)
    model    model id to report, if not the one asked for
    whole    if max_tokens cuts it, keep its blocks: the cut fell in the last one
    """
    content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
    return {"content": content, **options}


def tool(name, /, **tool_input):
    return {"type": "tool_use", "name": name, "input": tool_input}


def bash(command, **more):
    return tool("Bash", command=command, **more)


def agent(script, background=False, **more):
    """An Agent call whose subagent is answered from the named script."""
    defaults = {"description": script, "subagent_type": "general-purpose"}
    prompt = f"[[script:{script}]]"
    return tool("Agent", prompt=prompt, run_in_background=background, **{**defaults, **more})


# --- The scripted Messages API -----------------------------------------------


def _text(message):
    content = message.get("content", "")
    if isinstance(content, str):
        return content
    return "\n".join(b.get("text", "") for b in content)


class PromptCache:
    """Bills a prompt by Anthropic's prompt-caching guide, at four characters a token.

    An entry is written at each breakpoint, found from up to 20 blocks later, and kept by a read.
    The guide does not say what a change of lifetime does, so here it misses.
    """

    LOOKBACK = 20

    def __init__(self):
        self.expiry = {}

    def bill(self, body, now):
        digest = hashlib.sha256(body["model"].encode())
        prefixes, marks, tokens = [], [], 0
        for block in self._blocks(body):
            if mark := block.pop("cache_control", None):
                marks.append((len(prefixes), mark.get("ttl", "5m")))
            text = json.dumps(block, sort_keys=True)
            digest.update(text.encode())
            tokens += len(text) // 4
            prefixes.append((digest.hexdigest(), tokens))

        read, written = 0, {"5m": 0, "1h": 0}
        for end, ttl in marks:
            for key, size in prefixes[max(0, end - self.LOOKBACK) : end + 1]:
                if self.expiry.get((key, ttl), 0) > now:
                    self.expiry[key, ttl] = now + CACHE_SECONDS[ttl]
                    read = max(read, size)
        covered = read
        for end, ttl in marks:
            key, size = prefixes[end]
            self.expiry[key, ttl] = now + CACHE_SECONDS[ttl]
            written[ttl] += max(0, size - covered)
            covered = max(covered, size)
        return {
            "input_tokens": tokens - covered,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": sum(written.values()),
            "cache_creation": {f"ephemeral_{ttl}_input_tokens": n for ttl, n in written.items()},
        }

    @staticmethod
    def _blocks(body):
        def listed(content):
            return [{"type": "text", "text": content}] if isinstance(content, str) else content

        yield from (dict(t) for t in body.get("tools", []) if not t.get("defer_loading"))
        for block in listed(body.get("system", [])):
            if not block["text"].startswith("x-anthropic-billing-header"):
                yield dict(block)
        for message in body["messages"]:
            yield from ({**block, "role": message["role"]} for block in listed(message["content"]))


def _script_for(body):
    users = [_text(m) for m in body.get("messages", []) if m["role"] == "user"] or [""]
    if "create a detailed summary of" in users[-1]:
        return "compact"
    if {t.get("name") for t in body.get("tools", [])} <= {"web_search"}:
        return "side"
    if "[SUGGESTION MODE" in users[-1] or "This is a side question" in users[-1]:
        return "side"
    marker = re.search(r"\[\[script:([\w-]+)\]\]", users[0])
    return marker.group(1) if marker else "main"


def _invalid(body, betas):
    """Why the API would refuse this request's max_tokens, if it would."""
    model, most = body["model"], body["max_tokens"]
    if most > (64_000 if "-4-5" in model else 128_000):
        return f"max_tokens {most} is more than {model} allows"
    interleaved = "interleaved-thinking" in betas and "haiku" not in model
    if (body.get("thinking") or {}).get("budget_tokens", 0) >= most and not interleaved:
        return "`max_tokens` must be greater than `thinking.budget_tokens`"
    return None


class ScriptedAPI(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, scenario, cache=False):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.cache = PromptCache() if cache else None
        self.scripts = {name: iter(turns) for name, turns in scenario.items()}
        self.requests = []
        self.lock = threading.Lock()


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_GET(self):
        self.send_error(404)

    do_HEAD = do_GET

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        path = self.path.split("?")[0]
        if vertex := re.search(r"/models/(claude-.+):(stream)?[rR]awPredict$", path):
            path, body["model"] = "/v1/messages", vertex[1]
        if path == "/v1/messages/count_tokens":
            return self._json(200, {"input_tokens": 100})
        if path != "/v1/messages":
            return self.send_error(404)

        script = "ping" if self.server.cache and body["max_tokens"] <= 1 else _script_for(body)
        record = {"script": script, "start": time.time(), "usage": None, "complete": False}
        invalid = _invalid(body, self.headers.get("anthropic-beta", ""))
        with self.server.lock:
            if invalid:
                step = turn(status=400, error=invalid)
            else:
                step = next(self.server.scripts.get(script, iter(())), None) or turn("ok")
            self.server.requests.append(record)
        key = uuid.uuid4().hex[:20]
        model = step.get("model", body["model"])
        record.update(id=f"msg_{key}", model=model, headers=dict(self.headers), body=body)
        headers = {"request-id": f"req_{key}", **step.get("headers", {})}
        time.sleep(step.get("wait", 0))
        if "beat" in step:
            time.sleep((step["beat"][0] - time.time()) % step["beat"][1])
        if "status" in step:
            error = {"type": "invalid_request_error", "message": step.get("error", "scripted")}
            return self._json(step["status"], {"type": "error", "error": error}, headers)

        content = [
            {"id": f"toolu_{key}_{i}", **b} if b["type"] == "tool_use" else b
            for i, b in enumerate(step["content"])
        ]
        record["usage"] = {**DEFAULT_USAGE, **step.get("usage", {})}
        if self.server.cache:
            with self.server.lock:
                record["usage"].update(self.server.cache.bill(body, time.time()))
        stop_reason = "tool_use" if any(b["type"] == "tool_use" for b in content) else "end_turn"
        if record["usage"]["output_tokens"] > body["max_tokens"]:
            record["usage"]["output_tokens"] = body["max_tokens"]
            content = content if step.get("whole") else [{"type": "text", "text": "(cut short)"}]
            stop_reason = "max_tokens"
        message = {
            "id": record["id"],
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": content,
            "stop_reason": stop_reason,
            "stop_sequence": None,
            "usage": record["usage"],
        }
        try:
            if body.get("stream"):
                self._stream(message, step, headers)
            else:
                self._json(200, message, headers)
            record["complete"] = True
        except OSError:
            pass  # The CLI hung up mid-response.
        record["end"] = time.time()
        return None

    def _begin(self, status, content_type, headers):
        self.send_response(status)
        for name, value in {"content-type": content_type, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _json(self, status, payload, headers=None):
        self._begin(status, "application/json", headers or {})
        self.wfile.write(json.dumps(payload).encode())

    def _event(self, kind, **fields):
        self.wfile.write(
            f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()
        )

    def _stream(self, message, step, headers):
        self._begin(200, "text/event-stream", headers)
        usage = message["usage"]
        early = {k: v for k, v in usage.items() if k not in ("server_tool_use", "iterations")}
        opening = {"content": [], "stop_reason": None, "usage": {**early, "output_tokens": 1}}
        self._event("message_start", message={**message, **opening})
        for index, block in enumerate(message["content"]):
            if index:
                time.sleep(step.get("delay", 0))
            if block["type"] == "tool_use":
                start = {**block, "input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            elif block["type"] == "text":
                start = {**block, "text": ""}
                delta = {"type": "text_delta", "text": block["text"]}
            else:
                start, delta = block, None
            self._event("content_block_start", index=index, content_block=start)
            if delta:
                self._event("content_block_delta", index=index, delta=delta)
            self._event("content_block_stop", index=index)
        time.sleep(step.get("tail", 0))
        stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        self._event("message_delta", delta=stop, usage=usage)
        self._event("message_stop")


# --- Running the CLI ---------------------------------------------------------


@dataclass
class Run:
    root: Path  # holds home/ (with .claude/) and project/; the caller removes it
    requests: list  # script, id, model, usage, start, end, complete, headers, body
    returncode: int | None  # None for interactive runs and after a timeout
    stdout: str
    stderr: str
    screens: dict  # interactive runs: one capture per "snap" step

    @property
    def scripts(self):
        return [r["script"] for r in self.requests]

    @property
    def usage(self):
        """Everything the server served, summed per model (nested counts flattened)."""
        totals = {}
        for r in filter(lambda r: r["usage"], self.requests):
            u = r["usage"]
            row = totals.setdefault(r["model"], {})
            flat = {
                "requests": 1,
                **u,
                **u.get("cache_creation", {}),
                **u.get("server_tool_use", {}),
            }
            for name, count in flat.items():
                if isinstance(count, int):
                    row[name] = row.get(name, 0) + count
        return totals

    @property
    def result(self):
        """The CLI's last JSON output line, or None."""
        try:
            return json.loads(self.stdout.strip().splitlines()[-1])
        except (IndexError, ValueError):
            return None

    @property
    def transcripts(self):
        return sorted((self.root / "home/.claude/projects").rglob("*.jsonl"))


def run(
    scenario,
    plugin_dir=None,
    env=None,
    *,
    prompt="go",
    args=(),
    steps=None,
    settings=None,
    root=None,
    version=PINNED,
    program=None,
    also=(),
    timeout=120,
    cache=False,
):
    """Run the CLI once against `scenario` and return a Run.

    program   run this command instead of the CLI, which is then `claude` on its PATH
    also      shell commands run beside it, in the same namespace (a server, a second CLI)
    settings  written to the scratch user settings.json first
    steps     drive the terminal UI instead of `-p`; each step is one of
              {"say": text} {"keys": [tmux key names]} {"sleep": seconds}
              {"wait": regex, "timeout": seconds} {"snap": name} {"sh": command}
              A "wait" that times out adds the screen "timeout:<regex>" and goes on.
    """
    claude = TOOLS / f"claude-{version}/node_modules/.bin/claude"
    if not claude.exists():
        raise RuntimeError(f"Claude Code {version} is missing: run scripts/setup-tests")
    root = Path(root or tempfile.mkdtemp(prefix="rig-")).resolve()
    config, project = root / "home/.claude", root / "project"
    for folder in (config, project, root / "tmp"):
        folder.mkdir(parents=True, exist_ok=True)
    if settings is not None:
        (config / "settings.json").write_text(json.dumps(settings, indent=2))
    if not (config / ".claude.json").exists():  # First-run answers for the scratch home.
        (config / ".claude.json").write_text(
            json.dumps(
                {
                    "hasCompletedOnboarding": True,
                    "customApiKeyResponses": {"approved": [API_KEY[-20:]], "rejected": []},
                    "projects": {str(project): {"hasTrustDialogAccepted": True}},
                }
            )
        )

    argv = [str(claude)]
    if steps is None and prompt is not None:
        argv += ["-p", prompt] + ([] if "--output-format" in args else ["--output-format", "json"])
    if plugin_dir:
        argv += ["--plugin-dir", str(Path(plugin_dir).resolve())]
    job = {
        "scenario": scenario,
        "cache": cache,
        "argv": [str(a) for a in program or (*argv, *args)],
        "also": list(also),
        "steps": steps,
        "timeout": timeout,
        "root": str(root),
        "env": {
            "PATH": f"{claude.parent}:/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "HOME": str(root / "home"),
            "TMPDIR": str(root / "tmp"),
            "CLAUDE_CONFIG_DIR": str(config),
            "ANTHROPIC_API_KEY": API_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            **(env or {}),
        },
    }
    unshare = [shutil.which("unshare") or "unshare", "-n" if os.geteuid() == 0 else "-rn"]
    inner = subprocess.run(
        [*unshare, sys.executable, "-P", __file__],
        input=json.dumps(job),
        capture_output=True,
        text=True,
        env={},
    )
    if inner.returncode:
        raise RuntimeError(f"the run failed inside its network namespace:\n{inner.stderr}")
    return Run(root=root, **json.loads(inner.stdout))


def _headless(job, env, cwd):
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        cli = subprocess.Popen(
            job["argv"],
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
        try:
            returncode = cli.wait(job["timeout"])
        except subprocess.TimeoutExpired:
            os.killpg(cli.pid, signal.SIGKILL)
            cli.wait()
            returncode = None
        out.seek(0)
        err.seek(0)
        return {"returncode": returncode, "stdout": out.read(), "stderr": err.read(), "screens": {}}


def _interactive(job, env, cwd):
    screens = {}

    def tmux(*words):
        # A relative socket path, because an absolute one may pass the limit of 108 bytes.
        command = ["tmux", "-f", "/dev/null", "-S", "../tmux.sock", *words]
        return subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True).stdout

    def wait(pattern, seconds):
        deadline = time.monotonic() + seconds
        while not re.search(pattern, screen := tmux("capture-pane", "-p", "-J")):
            if time.monotonic() > deadline:
                screens[f"timeout:{pattern}"] = screen
                return
            time.sleep(0.1)

    tmux("new-session", "-d", "-x", env.get("COLUMNS", "160"), "-y", "70", *job["argv"])
    try:
        wait("❯", 60)
        time.sleep(1)
        for step in job["steps"]:
            if "say" in step:
                tmux("send-keys", "-l", step["say"])
                time.sleep(0.5)
                tmux("send-keys", "Enter")
            elif "keys" in step:
                tmux("send-keys", *step["keys"])
            elif "wait" in step:
                wait(step["wait"], step.get("timeout", 40))
            elif "snap" in step:
                screens[step["snap"]] = tmux("capture-pane", "-p", "-J")
            elif "sh" in step:
                quietly = {"capture_output": True, "timeout": job["timeout"]}
                subprocess.run(step["sh"], shell=True, env=env, cwd=cwd, **quietly)
            else:
                time.sleep(step["sleep"])
    finally:
        tmux("kill-server")  # This run's private server only.
        time.sleep(0.5)
    return {"returncode": None, "stdout": "", "stderr": "", "screens": screens}


def _inside_namespace():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("refusing to run: this network namespace holds more than loopback")
    with socket.socket() as s:  # ip link set lo up
        fcntl.ioctl(s, 0x8914, struct.pack("16sH22x", b"lo", 0x41))
    job = json.load(sys.stdin)
    api = ScriptedAPI(job["scenario"], job["cache"])
    threading.Thread(target=api.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{api.server_port}"
    env = {**job["env"], "ANTHROPIC_BASE_URL": url, "ANTHROPIC_VERTEX_BASE_URL": url}
    drive = _headless if job["steps"] is None else _interactive
    cwd = f"{job['root']}/project"
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    others = [
        subprocess.Popen(command, shell=True, env=env, cwd=cwd, start_new_session=True, **quiet)
        for command in job["also"]
    ]
    try:
        outcome = drive(job, env, cwd)
    finally:
        for other in others:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(other.pid, signal.SIGTERM)
            other.wait()
    print(json.dumps({"requests": [dict(r) for r in api.requests], **outcome}))


if __name__ == "__main__":
    _inside_namespace()
