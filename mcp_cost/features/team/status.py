"""A team's budget in notices, `status`, `balance` and `doctor`."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

from mcp_cost import clock
from mcp_cost.features.team import (
    budget_name,
    courier,
    cycles_settings,
    link,
    outbox,
    routes,
    standing,
    words,
)
from mcp_cost.features.team.routes import Route
from mcp_cost.guard.check import Check, View
from mcp_cost.guard.listeners import Finding, Status

LOW_PERCENT = 15
_DOCTOR_WAIT_S = 15


def give_notices(check: Check) -> None:
    """Once each time a limit falls under the mark: it may be topped up or roll over."""
    memory, low = check.memory("team"), []
    for route in routes.every(check):
        for row in standing.balances(check, route):
            left = row.remaining if route.cycles else row.remaining + row.held  # Slices come back.
            if row.limit and 100 * left < LOW_PERCENT * row.limit:
                low.append(f"{route.unit}:{row.scope}")
                if low[-1] not in memory.get("low", ()):
                    figures = words.standing(row, check.now_ms, route.unit)
                    text = f"Under {LOW_PERCENT}% of the {route.title} is left ({figures})."
                    check.notify("team", text, "Do what matters most first, then checkpoint.")
    memory["low"] = low


def tell_beside_dialog(check: Check) -> None:
    """The dialog is about the user's own limit, and may offer more than the team has."""
    question = check.answer.question
    if not (question and question.keys and question.times == 1):
        return
    for route in routes.for_spend(check):
        left = min((row.remaining for row in standing.balances(check, route)), default=None)
        if left is not None and left < question.amount:
            text = f"The {route.title} has {words.show(max(0, left))} left"
            check.tell_user(f"{text}, and no answer here adds to that.")


def describe(view: View) -> dict[str, Any]:
    budgets = []
    for route in routes.every(view):
        known = link.load(view.db, route.id)
        budgets.append(
            {
                "backend": route.id.partition(":")[0],
                "budget": route.name,
                "unit": "USD" if route.unit == cycles_settings.USD_UNIT else route.unit,
                "limits": {
                    row.scope if route.cycles else standing.key_of(row.scope): words.figures(
                        row, route.unit
                    )
                    for row in standing.balances(view, route)
                },
                "as_of": clock.iso(known.balances_ms) if known.balances_ms else None,
                "frozen": known.frozen,
                "unsent": words.figure(outbox.unsent_amount(view.db, route.id), route.unit),
                "problems": [text for _, text in _problems(view, route)],
            }
        )
    return {"team": budgets} if budgets else {}


def lines(view: View) -> list[str]:
    found = []
    for route in routes.every(view):
        found.append(f"The {route.title}, {_age(view, route)}:")
        for row in standing.balances(view, route):
            found.append(f"  {words.standing(row, view.now_ms, route.unit)}")
        found += [f"  {text}" for _, text in _problems(view, route)]
    return found


def diagnose(view: View) -> Iterator[Finding]:
    if view.settings["team.url"] and not budget_name(view.settings, view.env):
        yield Finding("team", "warning", "team.url is set without team.budget, so it is not used")
    if view.env.get("CYCLES_BASE_URL") and not cycles_settings.opted_in(view.env):
        text = "CYCLES_BASE_URL is set without a subject (CYCLES_DEFAULT_TENANT), so it is not used"
        yield Finding("team", "warning", text)
    for route in routes.every(view):
        # Inside a session this holds the ledger's lock, which a courier would need.
        asking = not route.problem and not isinstance(view, Check)
        # By the same process that the guard starts, so that this proves the whole way.
        answered = not asking or courier.await_round(view, route, time.monotonic() + _DOCTOR_WAIT_S)
        problems = [*([] if answered else [_NO_COURIER]), *_problems(view, route)]
        for level, text in problems:
            yield Finding("team", level, f"{route.title}: {text}")
        if not problems:
            outage = "blocks work" if route.fails_closed(view.settings) else "lets work go on"
            yield Finding("team", "ok", f"{route.title}, {_age(view, route)}; an outage {outage}")


_NO_COURIER = ("failure", "The process that talks to the server failed. Run `mcp-cost team sync`.")


def _age(view: View, route: Route) -> str:
    heard_ms = link.load(view.db, route.id).balances_ms
    if not heard_ms:
        return "not read yet"
    age_ms = view.now_ms - heard_ms
    return (
        "read just now" if age_ms < clock.MINUTE_MS else f"read {clock.show_duration(age_ms)} ago"
    )


def _problems(view: View, route: Route) -> Iterator[tuple[str, str]]:
    known = link.load(view.db, route.id)
    if route.problem:
        yield "failure", route.problem
    if known.outage:
        closed = route.fails_closed(view.settings)
        effect = "work is blocked" if closed else "only local limits hold"
        yield (
            "warning" if closed else "failure",
            f"It cannot be reached ({known.outage}): {effect}.",
        )
    elif known.frozen:
        yield "warning", "It is frozen."
    elif known.refusal:
        yield "warning", f"The last request was refused: {known.refusal}."
    for row in known.balances:
        if row.over_limit:
            until = "nothing is granted until the Cycles operator funds or clears it"
            yield "warning", f"{row.scope} is over its limit: {until}."
    unsent = outbox.unsent(view.db, route.id)
    refused = [job.answer["why"] for job in unsent if job.answer]
    if refused or (unsent and known.outage):
        amount = words.show(outbox.unsent_amount(view.db, route.id), route.unit)
        why = f" ({refused[-1]})" if refused else ""
        yield "warning", f"{amount} is kept to be charged{why}. `mcp-cost team sync` tries now."
    if known.undercharged:
        amount = words.show(known.undercharged, route.unit)
        yield "warning", f"Cycles has charged {amount} less than was spent, as no more was left."


def status(view: View) -> Status:
    return Status(describe(view), below=lines(view))
