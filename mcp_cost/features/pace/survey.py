"""Every window that bears on a session: subscription, context and dollar limits."""

from __future__ import annotations

from functools import partial

from mcp_cost.clock import DAY_MS, HOUR_MS
from mcp_cost.controls.context import context_use
from mcp_cost.core import binding, periods, standing
from mcp_cost.core.limits import LIMITS
from mcp_cost.core.windows import (
    ALLOWANCES,
    ANOTHERS,
    CONTEXT,
    HEALTHY_ABOVE,
    LENGTH_MS,
    MEASURED,
    SPEND_LIMIT,
    Window,
    in_dollars,
    left,
)
from mcp_cost.features.pace import (
    accounts,
    claude_files,
    forecast,
    queries,
    readings,
    reserve,
    sizes,
)
from mcp_cost.features.pace.allowance import (
    AHEAD_MS,
    BY_HAND,
    CLAUDE,
    STALE_MS,
    Calibration,
    Reading,
)
from mcp_cost.guard import facts, listeners
from mcp_cost.guard.check import View
from mcp_cost.ledger import charges
from mcp_cost.ledger.db import get_meta

_DAYS_IN = {"day_usd": 1, "week_usd": 7, "month_usd": 31}


class Survey:
    """One look at the windows."""

    def __init__(
        self, view: View, *, plan: str = "", detect_plan: bool = True, estimate: bool = True
    ) -> None:
        self.view, self.estimate = view, estimate
        self.notes: list[str] = []
        state = view.state
        # Responses that carried no allowance: what subscribed sessions saw is not this one's.
        self._on_api_key = (
            state.can.gates and bool(state.tally.samples) and not state.conversation.subscriber
        )
        self.account = accounts.of(view)
        self._is_claude = accounts.app_of(view) == CLAUDE
        self._file = claude_files.read_state(view, self.notes)
        self.plan = self._choose_plan(plan, detect_plan) if self._is_claude else ""

    def windows(self) -> list[Window]:
        return [*self.outlooks(), *self.context(), *self.dollars()]

    def outlooks(self, model: str = "") -> list[Window]:
        """The allowance's windows, each with its forecast."""
        return [forecast.of_allowance(self.view, self.account.id, w) for w in self.allowance(model)]

    def allowance(self, model: str = "") -> list[Window]:
        """The subscription's windows, for work on `model` or else the session's own."""
        view, model = self.view, (model or self.view.state.conversation.model).lower()
        measured = self._measurements()
        calibrations = queries.calibrations(view.db, self.account.id)
        if self._on_api_key:
            calibrations = {k: c for k, c in calibrations.items() if c.anchor.source == BY_HAND}
        text = view.env.get(sizes.STATED, "") if self._is_claude else ""
        stated = sizes.read_stated(text, self.notes)
        kept_back = reserve.by_window(view) if view.mode in ("enforce", "observe") else {}
        found = (
            self._window(key, measured.get(key), calibrations.get(key), stated.get(key))
            for key in ALLOWANCES
        )
        return [
            w._replace(applies=not model or w.model in model, reserve=kept_back.get(w.key, 0))
            for w in found
            if w
        ]

    def _window(
        self, key: str, reading: Reading | None, calibration: Calibration | None, stated: int | None
    ) -> Window | None:
        window = self._standing(key, reading, calibration, stated)
        figures = filter(None, (reading, calibration and calibration.anchor))
        last = max(figures, key=lambda figure: figure.at_ms, default=None)
        # What the user typed in or stated is theirs to keep up to date.
        if not (window and last) or last.source == BY_HAND or (stated and not reading):
            return window
        now_ms = self.view.now_ms
        stale = not last.holds(now_ms) or now_ms - last.at_ms > STALE_MS or last.is_absurd
        inherited = not self.account.sure and last.source not in (
            claude_files.SOURCE,
            readings.HISTORY,
        )
        return window._replace(
            stale=stale, read_ms=last.at_ms, doubt=ANOTHERS if inherited else window.doubt
        )

    def _standing(
        self, key: str, reading: Reading | None, calibration: Calibration | None, stated: int | None
    ) -> Window | None:
        estimates = self.estimate and key in LENGTH_MS
        if reading and (not estimates or self._still_stands(reading, calibration)):
            window = Window(key, left(reading.used), MEASURED, reading.source, reading.resets_ms)
            size = stated or (calibration.budget if calibration else 0)
            return window._replace(size=size, model=reading.model)
        sized_by_plan = self.plan and key != "model_weekly"
        if not (estimates and (reading or calibration or stated or sized_by_plan)):
            return None
        return sizes.estimate(
            self.view, self.account.id, key, reading, calibration, self.plan, stated
        )

    def _still_stands(self, reading: Reading, calibration: Calibration | None) -> bool:
        """A measurement that is not live stands until there is later use or a later figure."""
        db, now_ms = self.view.db, self.view.now_ms
        if reading.is_live(now_ms):
            return True
        if calibration and calibration.anchor.at_ms > reading.at_ms:
            return False
        since = (reading.at_ms + 1, now_ms + AHEAD_MS)
        return not queries.weighted_tokens(db, self.account.id, *since, reading.model)

    def _measurements(self) -> dict[str, Reading]:
        db, now_ms = self.view.db, self.view.now_ms
        kept = {} if self._on_api_key else queries.readings(db, self.account.id)
        if self.view.state.can.gates:  # Its own responses say whether it is behind that gateway.
            kept.pop(SPEND_LIMIT, None)
        found = {key: reading for key, reading in kept.items() if reading.holds(now_ms)}
        memory = self.view.state.features.get("pace", {})
        dated, written = self._file.dated if self._file else True, []
        if self._file:
            written = [r for r in self._file.readings.values() if r.window in ALLOWANCES]
        elif not self._on_api_key and memory.get("account") is None:
            written = readings.in_history(self.view)
        for saved in written:
            other = found.get(saved.window)
            if not (other and (saved.at_ms < other.at_ms if dated else saved.is_behind(other))):
                found[saved.window] = saved
                readings.calibrate(db, self.account.id, saved, now_ms)
        for kept_own in memory.get("readings", {}).values():
            own, other = Reading(*kept_own), found.get(kept_own[0])
            # The model can write to the file and the store, so they may not loosen a live reading.
            if own.holds(now_ms) and (
                other is None
                or other.at_ms < own.at_ms
                or (own.is_live(now_ms) and other.used < own.used)
                or (other.source == own.source and own.is_far_below(other, now_ms))
            ):
                found[own.window] = own
        return found

    def context(self) -> list[Window]:
        view, state = self.view, self.view.state
        guarded = bool(state.way) and not state.ended
        # The file's figure may be any session's, so it never stands in for a guarded one's own.
        if not guarded and self._file and (saved := self._file.readings.get(CONTEXT)):
            return [Window(CONTEXT, left(saved.used), MEASURED, saved.source)]
        tokens, size = context_use(view)
        if tokens is None or (tokens > size and not view.settings["context.limit"]):
            return []
        last = [] if state.way else charges.latest(view.db, state.session, "", 1)
        at_work = guarded or any(view.now_ms - row.at_ms < HOUR_MS for row in last)
        source = "relay" if state.can.gates else "transcript"
        window = Window(CONTEXT, left(tokens, size), MEASURED, source, size=size, applies=at_work)
        return [forecast.of_context(view, window)]

    def dollars(self, *, every: bool = True) -> list[Window]:
        """Unless `every` one is wanted, a limit with most of it left gets no forecast."""
        view, account, found = self.view, self.account.id, []
        among = [key for key in facts.limits_over(view) if LIMITS[key].period in periods.CALENDAR]
        for gauge in facts.measure(view, among=among):
            if gauge.limit is None:
                continue
            window = in_dollars(gauge.key, gauge.limit, gauge.used, gauge.resets_ms, "ledger")
            if every or (window.remaining or 0) <= HEALTHY_ABOVE:
                began_ms, resets_ms = standing.span(view.state, gauge.row, view.now_ms)
                length_ms = (resets_ms or 0) - began_ms
                billed = binding.leaves_out_plan(view.state, gauge.row)
                spent = partial(facts.recorded, view, "", gauge.row, billed=billed)
                window = forecast.of_dollars(view, account, window, length_ms, spent)
            found.append(window)
        for some in listeners.gather("budget_windows", view):
            for window in some:
                days = next((n for end, n in _DAYS_IN.items() if window.key.endswith(end)), 0)
                judged = days and forecast.of_dollars(view, account, window, days * DAY_MS, None)
                found.append(judged or window)
        return found

    def _choose_plan(self, asked_for: str, detect: bool) -> str:
        for text, origin in (
            (asked_for, "--plan"),
            (self.view.env.get("CLAUDE_PACE_PLAN"), "CLAUDE_PACE_PLAN"),
            (self._file.plan if self._file else "", "The state file's plan"),
        ):
            if text and (plan := sizes.read_plan(text, origin, self.notes)):
                return plan
        detected = detect and claude_files.detects_plan(self.view) and not self._on_api_key
        return str(get_meta(self.view.db, claude_files.DETECTED_PLAN, "")) if detected else ""


def windows(view: View) -> list[Window]:
    return Survey(view).windows()
