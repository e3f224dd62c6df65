"""Run the real Codex CLI, Gemini CLI or OpenCode against a scripted API, offline.

    script = [shell("echo hi", output=50_000), shell("true", cached=900), say("done")]
    r = run("codex", script, root, wrapper=["mcp-cost", "run", "--"])
    r.usage                  # {model: {"requests": 3, "input": ..., ...}} as served
    r.requests[1]["body"]    # what the model was sent
    run("codex", [say("again")], root, args=RESUME["codex"])    # same root: resume
    run("gemini", script, root, config={"hooks": {...}})        # or write under root/home

Each run gets a network namespace holding only loopback, an empty environment, a scratch HOME and
a made-up key, so it cannot reach or bill anything. Needs Linux, `unshare` and Node 20.
The app and this environment's `mcp-cost` are on its PATH.

The API answers at URL as OpenAI Responses, Gemini or Anthropic Messages: one piece, no WebSocket,
no zstd. A response is cut at the request's output cap. A script that has run out answers "ok".
A list of turns is the script "main"; a dict names several. A request belongs to "compact" if it is
Codex's compaction, to "side" if it offers no tools (titles, routing), and to NAME if its user text
holds "[[script:NAME]]" (for subagents).
"""

import fcntl
import json
import os
import re
import shlex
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
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, ClassVar

Json = dict[str, Any]

TOOLS = Path(__file__).resolve().parents[2] / ".tools"
API_KEY = "made-up-key-for-the-scripted-server"
PORT = 8399  # Always free: each run has its own namespace.
URL = f"http://127.0.0.1:{PORT}"
VERSIONS = {"codex": "0.177.3", "gemini": "0.72.0", "opencode": "1.19.5"}
RESUME = {"codex": ["resume", "--last"], "gemini": ["--resume", "latest"], "opencode": ["-c"]}
DEFAULT_USAGE = {"input": 100, "cached": 0, "cache_write": 0, "output": 50, "reasoning": 0}
ROUTE_TO_PRO = '{"complexity_reasoning": "scripted", "complexity_score": 100}'  # Gemini's router


def say(text: str, **options: Any) -> Json:
    """A final answer. Every kind of turn takes these options:

    input, cached, cache_write, output, reasoning   token counts, none of which includes another
    wait      seconds before the response starts
    headers   extra response headers
    status    answer with this HTTP error instead (and `error`, its message or its fields)
    """
    return {"text": text, **options}


def shell(command: str, **options: Any) -> Json:
    """A call to whichever shell tool the request offers."""
    return {"shell": command, **options}


def tool(name: str, arguments: Json, **options: Any) -> Json:
    """A call to any other tool. Codex's namespaced tools are written "namespace.name"."""
    return {"tool": name, "arguments": arguments, **options}


def _responses(turn: Json, used: Json, cut: bool, body: Json, key: str) -> Iterator[Json]:
    item: Json = {"id": f"fc_{key}", "call_id": f"call_{key}", "status": "completed"}
    if _script_for(body) == "compact":
        item = {"id": f"cmp_{key}", "type": "compaction", "encrypted_content": "summary"}
    elif "shell" in turn and '"name": "exec"' in json.dumps(body):  # Codex's code mode: JavaScript.
        code = f"text(await tools.exec_command({json.dumps({'cmd': turn['shell']})}))"
        item |= {"type": "custom_tool_call", "name": "exec", "input": code}
    elif "text" in turn:
        part = {"type": "output_text", "text": turn["text"], "annotations": []}
        item = {"id": f"msg_{key}", "type": "message", "role": "assistant", "content": [part]}
    else:
        name, arguments = _call(turn, body)
        space, _, name = name.rpartition(".")
        item |= {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}
        item |= {"namespace": space} if space else {}
    prompt = used["input"] + used["cached"] + used["cache_write"]
    answer = used["output"] + used["reasoning"]
    cache = {"cached_tokens": used["cached"], "cache_write_tokens": used["cache_write"]}
    usage: Json = {"input_tokens": prompt, "output_tokens": answer, "total_tokens": prompt + answer}
    usage["input_tokens_details"] = cache
    usage["output_tokens_details"] = {"reasoning_tokens": used["reasoning"]}
    head = {"id": f"resp_{key}", "created_at": int(time.time()), "model": body["model"]}
    yield {"type": "response.created", "response": head}
    yield {"type": "response.output_item.added", "output_index": 0, "item": item}
    if item["type"] == "message":
        yield {"type": "response.output_text.delta", "item_id": item["id"], "delta": turn["text"]}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    status = "incomplete" if cut else "completed"
    why = {"reason": "max_output_tokens"} if cut else None
    end = {"status": status, "incomplete_details": why, "output": [item], "usage": usage}
    yield {"type": f"response.{status}", "response": head | end}


def _gemini(turn: Json, used: Json, cut: bool, body: Json, key: str) -> Iterator[Json]:
    part: Json = {"text": turn.get("text")}
    if "text" not in turn:
        name, arguments = _call(turn, body)
        part = {"functionCall": {"name": name, "args": arguments}}
    usage = {
        "promptTokenCount": used["input"] + used["cached"] + used["cache_write"],
        "cachedContentTokenCount": used["cached"],
        "candidatesTokenCount": used["output"],
        "thoughtsTokenCount": used["reasoning"],
        "totalTokenCount": sum(used.values()),
    }
    content = {"role": "model", "parts": [part]}
    candidate = {"content": content, "finishReason": "MAX_TOKENS" if cut else "STOP", "index": 0}
    yield {"candidates": [candidate], "usageMetadata": usage, "responseId": key}


def _messages(turn: Json, used: Json, cut: bool, body: Json, key: str) -> Iterator[Json]:
    if "text" in turn:
        block: Json = {"type": "text", "text": ""}
        delta, stop = {"type": "text_delta", "text": turn["text"]}, "end_turn"
    else:
        name, arguments = _call(turn, body)
        block = {"type": "tool_use", "id": f"toolu_{key}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        stop = "tool_use"
    usage = {
        "input_tokens": used["input"],
        "cache_read_input_tokens": used["cached"],
        "cache_creation_input_tokens": used["cache_write"],
        "output_tokens": used["output"] + used["reasoning"],
    }
    head = {"id": f"msg_{key}", "type": "message", "role": "assistant", "model": body["model"]}
    yield {"type": "message_start", "message": {**head, "usage": usage | {"output_tokens": 1}}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    ending = {"stop_reason": "max_tokens" if cut else stop}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


def _call(turn: Json, body: Json) -> tuple[str, Json]:
    if "tool" in turn:
        return turn["tool"], turn["arguments"]
    if '"name": "exec_command"' in json.dumps(body):
        return "exec_command", {"cmd": turn["shell"]}
    name = "run_shell_command" if "contents" in body else "bash"
    return name, {"command": turn["shell"], "description": "scripted"}


def _script_for(body: Json) -> str:
    items = body.get("input") or body.get("contents") or body.get("messages") or []
    if any(item.get("type") == "compaction_trigger" for item in items):
        return "compact"
    if not body.get("tools") and not any(item.get("tools") for item in items):
        return "side"
    if "Generate a concise, single-line task title" in json.dumps(items[-1:]):
        return "side"
    said = [i for i in items if i.get("role") == "user" or i.get("type") == "agent_message"]
    markers = re.findall(r"\[\[script:([\w-]+)\]\]", json.dumps(said))
    return markers[-1] if markers else "main"


FORMATS = {"/responses$": _responses, "[gG]enerateContent$": _gemini, "/messages$": _messages}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    scripts: dict[str, Iterator[Json]]
    requests: ClassVar[list[Json]] = []

    def log_message(self, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        self._record({}, None)
        self.send_error(426 if "upgrade" in self.headers else 404)  # 426: Codex turns to HTTP.

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        path = self.path.split("?")[0]
        events = next((f for pattern, f in FORMATS.items() if re.search(pattern, path)), None)
        record = self._record(body, _script_for(body) if events else None)
        if not events:
            return self.send_error(404)

        record["model"] = body.get("model") or path.split("/")[-1].split(":")[0]
        turn = next(self.scripts.get(record["script"], iter(())), None) or say("ok")
        if turn.get("text") == "ok" and "responseJsonSchema" in body.get("generationConfig", {}):
            turn = turn | {"text": ROUTE_TO_PRO}
        headers = turn.get("headers", {})
        time.sleep(turn.get("wait", 0))
        if "status" in turn:
            status, error = turn["status"], turn.get("error", "scripted")
            error = {"message": error} if isinstance(error, str) else error
            error = {"type": "invalid_request_error", "code": status, **error}
            return self._send(status, headers, json.dumps({"type": "error", "error": error}))

        used = {name: turn.get(name, count) for name, count in DEFAULT_USAGE.items()}
        cap = body.get("max_output_tokens") or body.get("max_tokens")
        cap = cap or body.get("generationConfig", {}).get("maxOutputTokens")
        if cut := bool(cap and used["output"] + used["reasoning"] > cap):
            used["reasoning"] = min(used["reasoning"], cap)
            turn, used["output"] = say("(cut short)"), cap - used["reasoning"]
        record["usage"] = used
        stream = list(events(turn, used, cut, body, uuid.uuid4().hex[:20]))
        if path.endswith(":generateContent"):
            return self._send(200, headers, json.dumps(stream[0]))
        names = (f"event: {e['type']}\n" if "type" in e else "" for e in stream)
        text = "".join(f"{name}data: {json.dumps(e)}\n\n" for name, e in zip(names, stream))
        return self._send(200, {"content-type": "text/event-stream", **headers}, text)

    def _record(self, body: Json, script: str | None) -> Json:
        record: Json = {"script": script, "method": self.command, "path": self.path, "usage": None}
        record.update(start=time.time(), headers=dict(self.headers), body=body)
        self.requests.append(record)
        return record

    def _send(self, status: int, headers: Json, text: str) -> None:
        self.send_response(status)
        usual = {"content-type": "application/json", "content-length": len(text)}
        for name, value in (usual | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())


@dataclass
class Run:
    root: Path  # holds home/ and project/; the caller removes it
    requests: list[Json]  # script, model, usage, start, method, path, headers, body
    others: list[Json]  # whatever else reached the server, such as a WebSocket upgrade
    returncode: int | None  # None after a timeout
    stdout: str
    stderr: str

    @property
    def usage(self) -> dict[str, dict[str, int]]:
        """Everything the server served, summed per model."""
        totals: dict[str, Counter[str]] = {}
        for r in filter(lambda r: r["usage"], self.requests):
            totals.setdefault(r["model"], Counter()).update({"requests": 1, **r["usage"]})
        return {model: dict(row) for model, row in totals.items()}


def program(app):
    """The pinned CLI, which scripts/setup-tests installs."""
    pattern = {
        "codex": "@openai/codex/vendor/*/bin/codex",
        "gemini": "@google/gemini-cli/bundle/gemini.js",
        "opencode": "opencode-linux-*/bin/opencode",
    }[app]
    return next((TOOLS / f"{app}-{VERSIONS[app]}/node_modules").glob(pattern))


def _setup(app: str, prompt: str, args: Sequence[str]) -> tuple[list[str], Json, str, Json]:
    """The arguments, environment, config file and config of a user who has a gateway at URL."""
    if app == "codex":
        argv = ["exec", "--skip-git-repo-check", "--json", *args, prompt]
        config: Json = {"openai_base_url": f"{URL}/v1", "approval_policy": "never"}
        config |= {"sandbox_mode": "danger-full-access", "analytics": {"enabled": False}}
        return argv, {"CODEX_API_KEY": API_KEY}, ".codex/config.toml", config
    if app == "gemini":
        argv = ["--yolo", "--skip-trust", "--output-format", "json", *args, "-p", prompt]
        env = {"GEMINI_API_KEY": API_KEY, "GOOGLE_GEMINI_BASE_URL": URL}
        config = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        config["privacy"] = {"usageStatisticsEnabled": False}
        return argv, env, ".gemini/settings.json", config
    env = {f"OPENCODE_DISABLE_{what}": "1" for what in ("AUTOUPDATE", "MODELS_FETCH")}
    env["npm_config_offline"] = "true"  # With a plugin, it waits for an npm install of its own.
    for provider in ("ANTHROPIC", "OPENAI"):
        env |= {f"{provider}_API_KEY": API_KEY, f"{provider}_BASE_URL": f"{URL}/v1"}
    argv = ["run", "--format", "json", *args, prompt]
    return argv, env, ".config/opencode/opencode.json", {"model": "anthropic/claude-sonnet-5-5"}


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value)


def run(
    app: str,
    script: Sequence[Json] | Mapping[str, Sequence[Json]],
    root: Path,
    *,
    wrapper: Sequence[str] = (),
    env: Mapping[str, str | None] | None = None,
    config: Json | None = None,
    prompt: str = "go",
    args: Sequence[str] = (),
    argv: Sequence[str] | None = None,
    steps: Sequence[Json] = (),
    timeout: float = 120,
) -> Run:
    """Run the CLI once, behind the command prefix `wrapper`, against `script`.

    env      added to the environment; None removes a variable
    config   top-level keys laid over the rig's user config; without it, an existing file is kept
    args     added to the usual arguments; `argv` replaces them, for subcommands
    steps    run it in tmux, taking these in turn: {"say": TEXT}, {"keys": [KEY]}, {"sh": COMMAND}
             or {"wait": PATTERN}. Then stdout is the screen after each, and returncode is None
             if a wait was in vain
    """
    root = Path(root).resolve()
    usual, variables, name, defaults = _setup(app, prompt, args)
    file = root / "home" / name
    for folder in (file.parent, root / "project", root / "tmp", root / "bin"):
        folder.mkdir(parents=True, exist_ok=True)
    if config is not None or not file.exists():
        keys = {k: v for k, v in (defaults | (config or {})).items() if v is not None}
        toml = "".join(f"{k} = {_toml(v)}\n" for k, v in keys.items())
        file.write_text(toml if app == "codex" else json.dumps(keys, indent=2))
    node = Path(shutil.which("node") or "/usr/bin/node").parent
    if not (root / "bin" / app).exists():
        (root / "bin" / app).symlink_to(program(app))
    path = f"{root}/bin:{Path(sys.executable).parent}:{node}:/usr/bin:/bin"
    variables |= {"PATH": path, "SHELL": "/bin/bash"}
    variables |= {"LANG": "C.UTF-8", "HOME": str(root / "home"), "TMPDIR": str(root / "tmp")}
    job = {
        "scripts": script if isinstance(script, Mapping) else {"main": script},
        "argv": [*map(str, wrapper), app, *(usual if argv is None else argv)],
        "env": {k: v for k, v in {**variables, **(env or {})}.items() if v is not None},
        "cwd": str(root / "project"),
        "timeout": timeout,
        "steps": steps,
    }
    unshare = [shutil.which("unshare") or "unshare", "-n" if os.geteuid() == 0 else "-rn"]
    if steps:  # Codex's terminal UI starts a daemon, which must end with the run.
        unshare += ["--pid", "--fork", "--mount-proc"]
    inner = subprocess.run(
        [*unshare, sys.executable, __file__],
        input=json.dumps(job),
        capture_output=True,
        text=True,
        env={},
    )
    if inner.returncode:
        raise RuntimeError(f"the run failed inside its network namespace:\n{inner.stderr}")
    return Run(root=root, **json.loads(inner.stdout))


def _headless(job: Json) -> Json:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        cli = subprocess.Popen(
            job["argv"],
            env=job["env"],
            cwd=job["cwd"],
            stdout=out,
            stderr=err,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            returncode = cli.wait(job["timeout"])
        except subprocess.TimeoutExpired:
            os.killpg(cli.pid, signal.SIGKILL)
            returncode = None
        out.seek(0)
        err.seek(0)
        return {"returncode": returncode, "stdout": out.read(), "stderr": err.read()}


def _in_a_terminal(job: Json) -> Json:
    def call(*command: str) -> str:
        done = subprocess.run(
            command, env=job["env"], cwd=job["cwd"], capture_output=True, text=True
        )
        return done.stdout + done.stderr

    tmux = ("tmux", "-S", os.path.join(job["env"]["TMPDIR"], "tmux"))
    screen = (*tmux, "capture-pane", "-p")
    call(*tmux, "new-session", "-d", "-x", "160", "-y", "50", shlex.join(job["argv"]) + "; cat")
    deadline, seen = time.monotonic() + job["timeout"], []
    try:
        for step in job["steps"]:
            if "say" in step:
                start = step["say"][:20]
                shown = call(*screen).count(start)
                call(*tmux, "send-keys", "-l", step["say"])
                until = time.monotonic() + 10  # A busy app reads its keys late, and all at once.
                while call(*screen).count(start) <= shown and time.monotonic() < until:
                    time.sleep(0.1)
                time.sleep(0.5)  # A quicker Enter is taken for part of a paste.
                call(*tmux, "send-keys", "Enter")
            if "keys" in step:
                call(*tmux, "send-keys", *step["keys"])
            while "wait" in step and not re.search(step["wait"], call(*screen)):
                if time.monotonic() > deadline:
                    return {"returncode": None, "stdout": "".join(seen), "stderr": call(*screen)}
                time.sleep(0.2)
            seen.append(call("sh", "-c", step["sh"]) if "sh" in step else call(*screen))
        return {"returncode": 0, "stdout": "".join(seen), "stderr": ""}
    finally:
        call(*tmux, "kill-server")


def _inside_namespace() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("refusing to run: this network namespace holds more than loopback")
    with socket.socket() as s:  # ip link set lo up
        fcntl.ioctl(s, 0x8914, struct.pack("16sH22x", b"lo", 0x41))
    job = json.load(sys.stdin)
    _Handler.scripts = {name: iter(turns) for name, turns in job["scripts"].items()}
    api = ThreadingHTTPServer(("127.0.0.1", PORT), _Handler)
    threading.Thread(target=api.serve_forever, daemon=True).start()
    outcome = _in_a_terminal(job) if job["steps"] else _headless(job)
    requests = [r for r in _Handler.requests if r["script"]]
    others = [r for r in _Handler.requests if not r["script"]]
    print(json.dumps({"requests": requests, "others": others, **outcome}))


if __name__ == "__main__":
    _inside_namespace()
