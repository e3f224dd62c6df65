"""Whatever the figures, the mode, the outlook, the times and the words say the same."""

import random
from collections import Counter

from mcp_cost import clock
from mcp_cost.clock import DAY_MS, HOUR_MS, MINUTE_MS
from mcp_cost.core.windows import LENGTH_MS
from mcp_cost.features.crew import advice
from mcp_cost.features.crew.routing import Task
from mcp_cost.features.pace import words
from tests.support import lines
from tests.support.lines import NOON_MS
from tests.support.subscription import OTHER, save_state


def situation(home, chance, now_ms):
    for _ in range(chance.randrange(4)):
        ago_ms = chance.choice([MINUTE_MS, HOUR_MS, 9 * DAY_MS]) * chance.random()
        home.append(lines.response(chance.random() * 9, now_ms - round(ago_ms)), session=OTHER)
    home.scan()
    limits = {
        key: chance.choice([None, None, 12, 30]) for key in ("day_usd", "week_usd", "month_usd")
    }
    home.configure(limits=limits, pace={"reserve_percent": chance.choice([None, None, 10])})
    figures = {}
    for key, length_ms in LENGTH_MS.items():
        resets = clock.iso(now_ms + 1000 + round(length_ms * chance.random() ** 2))
        used = chance.choice([100, 99, 90, *(chance.randrange(100) for _ in range(9))])
        if chance.random() < 0.5:
            figures[key] = {
                "used_percentage": used,
                "resets_at": chance.choice([None, *[resets] * 6]),
            }
    save_state(home, now_ms - chance.choice([0, 0, 0, HOUR_MS, 30 * HOUR_MS]), **figures)
    return home.view(now_ms)


def test_mode_outlook_times_and_words_agree(home):
    chance, seen = random.Random(24), Counter()
    for n in range(150):
        now_ms = NOON_MS + n * 20 * DAY_MS + chance.randrange(7 * DAY_MS)
        view = situation(home, chance, now_ms)
        found, text = words.current_pace(view), words.render(view)
        mode, outlook = found["mode"], found["outlook"]
        seen.update([mode, f"outlook {outlook}"])
        counted = [w for w in found["windows"].values() if w["applies"]]
        known = [w for w in counted if w["remaining_percentage"] is not None]

        for window in known:
            out, resets = window["runs_out_at"], window["resets_at"]
            early = {"too_fast": True, "on_track": False, "unknown": None}[window["outlook"]]
            assert window["runs_out_before_reset"] is early
            assert bool(early) == bool(out and resets and out < resets)
            assert not out or out >= clock.iso(now_ms)
        assert (mode == "unknown") == (not known) == (found["signal_quality"] == "none")
        assert (outlook == "too_fast") == any(w["outlook"] == "too_fast" for w in known)
        if outlook != "unknown":
            assert (outlook == "on_track") == (mode == "healthy")
        if mode not in ("healthy", "unknown"):
            assert found["windows"][found["governing_window"]]["outlook"] != "on_track"
        if found["enforced_max_subagents"] is not None:
            assert found["enforced_max_subagents"] >= found["max_subagents"]

        said = found["outlook_summary"] or ""
        assert said.endswith(("early.", "used up.", "your reserve.")) == (outlook == "too_fast")
        assert said.endswith(("until it resets.", "to tell.")) == (outlook == "on_track")
        assert found["summary"].startswith(f"Pace is {mode}:")
        assert text.startswith(f"{said}\n{found['summary']}".lstrip())
        assert text.count("after the reset") + text.count("too close to tell") == sum(
            window["outlook"] == "on_track" for window in found["windows"].values()
        )
        routed = advice.route(view, Task("check", target_known=True))
        assert (routed["pace_mode"], routed["fits_pace"]) == (mode, found["max_subagents"] > 0)
    assert len(seen) == 8
