"""The HTML report, as headless Chromium makes it out."""

import os
import re
import shutil
import subprocess
import threading
from html.parser import HTMLParser
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from mcp_cost.clock import DAY_MS
from mcp_cost.store import decisions
from tests.support.lines import NOON_MS, SESSION, response

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def find(self, tag, style):
        return [found for t, found in self.elements if t == tag and style in found.get("class", "")]


def rendered(path, profile, make_page):
    """The page's DOM once it has loaded, and every path that the browser asked our server for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response_only(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(path.read_bytes())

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
            [CHROMIUM, *flags, "--dump-dom", url], capture_output=True, text=True, timeout=120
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
        stop = decisions.Decision(NOON_MS, SESSION, "stop", "guard", "day_usd", f"Stopped {name}")
        decisions.record(home.db, stop)
        command("report", "--html", path)

    page, asked = rendered(path, tmp_path / "profile", make_page)
    (name,) = names
    assert set(asked) - {"/favicon.ico"} == {"/"}
    assert not {"img", "script", "link", "iframe"} & {tag for tag, _ in page.elements}
    assert not [found for _, found in page.elements if {"src", "href", "xlink:href"} & set(found)]
    assert not re.search(r"url\(|@import", path.read_text())
    assert {name, f"Stopped {name}", f"2026-08-03, {name}: $6.00", "$7.00"} <= set(page.texts)


def test_bars_are_stacked_by_model_and_drawn_to_the_scale_of_the_limit(home, command, tmp_path):
    home.limit(day_usd=4, month_usd=9, session_usd=7)
    home.append(response(2), response(4, model="claude-haiku-4-5"))  # Half the price: $2.
    home.append(response(8, NOON_MS + 3 * DAY_MS))
    command("report", "--html", tmp_path / "report.html")
    markup = (tmp_path / "report.html").read_text()
    days, months = (Page(svg) for svg in re.findall(r"<svg.*?</svg>", markup, re.S))

    bars = sorted(
        tuple(float(bar[name]) for name in ("x", "y", "height"))
        for bar in days.find("rect", "tooltip-trigger")
        if float(bar["height"])
    )
    (x, top, upper), (same_x, _, lower), (later_x, _, tall) = bars
    assert x == same_x < later_x
    assert upper == pytest.approx(lower) == pytest.approx(tall / 4)
    (line,) = days.find("path", "limit")
    assert float(re.match(r"M0 ([\d.]+)h", line["d"])[1]) == pytest.approx(top)
    assert "2026-08-05" in days.texts  # Idle days keep their place.
    assert "limit $9.00" in months.texts
    assert "The daily limit is now $4.00; 1 day went over." in markup
    assert "The session limit is now $7.00; 1 went over." in markup


def test_the_page_keeps_to_the_filter_and_copes_with_none_or_years_of_history(
    home, command, tmp_path
):
    path = tmp_path / "report.html"
    command("report", "--html", path)
    assert "No spend was found." in path.read_text()
    home.append(*(response(1, NOON_MS - n * 90 * DAY_MS, model=f"m{n % 9}") for n in range(30)))
    decisions.record(home.db, decisions.Decision(NOON_MS, SESSION, "stop", "guard", "", "Halted"))
    command("report", "--html", path)
    assert "The last 180 days are drawn." in path.read_text()
    assert "Halted" in path.read_text()
    command("report", "--html", path, "--by", "month", "--until", "2026-08-02")
    assert "(other models)" in path.read_text()
    assert "Halted" not in path.read_text()
