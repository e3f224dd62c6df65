"""Keep some of the allowance back: stop there, or wait for the reset.

The session's memory holds `spare`: how far its spend may go after `extend`, and until when.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from mcp_cost import clock
from mcp_cost.core.queue import HEARTBEAT_MS, Wait
from mcp_cost.core.step import Stop
from mcp_cost.core.windows import ALLOWANCES, Window
from mcp_cost.features.pace import RESERVE, WAIT
from mcp_cost.features.pace.allowance import REPORTED_AS
from mcp_cost.guard import facts
from mcp_cost.guard.check import Check, View
from mcp_cost.money import show_usd

# An allowance is sometimes reset ahead of its date, and only a response can show that.
_TRUSTED_FOR_MS = clock.HOUR_MS


def by_window(view: View) -> dict[str, float]:
    setting = view.settings[RESERVE]
    if not isinstance(setting, dict):
        return dict.fromkeys(ALLOWANCES, setting) if setting else {}
    # In rising order, so that of a window's two names the larger reserve is kept.
    given = sorted((percent, name) for name, percent in setting.items() if percent)
    return {REPORTED_AS.get(name) or name: percent for percent, name in given}


def waited_for(check: Check) -> Collection[str]:
    """The windows at whose reserve work waits for the reset."""
    return by_window(check) if check.settings[WAIT] and check.binds() else ()


def awaits_a_figure(view: View, window: Window) -> bool:
    """Whether its figure was old when the step began, and the step has had no response yet."""
    step_ms = view.state.step.step_ms or view.now_ms
    if window.read_ms is None or step_ms - window.read_ms <= _TRUSTED_FOR_MS:
        return False
    return not any(sample.at_ms >= step_ms for sample in facts.samples(view, ""))


def reached(check: Check, windows: Iterable[Window]) -> Window | None:
    """Of the windows that are surely down to the reserve, the last to reset."""
    most, until_ms = check.memory("pace").get("spare", (0, 0))
    if check.now_ms < until_ms and _spent(check) < most:
        return None
    sure = (w for w in windows if w.applies and w.enforceable and not w.doubt)
    low = (w for w in sure if w.is_at_reserve and not awaits_a_figure(check, w))
    return max(low, key=lambda window: window.resets_ms or 0, default=None)


def keep(check: Check, window: Window, standing: str) -> Stop | Wait:
    text = (
        f"Stopped to keep {window.reserve:g}% of your allowance in reserve: {standing}.\n"
        f"To use the reserve, switch the limits off with /mcp-cost:pause, or type "
        f"/mcp-cost:limit {RESERVE} off (lasting)."
    )
    stop, resets_ms = Stop((RESERVE,), text, window.resets_ms), window.resets_ms
    if not (resets_ms and window.key in waited_for(check)):
        return stop
    until = clock.show_moment(resets_ms, check.now_ms, check.settings.zone)
    text = f"Keeping {window.reserve:g}% of the {window.name} in reserve: waiting until {until}"
    return Wait(text, min(resets_ms - check.now_ms, HEARTBEAT_MS // 2), resets_ms, stop, (RESERVE,))


def extend(check: Check, wait: Wait, amount: int) -> str | None:
    """Let a session that waits here do so much more work, at list prices."""
    if RESERVE not in wait.keys:
        return None
    check.memory("pace")["spare"] = [_spent(check) + amount, wait.until_ms]
    text = f"It may use the reserve for {show_usd(amount)} of work, at list prices."
    check.log("grant", RESERVE, text, "user")
    return text


def _spent(view: View) -> int:
    return facts.measure(view, among=["session_usd"])[0].used
