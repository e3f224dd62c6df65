"""In an outage, this machine spends what it last knew to be left, and no more."""

from __future__ import annotations

from typing import NamedTuple

from mcp_cost.core import payers
from mcp_cost.features.team import known, outbox, words
from mcp_cost.features.team.account import Need, TeamAccount, open_accounts
from mcp_cost.features.team.budgets import SharedBudget
from mcp_cost.guard.check import Check, View
from mcp_cost.ledger import guards
from mcp_cost.ledger.db import is_on_disk


class Remainder(NamedTuple):
    amount: int | None  # None if nothing bounds it.
    is_known: bool = False  # Whether it comes from the server's last figures.
    held_by_others: int = 0  # The most that this machine's other sessions may yet take of it.
    why_less: str = ""  # Why it is only what the session has reserved.


def why(view: View, budget: SharedBudget) -> str:
    """Empty unless there is an outage."""
    return (
        known.load(view.db, budget.id).outage
        if is_on_disk(view.db)
        else "the ledger cannot be used"
    )


def remainder(view: View, budget: SharedBudget, account: TeamAccount | None) -> Remainder:
    """It is one sum for all sessions, tool calls too, so the caller holds the ledger's lock."""
    db, now_ms, heard = view.db, view.now_ms, known.load(view.db, budget.id)
    refusal = account.refused(now_ms) if account else None
    # Cycles grants nothing without a limit, so there the lack of one tells nothing.
    is_known = is_on_disk(db) and bool(heard.balances if budget.cycles else heard.balances_ms)
    last_word = "it is frozen" if heard.frozen else heard.barred
    last_word = last_word or (refusal["why"] if refusal and not is_known else "")
    if last_word or budget.fails_closed(view):
        why_less = (
            f"its last word was that {last_word}" if last_word else "it is set to fail closed"
        )
        return Remainder(account.room(now_ms) if account else 0, why_less=why_less)
    tightest = heard.tightest((account and account.repository) or "", now_ms)
    if not (is_known and tightest):
        return Remainder(None, is_known)
    others = {one.session: one.debt for one in open_accounts(db, budget.id)}
    if account:
        others.pop(account.session, None)
    calls = sum(job.body["cost"] for job in outbox.jobs(db, budget.id, outbox.CALL))
    spent = outbox.unsent_amount(db, budget.id) + calls + sum(others.values())
    holds = (h for h in guards.holds(db, now_ms) if h.session in others and h.payer != payers.PLAN)
    left = tightest.remaining - spent - (account.debt if account else 0)
    return Remainder(left, True, sum(hold.at_most for hold in holds))


def has_room(view: View, budget: SharedBudget, account: TeamAccount, need: Need) -> bool:
    left = remainder(view, budget, account)
    return left.is_known if left.amount is None else left.amount >= need.least


def report_fault(check: Check, budget: SharedBudget) -> None:
    """With nothing known, `on_error` decides."""
    text = f"The {_silent(check, budget)}, and this machine does not know what is left of it."
    check.fault(fault_key(budget), text, managed=True)


def fault_key(budget: SharedBudget) -> str:
    return "cycles" if budget.cycles else "team"


def tell(check: Check, budget: SharedBudget, left: Remainder) -> None:
    """Once in each outage."""
    began_ms = known.load(check.db, budget.id).outage_ms
    if left.is_known and check.first_time(f"outage:{budget.name}:{began_ms}"):
        amount = words.show(max(0, left.amount or 0), budget.unit)
        within = "" if left.amount is None else f" within the {amount} last known to be left"
        text = (
            f"The {_silent(check, budget)}. Work goes on{within}, and is charged when it is back."
        )
        check.tell_user(text)
        check.log("error", "team", text)


def stop_text(view: View, budget: SharedBudget, left: Remainder) -> str:
    amount = words.show(max(0, left.amount or 0), budget.unit)
    reason = left.why_less or f"this machine has {amount} of what it last knew to be left"
    return f"the {_silent(view, budget)}, and {reason}"


def _silent(view: View, budget: SharedBudget) -> str:
    return f"{budget.title} cannot be reached ({why(view, budget)})"
