"""Propose limits that would have interrupted a chosen share of this user's sessions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from mcp_cost.core.events import Request
from mcp_cost.core.limits import LIMITS
from mcp_cost.core.standing import need
from mcp_cost.features.replay import timeline
from mcp_cost.features.replay.attempts import Replay, enforcing
from mcp_cost.guard.check import View
from mcp_cost.money import MAX_USD
from mcp_cost.spend.scope import Scope

FEWEST_SESSIONS = 20
DEFAULT_PERCENT = 2
KEYS = ("step_usd", "session_usd", "rate_usd_per_min", "day_usd")


class Suggestion(NamedTuple):
    percent: float
    sessions: int
    limits: dict[str, float]  # Empty if history is too thin.
    interrupts: dict[str, int]  # Sessions that each limit would have interrupted by itself.
    interrupted: int  # By all of them together.

    @property
    def allowed(self) -> int:
        return _allowed(self.sessions, self.percent)

    def to_json(self) -> dict[str, Any]:
        return {
            "enough_history": bool(self.limits),
            "sessions": self.sessions,
            "share_percent": self.percent,
            "interrupted": self.interrupted,
            "limits": self.limits,
        }


def next_step(view: View) -> str | None:
    """For the overview, until the user has chosen limits."""
    if any(view.settings.source(f"limits.{key}") not in ("default", "preset") for key in KEYS):
        return None
    if timeline.count_sessions(view.db) < FEWEST_SESSIONS:
        return None
    return "`mcp-cost suggest` proposes limits that fit your history."


def suggest(view: View, percent: float, scope: Scope) -> Suggestion:
    # A subscriber pays by the month, so a day's list price is no reason to stop.
    keys = [key for key in KEYS if key != "day_usd" or not view.state.conversation.subscriber]
    needs, sessions = _highest_needs(view, keys, percent, scope)
    if sessions < FEWEST_SESSIONS:
        return Suggestion(percent, sessions, {}, {}, 0)
    limits = _lowest(needs, _allowed(sessions, percent))
    over = {key: _over(needs[key], limit) for key, limit in limits.items()}
    return Suggestion(
        percent,
        sessions,
        {key: _plain(LIMITS[key].from_units(limit)) for key, limit in limits.items()},
        {key: len(found) for key, found in over.items()},
        len(set().union(*over.values())),
    )


def _highest_needs(
    view: View, keys: list[str], percent: float, scope: Scope
) -> tuple[dict[str, Counter[str]], int]:
    """The least of each limit that each session needed, and how many sessions there were.

    No limit can fall below the need of the first session that it may not interrupt. So that need
    is the mark, and the sessions below it are left out.
    """
    kept = _allowed(timeline.most_sessions(view.db), percent) + 1
    needs: dict[str, Counter[str]] = {key: Counter() for key in keys}
    marks = dict.fromkeys(keys, 0)
    # On, to be measured; and as set by hand, so that a plan's use counts.
    on = {f"{group}.{key}": MAX_USD for key in keys for group in ("limits", "subscriber")}
    unreached = enforcing(view, on)
    walk = Replay(view, lambda _: (unreached, marks), scope)
    for family, event, standing in walk.attempts():
        for gauge in standing.gauges if isinstance(event, Request) else ():
            key, wanted = gauge.key, gauge.used + max(1, need(gauge, standing.estimate))
            if wanted > max(marks[key], needs[key][family.session]):
                needs[key][family.session] = wanted
                if len(needs[key]) > kept + kept // 4:
                    highest = needs[key].most_common(kept)
                    needs[key], marks[key] = Counter(dict(highest)), highest[-1][1]
    return needs, len(walk.seen)


def _allowed(sessions: int, percent: float) -> int:
    return int(round(sessions * percent, 6) // 100)


def _lowest(needs: Mapping[str, Mapping[str, int]], allowed: int) -> dict[str, int]:
    """Lower each limit in turn, a notch at a time, while together they interrupt few enough."""
    notches = {
        key: sorted({_round_up(key, most) for most in by_session.values()})
        for key, by_session in needs.items()
    }
    interrupted: set[str] = set()
    lowered = True
    while lowered:
        lowered = False
        for key, left in notches.items():
            if len(left) > 1:
                wider = interrupted | _over(needs[key], left[-2])
                if len(wider) <= allowed:
                    interrupted, lowered = wider, True
                    left.pop()
    return {key: left[-1] for key, left in notches.items()}


def _over(needs: Mapping[str, int], limit: int) -> set[str]:
    return {session for session, most in needs.items() if most > limit}


def _round_up(key: str, amount: int) -> int:
    """To whole cents with two significant digits, as the limit is typed."""
    cent = LIMITS[key].to_units(1) // 100
    cents = -(-amount // cent)
    step: int = 10 ** max(0, len(str(cents)) - 2)
    return -(-cents // step) * step * cent


def _plain(usd: float) -> float:
    return int(usd) if usd == int(usd) else usd
