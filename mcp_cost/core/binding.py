"""Which limits bind now, given the mode, a pause, what was raised, and the administrator."""

from __future__ import annotations

from mcp_cost.core import job, payers
from mcp_cost.core.limits import LIMITS, MONEY, SHARE, WEEK_SHARE, Limit
from mcp_cost.core.session import Session
from mcp_cost.core.step import Stop

ENFORCE, OBSERVE, OFF, PAUSED = "enforce", "observe", "off", "paused"
BLOCK, ASK, ALLOW = "block", "ask", "allow"


def mode(session: Session, now_ms: int) -> str:
    mode: str = session.settings["mode"]
    return PAUSED if mode != OFF and now_ms < pause_ends_ms(session) else mode


def pause_ends_ms(session: Session) -> int:
    return max(session.overrides.paused_until_ms, session.settings.paused_until_ms)


def binds(session: Session, now_ms: int, *, managed: bool = False) -> bool:
    """The user's own rules bind only while enforcing. An administrator's or a team's always do."""
    return managed or mode(session, now_ms) == ENFORCE


def stop_in_force(session: Session, now_ms: int) -> Stop | None:
    stop = session.step.stopped
    return stop if stop and binds(session, now_ms, managed=stop.managed) else None


def on_error(session: Session, now_ms: int, *, managed: bool = False) -> str:
    """What a fault of our own leads to. This is the one place that reads the setting."""
    settings = session.settings
    managed = managed or any(settings[f"managed.{key}"] is not None for key in LIMITS)
    chosen: str = settings["on_error"]
    # While limits stop nothing, there is nothing to ask about.
    idle = chosen == ASK and not binds(session, now_ms, managed=managed)
    return ALLOW if idle or settings["mode"] == OFF else chosen


def waits_at_rate(session: Session) -> bool:
    settings = session.settings
    if not session.can.holds:
        return False
    if settings.source("on_rate_limit") != "default" or session.can.attended:
        return bool(settings["on_rate_limit"] == "wait")
    # A script may count on being stopped by a rate limit that its owner chose.
    return settings.source("limits.rate_usd_per_min") == "preset"


def limit_of(session: Session, key: str, now_ms: int) -> int | None:
    """The limit as set, raised and bounded, whether or not it binds now."""
    row, overrides = LIMITS[key], session.overrides
    if row.unit == SHARE and not _week_is_measured(session):
        return None
    spared = _preset_gives_way(session, row) and session.payer(now_ms) != payers.CREDITS
    value = session.settings[f"subscriber.{key}" if spared else f"limits.{key}"]
    bound = managed_bound(session, key)
    if value is None or overrides.lifted.get(key) == session.step.step_ms:
        return bound
    raised, until_ms = overrides.raised.get(key, (0, 0))
    # A grant comes through the store, so it counts only as far as the session's own ceiling.
    granted = (
        min(overrides.granted[key], ceiling_of(session, key)) if key in overrides.granted else 0
    )
    limit = max(row.to_units(value), raised if now_ms < until_ms else 0, granted)
    return limit if bound is None else min(limit, bound)


def leaves_out_plan(session: Session, row: Limit) -> bool:
    """Whether a limit counts billed money alone: a preset's, that use of a plan is spared."""
    spares = row.spares_subscribers or _preset_gives_way(session, row)
    return row.is_total and spares and session.settings[f"subscriber.{row.key}"] is None


def _week_is_measured(session: Session) -> bool:
    return session.can.gates and session.allowance.week_is_measured


def _preset_gives_way(session: Session, row: Limit) -> bool:
    """List prices mean little to a subscriber, except for what is paid from credits."""
    if row.unit != MONEY:
        return False
    if row.spares_subscribers and session.conversation.subscriber:
        return True
    return _week_is_measured(session) and session.settings[f"limits.{WEEK_SHARE}"] is not None


def ceiling_of(session: Session, key: str) -> int:
    own = LIMITS[key].to_units(session.settings[f"ceilings.{key}"] or 0)
    return max(own, session.overrides.approved.get(key, 0))


def managed_bound(session: Session, key: str) -> int | None:
    value = session.settings[f"managed.{key}"]
    return None if value is None else LIMITS[key].to_units(value)


def is_jobs_cap(session: Session, key: str) -> bool:
    return session.settings.source(f"managed.{key}") == job.SOURCE
