"""Read the figures that another monitor, or a status-line script, saved for us."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from mcp_cost.config.document import load_json
from mcp_cost.core.windows import LENGTH_MS
from mcp_cost.errors import UserError
from mcp_cost.features.pace.allowance import AHEAD_MS, Reading, family, one_each, window_named
from mcp_cost.features.pace.readings import moment, share

SOURCE = "state file"
_WINDOWS = {
    "context_window": "context",
    **{name: name for name in (*LENGTH_MS, "context")},
}


class StateFile(NamedTuple):
    readings: dict[str, Reading]
    dated: bool  # Raw status-line JSON is not: an idle session can save old figures anew.
    plan: str


def read(path: str, now_ms: int, notes: list[str]) -> StateFile | None:
    """What is wrong with the file goes into `notes`, and the rest of it still counts."""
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
