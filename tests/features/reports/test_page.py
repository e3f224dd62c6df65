"""The HTML report, as headless Chromium makes it out."""

import re
from html.parser import HTMLParser

import pytest

from mcp_cost.clock import DAY_MS
from mcp_cost.store import decisions
from tests.support.lines import NOON_MS, SESSION, response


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
