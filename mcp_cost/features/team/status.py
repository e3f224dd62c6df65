"""A team's budget in notices, `status`, `balance` and `doctor`."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

from mcp_cost import clock
from mcp_cost.core.windows import Window, in_dollars
from mcp_cost.features.team import (
    background,
    budget_name,
    budgets,
    checkout,
    cycles_settings,
    known,
    outage,
    outbox,
    words,
)
from mcp_cost.features.team.account import TeamAccount
from mcp_cost.features.team.backend import TeamBalance
from mcp_cost.features.team.bookkeeping import is_billed
from mcp_cost.features.team.budgets import SharedBudget
from mcp_cost.guard.check import Check, View
from mcp_cost.guard.listeners import Finding, Status

LOW_PERCENT = 15
_DOCTOR_WAIT_S = 15


def balances(view: View, budget: SharedBudget) -> list[TeamBalance]:
    """The last figures, with the session's own slices as free and its own draws as spent."""
    account = TeamAccount.load(view.db, budget.id, view.state.session)
    leased, owed = (account.leased, account.debt) if account else (0, 0)
    heard, repository = known.load(view.db, budget.id), account.repository if account else None
    if repository is None and any(row.repository for row in heard.balances):
        repository = checkout.repository(view.state.project, view.env)
    if heard.outage:
        owed += heard.charged_since + outbox.unsent_amount(view.db, budget.id)
    found = []
    for row in heard.limits(repository or "", view.now_ms):
        own = row.held_here if heard.outage else min(leased, row.held)
        remaining = 0 if row.over_limit else row.remaining + own - owed
        found.append(row._replace(remaining=remaining, spent=row.spent + owed, held=row.held - own))
    return found


def windows(view: View) -> list[Window]:
    """In microcents, keyed `team_day_usd`, `team_member_month_usd`, `team_cycles_usd` and so on."""
    found = []
    for budget in _paying(view):
        rows = sorted(balances(view, budget), key=lambda row: row.remaining)
        for row in rows[:1] if budget.cycles else rows:
            limit = row.remaining + row.spent + row.held if row.limit is None else row.limit
            key = words.key_of("cycles" if budget.cycles else row.scope)
            used = limit - row.remaining - row.held
            found.append(in_dollars(key, limit, used, row.resets_ms, "team"))
    return found


def _paying(view: View) -> list[SharedBudget]:
    """The budgets that the next request would spend. A subscription's use is not paced by them."""
    return budgets.for_spend(view) if is_billed(view) else []


def give_notices(check: Check) -> None:
    """Once each time a limit falls under the mark: it may be topped up or roll over."""
    memory, low = check.memory("team"), []
    tools = filter(None, [budgets.to_cycles(check.env)])
    for budget in {one.id: one for one in (*_paying(check), *tools)}.values():
        for row in balances(check, budget):
            left = row.remaining if budget.cycles else row.remaining + row.held  # Slices come back.
            if row.limit and 100 * left < LOW_PERCENT * row.limit:
                low.append(f"{budget.unit}:{row.scope}")
                if low[-1] not in memory.get("low", ()):
                    figures = words.standing(row, check.now_ms, budget.unit)
                    text = f"Under {LOW_PERCENT}% of the {budget.title} is left ({figures})."
                    check.notify("team", text, "Do what matters most first, then checkpoint.")
    memory["low"] = low


def tell_beside_dialog(check: Check) -> None:
    """The dialog is about the user's own limit, and may offer more than the team has."""
    question = check.answer.question
    if not (question and question.keys and question.times == 1):
        return
    for budget in _paying(check):
        left = min((row.remaining for row in balances(check, budget)), default=None)
        if left is not None and left < question.amount:
            text = f"The {budget.title} has {words.show(max(0, left))} left"
            check.tell_user(f"{text}, and no answer here adds to that.")


def describe(view: View) -> dict[str, Any]:
    found = []
    for budget in budgets.every(view):
        heard = known.load(view.db, budget.id)
        found.append(
            {
                "backend": budget.id.partition(":")[0],
                "budget": budget.name,
                "unit": "USD" if budget.unit == cycles_settings.USD_UNIT else budget.unit,
                "limits": {
                    row.scope if budget.cycles else words.key_of(row.scope): words.figures(
                        row, budget.unit
                    )
                    for row in balances(view, budget)
                },
                "as_of": clock.iso(heard.balances_ms) if heard.balances_ms else None,
                "frozen": heard.frozen,
                "unsent": words.figure(outbox.unsent_amount(view.db, budget.id), budget.unit),
                "problems": [text for _, text in _problems(view, budget)],
            }
        )
    return {"team": found} if found else {}


def lines(view: View) -> list[str]:
    found = []
    for budget in budgets.every(view):
        found.append(f"The {budget.title}, {_age(view, budget)}:")
        for row in balances(view, budget):
            found.append(f"  {words.standing(row, view.now_ms, budget.unit)}")
        found += [f"  {text}" for _, text in _problems(view, budget)]
    return found


def diagnose(view: View) -> Iterator[Finding]:
    if view.settings["team.url"] and not budget_name(view.settings, view.env):
        yield Finding("team", "warning", "team.url is set without team.budget, so it is not used")
    if view.env.get("CYCLES_BASE_URL") and not cycles_settings.opted_in(view.env):
        text = "CYCLES_BASE_URL is set without a subject (CYCLES_DEFAULT_TENANT), so it is not used"
        yield Finding("team", "warning", text)
    for budget in budgets.every(view):
        # Inside a session this holds the ledger's lock, which the background process would need.
        asking = not budget.problem and not isinstance(view, Check)
        # By the same process that the guard starts, so that this proves the whole way.
        answered = not asking or background.await_round(
            view, budget, time.monotonic() + _DOCTOR_WAIT_S
        )
        problems = [*([] if answered else [_NO_PROCESS]), *_problems(view, budget)]
        for level, text in problems:
            yield Finding("team", level, f"{budget.title}: {text}")
        if not problems:
            text = f"{budget.title}, {_age(view, budget)}; in an outage {_effect(view, budget)}"
            yield Finding("team", "ok", text)


_NO_PROCESS = ("failure", "The process that talks to the server failed. Run `mcp-cost team sync`.")


def _age(view: View, budget: SharedBudget) -> str:
    heard_ms = known.load(view.db, budget.id).balances_ms
    return f"read {words.age(heard_ms, view.now_ms)}" if heard_ms else "not read yet"


def _effect(view: View, budget: SharedBudget) -> str:
    left = outage.remainder(view, budget, None)
    if left.why_less:
        return "only what is reserved is spent"
    return "only what was last left is spent" if left.is_known else '"on_error" decides'


def _problems(view: View, budget: SharedBudget) -> Iterator[tuple[str, str]]:
    heard = known.load(view.db, budget.id)
    if budget.problem:
        yield "failure", budget.problem
    if heard.outage:
        yield "warning", f"It cannot be reached ({heard.outage}): {_effect(view, budget)}."
    elif heard.frozen:
        yield "warning", "It is frozen."
    elif heard.refusal:
        yield "warning", f"The last request was refused: {heard.refusal}."
    for row in heard.balances:
        if row.over_limit:
            until = "nothing is granted until the Cycles operator funds or clears it"
            yield "warning", f"{row.scope} is over its limit: {until}."
    unsent = outbox.unsent(view.db, budget.id)
    refused = [job.answer["why"] for job in unsent if job.answer]
    if refused or (unsent and heard.outage):
        amount = words.show(outbox.unsent_amount(view.db, budget.id), budget.unit)
        why = f" ({refused[-1]})" if refused else ""
        yield "warning", f"{amount} is kept to be charged{why}. `mcp-cost team sync` tries now."
    if heard.undercharged:
        amount = words.show(heard.undercharged, budget.unit)
        yield "warning", f"Cycles has charged {amount} less than was spent, as no more was left."


def status(view: View) -> Status:
    return Status(describe(view), below=lines(view))
