"""A stand-in for a Cycles server, on loopback, with one budget for each unit.

It keeps every exchange, and `violations` checks them against the protocol's OpenAPI file.
Run by path, it serves on a given port and saves its exchanges, for use inside the rig's namespace.
"""

import contextlib
import json
import re
import sys
import threading
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

SPEC = Path(__file__).resolve().parents[3] / "shared/data/cycles-protocol-v0.yaml"
API_KEY = "cyc_made_up_key"
SCOPE = "tenant:acme"
USD = "USD_MICROCENTS"
DROP, HANG, DRIP = "drop", "hang", "drip"


def environment(port, **variables):
    base = {"BASE_URL": f"http://127.0.0.1:{port}", "API_KEY": API_KEY, "DEFAULT_TENANT": "acme"}
    return {f"CYCLES_{name}": str(value) for name, value in {**base, **variables}.items()}


def error(status, code):
    return status, {"error": code, "message": "scripted", "request_id": "req_1"}


class Fake(ThreadingHTTPServer):
    """`faults` maps the last word of a path to what happens to its next requests, in turn:
    DROP (done, but the reply is lost), HANG, DRIP, or a status, a body and perhaps headers."""

    daemon_threads = True

    def __init__(self, port=0, allocated=None, caps=None, log=None):
        super().__init__(("127.0.0.1", port), _Handler)
        self.allocated = {"CREDITS": 100, **(allocated or {})}
        self.caps, self.log, self.over_limit = caps, log, False
        self.spent = dict.fromkeys(("CREDITS", "TOKENS", USD), 0)
        self.holds, self.replies, self.faults, self.exchanges = {}, {}, {}, []
        self.lock, self.closing = threading.Lock(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def env(self, **variables):
        return environment(self.server_port, **variables)

    def held(self, unit="CREDITS"):
        active = [hold["estimate"] for hold in self.holds.values() if hold["status"] == "ACTIVE"]
        return sum(money["amount"] for money in active if money["unit"] == unit)

    def expire_holds(self):
        for hold in self.holds.values():
            hold["status"] = hold["status"].replace("ACTIVE", "EXPIRED")

    @property
    def posts(self):
        return steps(self.exchanges)

    def answer(self, path, query, body):
        if path == "/v1/balances":
            # One row a page, so that a client must follow the cursor.
            rows, at = self._balances(), int(query.get("cursor", 0))
            more = {"has_more": True, "next_cursor": str(at + 1)} if rows[at + 1 :] else {}
            return 200, {"balances": rows[at : at + 1], **more}
        key = (path.rpartition("/")[2], body["idempotency_key"])
        if key in self.replies:
            earlier, (status, reply) = self.replies[key]
            if earlier != (path, body):
                return error(409, "IDEMPOTENCY_MISMATCH")
            ended = self.holds.get(reply.get("reservation_id"), {}).get("status", "ACTIVE")
            return status, reply if ended == "ACTIVE" else {**reply, "remaining_ttl_ms": 0}
        status, reply = self._apply(path, body)
        if status < 300:
            reply["balances"] = self._balances()
            self.replies[key] = ((path, body), (status, reply))
        return status, reply

    def _apply(self, path, body):
        money = body.get("estimate") or body.get("actual")
        if money and money["unit"] not in self.allocated:
            return error(400, "UNIT_MISMATCH")
        if path == "/v1/reservations":
            return self._reserve(body)
        if path == "/v1/events":
            return 201, {"status": "APPLIED", "event_id": "evt_1", "charged": self._charge(money)}
        hold = self.holds.get(path.split("/")[3])
        if hold is None:
            return error(404, "NOT_FOUND")
        if hold["status"] == "EXPIRED":
            return error(410, "RESERVATION_EXPIRED")
        if hold["status"] != "ACTIVE":
            return error(409, "RESERVATION_FINALIZED")
        hold["status"] = "COMMITTED" if money else "RELEASED"
        result = {"charged": self._charge(money)} if money else {"released": hold["estimate"]}
        return 200, {"status": hold["status"], **result}

    def _reserve(self, body):
        money = body["estimate"]
        if self.over_limit:
            return error(409, "OVERDRAFT_LIMIT_EXCEEDED")
        if money["amount"] > self._remaining(money["unit"]):
            return error(409, "BUDGET_EXCEEDED")
        name = f"rsv_{len(self.holds)}"
        self.holds[name] = {"estimate": money, "status": "ACTIVE"}
        return 200, {
            **(
                {"decision": "ALLOW_WITH_CAPS", "caps": self.caps}
                if self.caps
                else {"decision": "ALLOW"}
            ),
            "reservation_id": name,
            "reserved": money,
            "affected_scopes": [SCOPE],
            "expires_at_ms": round(time.time() * 1000) + body["ttl_ms"],
            "remaining_ttl_ms": body["ttl_ms"],
        }

    def _charge(self, money):
        """The default overage policy: no more than remains."""
        amount = min(money["amount"], max(0, self._remaining(money["unit"])))
        self.spent[money["unit"]] += amount
        return {**money, "amount": amount}

    def _remaining(self, unit):
        return self.allocated[unit] - self.spent[unit] - self.held(unit)

    def _balances(self):
        def row(scope, unit, **amounts):
            money = {name: {"unit": unit, "amount": n} for name, n in amounts.items()}
            return {"scope": scope.rpartition("/")[2], "scope_path": scope, **money}

        own = [
            row(
                SCOPE,
                unit,
                allocated=allocated,
                spent=self.spent[unit],
                reserved=self.held(unit),
                remaining=self._remaining(unit),
            )
            | {"is_over_limit": self.over_limit}
            for unit, allocated in self.allocated.items()
        ]
        return [row(f"{SCOPE}/app:another", "CREDITS", allocated=9, remaining=0), *own]


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        fake, url = self.server, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        exchange = {"path": url.path, "query": dict(parse_qsl(url.query)), "body": body}
        with fake.lock:
            fake.exchanges.append(exchange)
            fault = (fake.faults.get(url.path.rpartition("/")[2]) or [None]).pop(0)
            if self.headers.get("X-Cycles-API-Key") != API_KEY:
                exchange["reply"] = error(401, "UNAUTHORIZED")
            elif fault in (None, DROP):
                exchange["reply"] = fake.answer(url.path, exchange["query"], body)
            if fake.log:
                with open(fake.log, "a") as log:
                    print(json.dumps(exchange), file=log)
        with contextlib.suppress(OSError):
            if fault == HANG:
                fake.closing.wait()
            elif fault == DRIP:
                self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n")
                while not fake.closing.wait(0.02):
                    self.wfile.write(b" ")
            elif fault != DROP:
                self._reply(*(fault or exchange["reply"]))

    do_GET = do_POST

    def _reply(self, status, body, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)


def steps(exchanges):
    """The POSTs, each by the last word of its path."""
    return [exchange["path"].rpartition("/")[2] for exchange in exchanges if exchange["body"]]


@cache
def _spec():
    import yaml

    return yaml.load(SPEC.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def violations(exchanges):
    """What the spec forbids in the requests, and in the replies that were not scripted faults."""
    from jsonschema import Draft202012Validator

    def resolved(node):
        if "$ref" not in node:
            return node
        _, section, kind, name = node["$ref"].split("/")
        return _spec()[section][kind][name]

    def faults(value, described):
        schema = resolved(described)["content"]["application/json"]["schema"]
        validator = Draft202012Validator({**schema, "components": _spec()["components"]})
        return [fault.message for fault in validator.iter_errors(value)]

    found = []
    for exchange in exchanges:
        path = re.sub(r"(?<=reservations/)[^/]+", "{reservation_id}", exchange["path"])
        operation = _spec()["paths"][path]["post" if exchange["body"] else "get"]
        known = {resolved(parameter)["name"] for parameter in operation["parameters"]}
        found += [f"unknown parameter {name}" for name in exchange["query"] if name not in known]
        if exchange["body"]:
            found += faults(exchange["body"], operation["requestBody"])
        if "reply" in exchange:
            status, reply = exchange["reply"]
            found += faults(reply, operation["responses"][str(status)])
    return found


if __name__ == "__main__":
    Fake(**json.loads(sys.argv[1])).serve_forever()
