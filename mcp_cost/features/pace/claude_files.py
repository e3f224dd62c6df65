"""What Claude Code's folder tells: the plan, the login, promotions, and a monitor's state file."""

from __future__ import annotations

import json
import os
import re
import zlib
from typing import Any, NamedTuple

from mcp_cost.config.document import load_json
from mcp_cost.core.windows import LENGTH_MS
from mcp_cost.errors import UserError
from mcp_cost.features.pace import accounts, queries
from mcp_cost.features.pace.allowance import (
    AHEAD_MS,
    CLAUDE,
    REPORTED_AS,
    Promotion,
    Reading,
    family,
    moment,
    one_each,
    share,
    window_named,
)
from mcp_cost.features.pace.usage_screen import parse_last_day
from mcp_cost.fields import object_of
from mcp_cost.files import read_small
from mcp_cost.guard.check import View
from mcp_cost.ledger.db import get_meta, set_meta

DETECTED_PLAN = "pace_plan"
_MOST_BYTES = 16 * 2**20
_TIERS = {"max_20x": "max-20x", "max_5x": "max-5x", "_pro": "pro", "claude_ai": "pro"}
SOURCE = "state file"
_WINDOWS = {
    "context_window": "context",
    **{name: name for name in (*LENGTH_MS, "context")},
}


class StateFile(NamedTuple):
    readings: dict[str, Reading]
    dated: bool  # Raw status-line JSON is not: an idle session can save old figures anew.
    plan: str


def detects_plan(view: View) -> bool:
    switch = view.env.get("CLAUDE_PACE_DETECT_PLAN", "").strip().lower()
    return accounts.app_of(view) == CLAUDE and switch not in ("0", "false", "no", "off")


def look_up_plan(view: View) -> None:
    """The file can be large, so the guard looks seldom, and goes by what is saved here."""
    folder = view.paths.claude_dir if view.env.get("CLAUDE_CONFIG_DIR") else view.paths.user_home
    try:
        config = json.loads(read_small(os.path.join(folder, ".claude.json"), _MOST_BYTES) or b"{}")
    except (UserError, ValueError, RecursionError):
        return  # It is not ours to report on, and what we saw last still stands.
    signed_in = object_of(config, "oauthAccount")
    tier = str(signed_in.get("organizationRateLimitTier"))
    plan = next((plan for ending, plan in _TIERS.items() if tier.endswith(ending)), "")
    # One person can have an allowance in each of several organisations.
    who = [signed_in.get(name) for name in ("accountUuid", "organizationUuid", "emailAddress")]
    login = f"{zlib.crc32(json.dumps(who[:2] if who[0] else who).encode()):08x}" if any(who) else ""
    for name, value in ((DETECTED_PLAN, plan), (accounts.LOGIN, login)):
        if value != get_meta(view.db, name, ""):
            set_meta(view.db, name, value)
    notices = object_of(config, "cachedGrowthBookFeatures").get("tengu_rate_limit_promo_notices")
    for notice in notices[:10] if isinstance(notices, list) else ():
        if isinstance(notice, dict):
            _note_promotion(view, str(notice.get("bar")), str(notice.get("text"))[:300])


def _note_promotion(view: View, bar: str, text: str) -> None:
    """The text reads like `+50% weekly limits promo through Aug 19`. Any other is passed over."""
    found = re.search(r"\+(\d{1,3})%.* through ([A-Za-z]{3,9} \d{1,2}(?:, \d{4})?)\b", text)
    if not found or bar not in REPORTED_AS:
        return
    try:
        ends_ms = parse_last_day(found[2], view.now_ms, view.settings.zone)
    except UserError:
        return
    if ends_ms > view.now_ms:  # A stale notice must not displace a promotion that was typed in.
        promotion = Promotion(int(found[1]), ends_ms, view.now_ms)
        queries.put_promotion(view.db, [REPORTED_AS[bar]], promotion)


def read_state(view: View, notes: list[str]) -> StateFile | None:
    """What is wrong with the file goes into `notes`, and the rest of it still counts."""
    paths, now_ms, path = view.paths, view.now_ms, view.env.get("CLAUDE_PACE_STATE")
    path = path or os.path.join(paths.claude_dir, "claude-pace", "usage-state.json")
    path = paths.user_home + path[1:] if path.startswith("~/") else path
    if accounts.app_of(view) != CLAUDE or not os.path.exists(path):
        return None
    try:
        document = (load_json(path) or ({}, ""))[0]
        saved_ms = os.stat(path).st_mtime_ns // 10**6
    except UserError as error:
        notes.append(f"The state file is ignored. {error}")
        return None
    except OSError:
        return None  # Its writer removed it just now.
    plan = document["plan"] if isinstance(document.get("plan"), str) else ""
    dated = document.get("updated_at") is not None
    at_ms = moment(document["updated_at"]) if dated else min(saved_ms, now_ms)
    if at_ms is None or at_ms > now_ms + AHEAD_MS:
        fault = "is not an ISO 8601 or epoch time" if at_ms is None else "is over an hour ahead"
        notes.append(f"The figures in {path} are ignored: updated_at {fault}.")
    elif document.get("available", True):
        faults: list[str] = []
        found = windows_in(document, at_ms, SOURCE, faults)
        holding = one_each((r for r in found if r.holds(now_ms)), "")
        notes += [f"{path}: {fault}" for fault in faults]
        return StateFile({r.window: r for r in holding}, dated, plan)
    return StateFile({}, dated, plan)


def windows_in(
    document: dict[str, Any], at_ms: int, source: str, faults: list[str]
) -> list[Reading]:
    """The windows of a state file, or of the JSON that Claude Code gives a status line."""
    nested = document.get("rate_limits")
    fields = {**document, **nested} if isinstance(nested, dict) else document
    found = []
    for name, given in fields.items():
        window, model = (_WINDOWS[name], "") if name in _WINDOWS else window_named(name)
        try:
            if window and (reading := _reading(window, given, at_ms, source)):
                found.append(reading._replace(model=model or reading.model))
        except UserError as error:
            faults.append(f"{name} is ignored: {error}")
    return found


def _reading(window: str, given: Any, at_ms: int, source: str) -> Reading | None:
    if given is None:
        return None
    if not isinstance(given, dict):
        raise UserError('it must be an object, such as {"used_percentage": 58}.')
    field = "remaining_percentage" if given.get("used_percentage") is None else "used_percentage"
    if given.get(field) is None:
        return None  # As in a status line before the first response.
    percent, resets_ms = share(given[field], window), moment(given.get("resets_at"))
    if percent is None:
        raise UserError(f"{field} must be a number from 0 to 100, with no quotes.")
    if resets_ms is None and given.get("resets_at") is not None:
        raise UserError("resets_at is not an ISO 8601 or epoch time.")
    used = percent if field == "used_percentage" else 100 - percent
    model = given.get("model") if window == "model_weekly" else None
    return Reading(window, used, resets_ms, at_ms, source, family(str(model or "")))
