"""A proxy for the life of one job: it holds requests that no hook sees.

This is `run`'s side of it. The proxy is a process of its own, so that it loads while the job does,
and so that it still settles what is in flight if `run` is killed.
"""

from __future__ import annotations

import json
import os
import socket
import subprocess
import sys
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from mcp_cost.errors import UserError

HOST = "127.0.0.1"
# Each provider's SDKs read this variable, and go to this address without it.
BASE_URLS = {
    "anthropic": ("ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    "openai": ("OPENAI_BASE_URL", "https://api.openai.com/v1"),
}
_ENDS_WITHIN_S = 30


class Served(NamedTuple):
    """What the proxy did. It does not come by the ledger, which may be what failed."""

    sessions: dict[str, list[str] | None]  # Each that it held, with the key and text of its stop.
    refused: list[str]  # Why requests were turned away that no limit had to do with.


class Proxy:
    def __init__(self) -> None:
        # Listening already, so a caller that is quicker than the proxy only waits.
        self._socket = socket.create_server((HOST, 0), backlog=1024)
        self._secret = os.urandom(16).hex()
        self._upstreams: list[tuple[str, str]] = []
        self.url = f"http://{HOST}:{self._socket.getsockname()[1]}/{self._secret}"

    def route(self, provider: str, upstream: str) -> str:
        """The base URL that leads through the proxy to this one."""
        if upstream.startswith(self.url):
            return upstream
        entry = (provider, _checked(upstream))
        if entry not in self._upstreams:
            self._upstreams.append(entry)
        return f"{self.url}/{self._upstreams.index(entry)}"

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """The job's, with the providers' SDKs pointed here."""
        routed = {
            name: self.route(provider, env.get(name, "").strip() or usual)
            for provider, (name, usual) in BASE_URLS.items()
        }
        # Or a company's HTTP proxy would be asked to reach this machine's loopback.
        direct = env.get("no_proxy") or env.get("NO_PROXY")
        direct = direct if direct == "*" else ",".join(filter(None, [direct, HOST]))
        return {**env, **routed, "no_proxy": direct, "NO_PROXY": direct}

    def start(self, env: Mapping[str, str]) -> None:
        descriptor = self._socket.fileno()
        with self._socket:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "mcp_cost.proxy.server"],
                env={**env, "PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=[descriptor],
                start_new_session=True,  # Ctrl-C is for the job. The end of its input ends it.
                text=True,
            )
        orders = [descriptor, self._secret, self._upstreams]
        print(json.dumps(orders), file=self.process.stdin, flush=True)

    def stop(self) -> Served | None:
        """None if it failed."""
        try:
            return Served(*json.loads(self.process.communicate(timeout=_ENDS_WITHIN_S)[0]))
        except (subprocess.TimeoutExpired, ValueError):
            self.process.kill()
            return None


def _checked(upstream: str) -> str:
    try:
        url = urlsplit(upstream)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and not url.query:
            return upstream.rstrip("/")
    except ValueError:
        pass
    # It is not shown, as it may hold a password.
    raise UserError("The job's base URL must be like https://HOST/PATH, with no query.")
