"""The HTML report, in a real browser."""

import json
import os
import re
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from mcp_cost.clock import DAY_MS
from mcp_cost.ledger import decisions
from tests.features.reports.test_page import Page
from tests.support.lines import NOON_MS, SESSION, response

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


def rendered(path, profile, make_page, around=b""):
    """The page's DOM once it has loaded, and every path that the browser asked our server for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response_only(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(around if around and self.path == "/" else path.read_bytes())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        make_page(url)
        flags = [
            *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
            *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            f"--user-data-dir={profile}",
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
        ]
        done = subprocess.run(
            [CHROMIUM, *flags, "--dump-dom", url],
            env={**os.environ, "TMPDIR": "/tmp"},  # Its socket's path may have 107 bytes at most.
            capture_output=True,
            text=True,
            timeout=120,
        )
        server.shutdown()
    return Page(done.stdout), asked


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
def test_in_a_browser_names_stay_text_and_nothing_is_fetched(home, command, tmp_path):
    path, names = tmp_path / "report.html", []

    def make_page(url):
        name = f"</title></svg><img src={url}/x><script>1</script>&amp;é"
        names.append(name)
        home.append(response(3, cwd=name, model=name), response(1, NOON_MS + DAY_MS))
        stop = decisions.LogEntry(NOON_MS, SESSION, "stop", "guard", "day_usd", f"Stopped {name}")
        decisions.record(home.db, stop)
        command("report", "--html", path)

    page, asked = rendered(path, tmp_path / "profile", make_page)
    (name,) = names
    assert set(asked) - {"/favicon.ico"} == {"/"}
    assert not {"img", "script", "link", "iframe"} & {tag for tag, _ in page.elements}
    assert not [found for _, found in page.elements if {"src", "href", "xlink:href"} & set(found)]
    assert not re.search(r"url\(|@import", path.read_text())
    assert {name, f"Stopped {name}", f"2026-08-03, {name}: $15.00", "$16.00"} <= set(page.texts)


# The report runs no script, so a page around it does the measuring.
MEASURE = b"""<iframe src=/report width=360 height=900></iframe>
<iframe src=/report width=600 height=900></iframe>
<iframe src=/report width=920 height=900></iframe>
<iframe src=/report width=1280 height=900></iframe><pre></pre><script>
onload = () => document.querySelector("pre").textContent = JSON.stringify(
  Array.from(frames, ({document: page, innerWidth: width}) => {
    const shown = query => [...page.querySelectorAll(query)].filter(e => e.getClientRects().length)
    const isCut = e => {
      const own = e.getBoundingClientRect()
      const frame = (e.closest("svg") ?? e.closest("section")).getBoundingClientRect()
      const right = Math.min(width, frame.right + 1)
      return own.width && (own.left < frame.left - 1 || own.right > right)
    }
    return {
      cut: shown("li, td, th, svg text").filter(isCut).map(e => e.textContent),
      legend: shown(".legend li").length,
      charts: shown("svg").length,
      label: Math.min(...shown("svg .axis text").map(e => e.getBoundingClientRect().height || 99)),
    }
  }))
</script>"""


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
def test_nothing_is_cut_off_or_too_small_on_a_phone_or_a_desktop(home, command, tmp_path):
    path = tmp_path / "report.html"
    home.limit(day_usd=3000)
    for n in range(45):
        model = f"arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/{n % 8}"
        place = {"session": f"{n:036}", "cwd": "/home/someone" + "/a-long-folder" * 6}
        home.append(response(30 * n, NOON_MS + n * DAY_MS, model=model, **place))
    stop = decisions.LogEntry(NOON_MS, SESSION, "stop", "guard", "day_usd", "Stopped here. " * 9)
    decisions.record(home.db, stop)
    page, _ = rendered(
        path, tmp_path / "profile", lambda _: command("report", "--html", path), MEASURE
    )
    screens = json.loads(next(text for text in page.texts if text.startswith("[{")))
    assert [(one["cut"], one["legend"], one["charts"]) for one in screens] == [([], 8, 1)] * 4
    assert min(one["label"] for one in screens) >= 10
