"""A subscriber's use and readings, for the tests of pace."""

import json

from mcp_cost import clock
from mcp_cost.clock import DAY_MS, HOUR_MS
from mcp_cost.features.pace import calibration, readings
from mcp_cost.features.pace.allowance import Reading
from mcp_cost.features.pace.words import current_pace
from mcp_cost.ledger.db import set_meta
from tests.support import lines
from tests.support.lines import NOON_MS

OTHER = "bbbbbbbb-0000-4000-8000-000000000002"
OAUTH = {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "made-up-token"}


def use(home, weighted_tokens, at_ms=NOON_MS - HOUR_MS, model="claude-haiku-5-5"):
    """Another session's use, on a model so cheap that no dollar limit comes into it."""
    usage = {"output_tokens": weighted_tokens // 5}
    home.append(lines.response(0, at_ms, usage=usage, model=model, session=OTHER), session=OTHER)
    home.scan()


def view_at(home, now_ms=NOON_MS, **env):
    view = home.view(now_ms)
    view.env = {**view.env, **env}
    return view


def pace_at(home, now_ms=NOON_MS, task_size="medium", env=None, **options):
    return current_pace(view_at(home, now_ms, **(env or {})), task_size, **options)


def calibrate(home, now_ms=NOON_MS, **figures):
    return calibration.calibrate(home.view(now_ms), calibration.UsageScreen(**figures), "user")


def remaining(found):
    windows = found["windows"]
    return {key: w["remaining_percentage"] for key, w in windows.items() if "_usd" not in key}


def state_file(home):
    path = home.claude_dir / "claude-pace/usage-state.json"
    path.parent.mkdir(exist_ok=True)
    return path


def save_state(home, at_ms=NOON_MS, **fields):
    document = {"available": True, "updated_at": clock.iso(at_ms), **fields}
    state_file(home).write_text(json.dumps(document))


def report(relay, used, kind="five_hour", resets_ms=NOON_MS + 2 * HOUR_MS):
    """A response whose headers say how much of a window is used."""
    window = {"kind": kind, "percentUsed": used, "resetsAt": clock.iso(resets_ms)}
    relay.reading["rateLimits"] = [window]
    return relay.request(0.0001)


def windows(relay, short=None, week=None, short_ms=None, week_ms=None, **more):
    """Set the figures that come with the relay's next responses."""
    resets = {"five_hour": short_ms or NOON_MS + 2 * HOUR_MS}
    relay.coming["rateLimits"] = [
        {
            "kind": kind,
            "percentUsed": used,
            "resetsAt": clock.iso(resets.get(kind, week_ms or NOON_MS + 3 * DAY_MS)),
        }
        for kind, used in {"five_hour": short, "seven_day": week, **more}.items()
        if used is not None
    ]
    return relay


def measure_week(home, usd, percent, now_ms=NOON_MS):
    """A subscriber's week so far: that much spent, which took that share of it."""
    home.append(lines.response(usd, now_ms - HOUR_MS, session=OTHER), session=OTHER)
    home.scan()
    reading = Reading("weekly", percent, now_ms + 3 * DAY_MS, now_ms, "relay")
    readings.record(home.db, 0, reading, now_ms)
    set_meta(home.db, "subscriber", True)


def headers(five_hour, seven_day=0.1):
    now_ms, prefix = clock.now_ms(), "anthropic-ratelimit-unified"
    return {
        f"{prefix}-status": "allowed",
        f"{prefix}-5h-utilization": five_hour,
        f"{prefix}-5h-reset": (now_ms + 2 * HOUR_MS) // 1000,
        f"{prefix}-7d-utilization": seven_day,
        f"{prefix}-7d-reset": (now_ms + 3 * DAY_MS) // 1000,
    }
