"""A session's standing, as data for `balance` and `--json`, and as text for people."""

from __future__ import annotations

from typing import Any, NamedTuple

from mcp_cost import clock
from mcp_cost.controls.context import context_use
from mcp_cost.controls.sessions import app_title, is_held, is_running
from mcp_cost.core import binding
from mcp_cost.core.limits import AGENT, LIMITS
from mcp_cost.core.periods import DAY, WINDOW, period_bounds
from mcp_cost.core.session import Session
from mcp_cost.core.standing import Gauge
from mcp_cost.guard import asking, facts, listeners
from mcp_cost.guard.check import View
from mcp_cost.ledger.sums import SLOT_MS
from mcp_cost.money import USD, dollars, show_usd
from mcp_cost.text import printable

ESTIMATE_NOTE = "Figures are list-price estimates, not your bill."


class Tightest(NamedTuple):
    """The dollar limit with the least left. A rate is none, as its room comes back by itself."""

    left: int
    key: str
    name: str
    used: int
    limit: int


def tightest(view: View, agent: str = "") -> Tightest | None:
    found = [
        Tightest(
            gauge.remaining or 0, gauge.key, f"{gauge.row.title} limit", gauge.used, gauge.limit
        )
        for gauge in facts.measure(view, agent)
        if gauge.limit is not None and (gauge.row.is_total or gauge.row.scope == AGENT)
    ]
    for budgets in listeners.gather("budget_windows", view):
        for one in budgets:
            left = round(one.size * (one.remaining or 0) / 100)
            found.append(Tightest(left, one.key, one.name, one.size - left, one.size))
    return min(found, key=lambda one: one.left, default=None)


def whole_cents(amount: int) -> float:
    """Rounded down, since it says what may still be spent."""
    return amount // (USD // 100) / 100


def describe(view: View, agent: str = "") -> dict[str, Any]:
    state, context = view.state, context_use(view)
    asking.take_up(view)
    mode, first = view.mode, tightest(view, agent)
    found: dict[str, Any] = {
        "tightest": first and {"limit": first.key, "remaining_usd": whole_cents(first.left)},
        "session": state.session or None,
        "app": state.app or None,
        "project": state.project,
        "mode": view.settings["mode"],
        "paused_until": clock.iso(binding.pause_ends_ms(state)) if mode == "paused" else None,
        "way_in": state.way or None,
        "stopped": view.stop.text if view.stop else None,
        "limits": {g.key: _figures(view, g) for g in facts.measure(view, agent, every=True)},
        "context": {
            "tokens": context.tokens,
            "window": context.window,
            "used_percentage": None if context.percent is None else round(context.percent, 1),
        },
        "today_by_app_usd": {app: dollars(cost) for app, cost, _ in _today(view)},
        "next_request_usd": dollars(facts.next_request(view, agent).likely),
        "problems": view.settings.problems,
    }
    for more in listeners.gather("status", view):
        found.update(more.fields)
    return found


def render(view: View) -> str:
    state, context = view.state, context_use(view)
    asking.take_up(view)
    added = listeners.gather("status", view)
    opening = [line for more in added for line in more.above]
    lines = [_heading(view), *([""] if opening else []), *opening, "", *limit_table(view), ""]
    lines += _by_app(view)
    if context.tokens is not None:
        lines.append(
            f"Context: {context.tokens:,} of {context.window:,} tokens ({context.percent:.0f}%)."
        )
    if state.session and (likely := facts.next_request(view).likely) >= USD // 10_000:
        lines.append(f"Next request: about {show_usd(likely)}.")
    lines += [line for more in added for line in more.below]
    lines += [f"Config: {printable(problem, 400)}" for problem in view.settings.problems]
    if is_held(state, view.now_ms) and is_running(state):
        question, named = state.queue.question, f"--session {printable(state.session, 60)}"
        lines.append(
            question.text.partition("\n")[0] if question else f"{state.queue.waiting_for}."
        )
        lines.append(f"`mcp-cost extend {named}` lets it go on; `mcp-cost stop {named}` ends it.")
    if view.stop:
        lines.append(view.stop.text)
    return "\n".join([*lines, ESTIMATE_NOTE])


def limit_table(view: View) -> list[str]:
    rows = [("Limit", "Used", "Allowed", "Left", "Resets")]
    for gauge in facts.measure(view, every=True):
        if gauge.limit is None and gauge.key not in ("session_usd", "day_usd"):
            continue
        key, amounts = gauge.key, (gauge.used, gauge.limit, gauge.remaining)
        used, limit, left = ("off" if n is None else LIMITS[key].show(n) for n in amounts)
        resets = ""
        if gauge.resets_ms and gauge.row.period != WINDOW:
            resets = f"in {clock.show_duration(gauge.resets_ms - view.now_ms)}"
        rows.append((key, used, limit, "" if gauge.limit is None else left, resets))
    widths = [max(len(row[column]) for row in rows) for column in range(4)]
    return [
        "  ".join([key.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), resets]).rstrip()
        for key, *figures, resets in rows
    ]


def way_in(state: Session) -> str:
    if state.way == "relay":
        return "the relay, which checks every request"
    if state.can.gates:
        return "hooks, which check every request"
    return "command hooks, which check between tool calls"


def _heading(view: View) -> str:
    state = view.state
    mode = view.mode
    doing = {"enforce": "Enforcing", "observe": "Observing only", "off": "Switched off"}.get(mode)
    if doing is None:
        until = clock.show_moment(binding.pause_ends_ms(state), view.now_ms, view.settings.zone)
        doing = f"Limits are off until {until}"
    where = f"in {printable(state.project, 120)}"
    if not state.session:
        return f"Mode: {mode}. No session has run yet {where}."
    whose = f"Session {printable(state.session, 36)}"
    whose += f" of {app_title(state.app)}" if state.app else ""
    if not state.way:
        return f"Mode: {mode}. {whose}, {where}, ran without the guard."
    nested = f", nested in {printable(state.root, 36)}" if state.nested else ""
    return f"{doing}. {whose}{nested}, {where}."


def _today(view: View) -> list[tuple[str, int, int]]:
    """Each app's spend, and how much of it counts toward limits."""
    began_ms, ends_ms = period_bounds(DAY, view.now_ms, view.settings.zone)
    return view.db.execute(
        """SELECT app, sum(cost), sum(cost * limited) FROM slot_sums WHERE slot >= ? AND slot < ?
        GROUP BY 1 HAVING sum(cost) > 0 ORDER BY 2 DESC""",
        (began_ms // SLOT_MS, ends_ms // SLOT_MS),
    ).fetchall()


def _by_app(view: View) -> list[str]:
    today = _today(view)
    each = ", ".join(f"{app_title(app) or 'other'} {show_usd(cost)}" for app, cost, _ in today)
    lines = [f"Today: {each}."] if {app for app, _, _ in today} - {view.state.app} else []
    return lines + [
        f"{show_usd(cost - limited)} of it is under no limit: "
        f"`mcp-cost install --app {app}` covers {app_title(app)} from now on."
        for app, cost, limited in today
        if limited < cost
    ]


def _figures(view: View, gauge: Gauge) -> dict[str, Any]:
    def shown(amount: int | None) -> float | None:
        return None if amount is None else gauge.row.from_units(amount)

    ceiling = gauge.limit and max(gauge.limit, binding.ceiling_of(view.state, gauge.key))
    return {
        "limit": shown(gauge.limit),
        "used": shown(gauge.used),
        "remaining": shown(gauge.remaining),
        "held": shown(gauge.held),
        "ceiling": shown(ceiling),
        "resets_at": clock.iso(gauge.resets_ms) if gauge.resets_ms else None,
    }
