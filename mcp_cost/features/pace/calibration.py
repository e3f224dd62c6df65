"""Calibrate from figures that the user read off the usage screen."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from mcp_cost import clock
from mcp_cost.core.windows import LENGTH_MS, MODEL_WEEKLY, SHORT, WEEKLY
from mcp_cost.errors import UserError
from mcp_cost.features.pace import accounts, queries, readings, usage_screen
from mcp_cost.features.pace.allowance import BY_HAND, Promotion, Reading, family
from mcp_cost.features.pace.words import current_pace
from mcp_cost.guard.check import View
from mcp_cost.ledger import decisions
from mcp_cost.ledger.db import Transaction

T = TypeVar("T")
Spell = Callable[[str], str]


class UsageScreen(NamedTuple):
    """Each as it was typed; empty if it was not given."""

    session_used: str = ""
    session_resets_in: str = ""
    weekly_used: str = ""
    weekly_resets: str = ""
    model_used: str = ""
    model_name: str = ""
    model_resets: str = ""
    promo_boost: str = ""
    promo_ends: str = ""


def calibrate(view: View, figures: UsageScreen, actor: str, spell: Spell = str) -> dict[str, Any]:
    """Nothing is saved unless all of it can be read. `spell` names a field as its user would."""
    found, skipped = _read_windows(view, figures, spell)
    promotion = _read_promotion(view, figures, spell)
    if not (found or skipped or promotion):
        raise UserError(
            f"Nothing to calibrate from. Give {spell('session_used')} with "
            f"{spell('session_resets_in')}, or {spell('weekly_used')} with "
            f"{spell('weekly_resets')}, from Claude Code's /usage."
        )
    calibrated, account = {}, accounts.of(view).id
    with Transaction(view.db):
        if promotion:
            queries.put_promotion(view.db, (WEEKLY, MODEL_WEEKLY), promotion)
        for reading in found:
            learnt = readings.calibrate(view.db, account, reading, view.now_ms)
            calibrated[reading.window] = {
                "used_percentage": reading.used,
                "resets_at": clock.iso(reading.resets_ms or 0),
                "budget_weighted_tokens": (learnt and learnt.budget) or None,
            }
            text = f"Calibrated {reading.window} at {reading.used:g}% used."
            entry = (view.now_ms, view.state.session, "change", actor, reading.window, text)
            decisions.record(view.db, decisions.LogEntry(*entry))
    stated = promotion and {
        "boost_percent": promotion.boost_percent,
        "ends_at": clock.iso(promotion.ends_ms),
    }
    pace = current_pace(view, look_up_plan=True)
    return {"calibrated": calibrated, "skipped": skipped, "promotion": stated, "pace": pace}


def _read_windows(
    view: View, figures: UsageScreen, spell: Spell
) -> tuple[list[Reading], dict[str, str]]:
    found, skipped = [], {}
    # A model's window resets with the weekly one, unless the screen says otherwise.
    model_resets = "model_resets" if figures.model_resets.strip() else "weekly_resets"
    for window, used_field, resets_field in (
        (SHORT, "session_used", "session_resets_in"),
        (WEEKLY, "weekly_used", "weekly_resets"),
        (MODEL_WEEKLY, "model_used", model_resets),
    ):
        used = _read(figures, used_field, spell, usage_screen.parse_used)
        when = (view.now_ms, view.settings.zone, LENGTH_MS[window])
        resets_ms = _read(figures, resets_field, spell, usage_screen.parse_reset, *when)
        if used is None:
            continue
        model = family(figures.model_name) if window == MODEL_WEEKLY else ""
        if window == MODEL_WEEKLY and not model:
            raise UserError(f"{spell(used_field)} needs {spell('model_name')}, such as fable.")
        if resets_ms is None:
            skipped[window] = f"It has no reset time. Give {spell(resets_field)} too."
        else:
            found.append(Reading(window, used, resets_ms, view.now_ms, BY_HAND, model))
    return found, skipped


def _read_promotion(view: View, figures: UsageScreen, spell: Spell) -> Promotion | None:
    boost = _read(figures, "promo_boost", spell, usage_screen.parse_boost)
    when = (view.now_ms, view.settings.zone)
    ends_ms = _read(figures, "promo_ends", spell, usage_screen.parse_last_day, *when)
    if boost is None and ends_ms is None:
        return None
    if boost is None or ends_ms is None:
        raise UserError(f"A promotion needs {spell('promo_boost')} and {spell('promo_ends')}.")
    return Promotion(boost, ends_ms, view.now_ms)


def _read(
    figures: UsageScreen, field: str, spell: Spell, parse: Callable[..., T], *more: object
) -> T | None:
    text = getattr(figures, field)
    try:
        return parse(text, *more) if text.strip() else None
    except UserError as error:
        raise UserError(f"{spell(field)}: {error} Nothing was changed.") from None
