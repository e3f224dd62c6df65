"""A plugin catalog on loopback."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def entry(**fields):
    counts = {"stargazers_count": 12, "plugins_count": 2}
    return {"owner": "acme", "repo_name": "tools", "description": "Lints.", **counts, **fields}


def reply(*entries):
    return json.dumps({"repos": entries, "pluginsCount": len(entries)}).encode()


@contextmanager
def catalog(body, status=200, pause_s=0, forever=False):
    """Yields the base URL, and the list of paths asked for."""
    asked, closing = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            asked.append(self.path)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(body)
                while forever and not closing.wait(pause_s):
                    self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            closing.set()
            server.shutdown()
