"""The HTML report's markup."""

import re
from html.parser import HTMLParser

import pytest

from mcp_cost.clock import DAY_MS
from mcp_cost.ledger import decisions
from tests.support.conversation import Conversation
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
    days, months = (Page(svg) for svg in re.findall(r'"wide">(<svg.*?</svg>)', markup, re.S))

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
    assert months.find("path", "limit")
    assert "limit $9.00" in Page(markup).texts
    assert "The daily limit is now $4.00; 1 day cost more." in markup
    assert "The session limit is now $7.00; 1 session cost more." in markup


def test_the_page_keeps_to_the_filter_and_copes_with_none_or_years_of_history(
    home, command, tmp_path
):
    path = tmp_path / "report.html"
    command("report", "--html", path)
    assert "No spend was found." in path.read_text()
    home.append(*(response(1, NOON_MS - n * 90 * DAY_MS, model=f"m{n % 9}") for n in range(30)))
    decisions.record(home.db, decisions.LogEntry(NOON_MS, SESSION, "stop", "guard", "", "Halted"))
    command("report", "--html", path)
    assert "The last 180 days are drawn." in path.read_text()
    assert "Halted" in path.read_text()
    command("report", "--html", path, "--by", "month", "--until", "2026-08-02")
    assert "(other models)" in path.read_text()
    assert "Halted" not in path.read_text()


def test_a_far_off_limit_is_told_in_words_and_leaves_the_bars_their_height(home, command, tmp_path):
    def tallest_bar(day_usd):
        home.limit(day_usd=day_usd)
        command("report", "--html", tmp_path / "report.html")
        page = Page((tmp_path / "report.html").read_text())
        assert not page.find("path", "limit")
        return max(float(bar["height"]) for bar in page.find("rect", "tooltip-trigger"))

    home.append(response(2))
    assert tallest_bar(None) == pytest.approx(tallest_bar(200), rel=0.01)
    assert "$200.00; no day cost more. It lies too far" in (tmp_path / "report.html").read_text()


def test_causes_are_drawn_to_scale(home, command, tmp_path):
    talk = Conversation(home)
    talk.answer(("Read", "Read", 90_000))
    talk.work(10)
    command("report", "--html", tmp_path / "report.html")
    markup = (tmp_path / "report.html").read_text()
    bars = dict(re.findall(r'"name">([^<]+)</td><td class="bar"><i style="width:([\d.]+)%', markup))
    expected = {cause: 100 * usd / talk.truth["Read"] for cause, usd in talk.truth.items()}
    expected["system prompt and tools"] = expected.pop("fixed prefix")
    assert {cause: float(width) for cause, width in bars.items()} == pytest.approx(
        expected, abs=0.5
    )
