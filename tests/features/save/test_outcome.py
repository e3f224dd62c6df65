"""What `save` says was in fact saved and wasted."""

import pytest

from mcp_cost import clock
from mcp_cost.features.save import history
from tests.support import lines, paused

SIZE = 100_000
REFRESH_USD = (SIZE * paused.READ + paused.OUTPUT) / 1e6
REWRITE_USD = SIZE * (5 - paused.READ) / 1e6


def happened(home, *events, began_ms=paused.BEGAN_MS):
    """Each is a second, and `cold`, `warm` or `refresh`."""
    for at_s, what in events:
        at_ms = began_ms + at_s * 1000
        used = paused.usage(0, SIZE) if what == "cold" else paused.usage(SIZE, 0)
        if what == "refresh":
            home.append(*paused.refresh(at_ms, SIZE), agent="model-calls")
        else:
            home.append(lines.response(0, at_ms, model=paused.OPUS, usage=used))


def test_refreshes_are_judged_by_the_request_that_followed(home, command):
    happened(
        home,
        *[(0, "cold"), (270, "refresh"), (540, "refresh"), (700, "warm")],
        *[(970, "refresh"), (990, "warm")],  # The cache would have lasted anyway.
        *[(1260, "refresh"), (5000, "cold")],
        (5270, "refresh"),  # Nobody came back.
    )
    found = command("save", "--json")["actual"]["refreshes"]
    assert found["useful"] == {"count": 2, "usd": pytest.approx(2 * REFRESH_USD)}
    assert found["wasted"] == {"count": 3, "usd": pytest.approx(3 * REFRESH_USD)}
    assert found["net_usd"] == pytest.approx(REWRITE_USD - 5 * REFRESH_USD)
    assert "Refreshes so far saved $0.38." in command("save")


def test_a_refresh_in_a_pause_that_goes_on_is_not_yet_wasted(home, command):
    happened(home, (0, "cold"), (270, "refresh"), began_ms=clock.now_ms() - 300_000)
    found = command("save", "--json")["actual"]["refreshes"]
    assert (found["waiting"]["count"], found["wasted"]["count"]) == (1, 0)


def test_the_replay_of_a_refreshed_session_still_credits_the_refreshes(home, command):
    happened(home, (0, "cold"), (270, "refresh"), (400, "warm"))
    options = command("save", "--json", "--session", lines.SESSION)["options"]
    saving = next(option["usd"] for option in options if option["name"] == "refreshes")
    assert saving == pytest.approx(REWRITE_USD - 3 * REFRESH_USD)


def test_cost_per_request_is_compared_with_the_refreshes_counted_in(home, command):
    home.configure(save={"cache": True})
    happened(home, (0, "cold"), (400, "cold"), (670, "refresh"), (800, "warm"))
    history.set_started(home.db, paused.BEGAN_MS + 500_000)
    found = command("save", "--json")["actual"]
    assert found["before"] == {"requests": 2, "usd_per_request": pytest.approx(0.502)}
    assert found["after"] == {"requests": 1, "usd_per_request": pytest.approx(0.022 + REFRESH_USD)}
    assert "Before: $0.50 over 2 requests. Since: $0.04 over 1 request." in command("save")
