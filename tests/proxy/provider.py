"""A provider on loopback that speaks the proxy's three APIs and obeys a request's maximum."""

import gzip
import json
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MAXIMA = ("max_tokens", "max_output_tokens", "max_completion_tokens")


def messages(body, fresh, cached, output, cut):
    usage = {"input_tokens": fresh, "cache_read_input_tokens": cached, "output_tokens": output}
    why = {"stop_reason": "max_tokens" if cut else "end_turn"}
    head = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    head |= {"model": body["model"], "content": [], "usage": {**usage, "output_tokens": 1}}
    text = {"type": "text", "text": "hello"}
    return {**head, **why, "content": [text], "usage": usage}, [
        {"type": "message_start", "message": head},
        {"type": "content_block_start", "index": 0, "content_block": {**text, "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {**text, "type": "text_delta"}},
        {"type": "message_delta", "delta": why, "usage": {"output_tokens": output}},
        {"type": "message_stop"},
    ]


def responses(body, fresh, cached, output, cut):
    head = {"id": f"resp_{uuid.uuid4().hex}", "model": body["model"], "usage": None}
    usage = {"input_tokens": fresh + cached, "output_tokens": output}
    whole = head | {
        "status": "incomplete" if cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "output": [{"type": "message", "content": [{"type": "output_text", "text": "hello"}]}],
        "usage": {**usage, "input_tokens_details": {"cached_tokens": cached}},
    }
    return whole, [
        {"type": "response.created", "response": {**head, "status": "in_progress"}},
        {"type": "response.in_progress", "response": {**head, "status": "in_progress"}},
        {"type": "response.output_text.delta", "delta": "hello"},
        {"type": f"response.{whole['status']}", "response": whole},
    ]


def completions(body, fresh, cached, output, cut):
    head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "model": body["model"]}
    usage = {"prompt_tokens": fresh + cached, "completion_tokens": output * body.get("n", 1)}
    usage["prompt_tokens_details"] = {"cached_tokens": cached}
    end = {"index": 0, "finish_reason": "length" if cut else "stop"}
    deltas = ({"role": "assistant"}, {"content": "hel"}, {"content": "lo"})
    events = [{**head, "choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events.append({**head, "choices": [{**end, "delta": {}}]})
    if body.get("stream_options", {}).get("include_usage"):
        events.append({**head, "choices": [], "usage": usage})
    return {**head, "choices": [{**end, "message": {"content": "hello"}}], "usage": usage}, events


class Provider(ThreadingHTTPServer):
    """`script` has a dict for each answer: its `fresh`, `cached` and `output` tokens, a `status`,
    `headers`, other `events`, or a `gate` that the second half of the answer waits for."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.usual, self.count = [], {}, None
        self.requests, self.served = [], []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # A caller hung up.


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def do_POST(self):
        data, server = self.rfile.read(int(self.headers.get("content-length", 0))), self.server
        server.requests.append({"path": self.path, "headers": self.headers, "data": data})
        name = self.path.partition("?")[0].rpartition("/")[2]
        if name.endswith("_tokens"):
            return self.answer(200 if server.count else 404, {"input_tokens": server.count})
        api = {one.__name__: one for one in (messages, responses, completions)}.get(name)
        if not api:
            return self.answer(200, {"data": []})
        turn = server.script.pop(0) if server.script else server.usual
        if "status" in turn:
            return self.answer(turn["status"], {"error": "scripted"}, turn.get("headers", {}))
        body = json.loads(gzip.decompress(data) if self.headers["content-encoding"] else data)
        most = min((body[name] for name in MAXIMA if body.get(name)), default=128_000)
        wanted = turn.get("output", 100)
        used = (turn.get("fresh", 10), turn.get("cached", 0), min(wanted, most))
        server.served.append(used)
        whole, events = api(body, *used, wanted > most)
        events = turn.get("events", events)
        if not body.get("stream"):
            turn.get("gate") and turn["gate"].wait(60)
            return self.answer(200, whole | turn.get("instead", {}), turn.get("headers", {}))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        with suppress(OSError):
            for n, event in enumerate(events):
                name = f"event: {event['type']}\n" if "type" in event else ""
                text = f"{name}data: {json.dumps(event)}\n\n".encode()
                if n == 3 and "gate" in turn:
                    turn["gate"].wait(60)
                for piece in [text[:20], text[20:]] * (turn.get("repeat", 1) if n == 2 else 1):
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            self.wfile.write(b"0\r\n\r\n")
        return None

    do_GET = do_POST

    def answer(self, status, body, headers=()):
        data = json.dumps(body).encode()
        self.send_response(status)
        usual = {"content-type": "application/json", "content-length": len(data)}
        for name, value in (usual | dict(headers)).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)
