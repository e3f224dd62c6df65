"""Own up when spend is counted at a guessed price, or cannot be counted at all."""

from __future__ import annotations

from mcp_cost.apps.prices import is_managed
from mcp_cost.core import events, loops, periods, standing
from mcp_cost.core.limits import LIMITS, MONEY
from mcp_cost.core.step import Stop
from mcp_cost.core.usage import Usage
from mcp_cost.errors import UserError
from mcp_cost.features.prices import own
from mcp_cost.guard.check import Check, View
from mcp_cost.guard.listeners import Finding, Listener
from mcp_cost.ledger import booking, charges, sessions
from mcp_cost.text import printable

NO_USAGE = (
    "A response came with no usage (token counts), so its cost is unknown and no limit counts it. "
    "Have your gateway or model server pass usage on, or give a free model a price of 0."
)
_COMMAND = ("mcp-cost", "prices")
_MATTERS_FROM = 0.05  # A guess is named once it makes up this share of the limit.


class Pricing(Listener):
    def prepare(self, check: Check) -> None:
        if _has_new_rates(check):
            booking.reprice(check.db, check.prices)

    def on_event(self, check: Check) -> None:
        event, session = check.event, check.state.session
        if _has_new_rates(check):
            # Only the user changes a session's rates, and its totals were made at the old ones.
            check.state.tally.recount()
        check.memory("prices")["rates"] = _rates(check)
        if isinstance(event, events.Command) and (event.plugin, event.name) == _COMMAND:
            check.answer.reply = _set_rates(check, event)
        if isinstance(event, events.Response) and event.answered and not any(event.usage or ()):
            sessions.note_unmetered(check.db, session, check.now_ms)
        if not check.at(events.Prompt) and _is_unmetered(check) and not _is_free(check):
            check.fault("no usage", NO_USAGE)

    def finish(self, check: Check) -> None:
        """Beside the dialog, since more budget is the wrong answer to a wrong price."""
        question = check.answer.question
        if question and question.times == 1 and (text := explain(check, Stop(question.keys, ""))):
            check.tell_user(text)


def _rates(check: Check) -> str:
    return loops.fingerprint(str(check.settings["prices"])) if check.settings["prices"] else ""


def _has_new_rates(check: Check) -> bool:
    return check.state.features.get("prices", {}).get("rates") not in (None, _rates(check))


def _is_unmetered(view: View) -> bool:
    """Since the user's last prompt. By the next, they may have mended it."""
    return sessions.unmetered_ms(view.db, view.state.session) > view.state.step.step_ms


def _is_free(check: Check) -> bool:
    model = check.event.model or check.state.conversation.model
    return not check.prices.price(model, Usage(10**6, 10**6), check.now_ms).cost


def _guessed_models(view: View, stop: Stop) -> list[str]:
    """Those that this stop owes something to, the costliest first."""
    found = []
    for row in (LIMITS[key] for key in stop.keys if key in LIMITS and LIMITS[key].unit == MONEY):
        root = None if row.period in periods.CALENDAR else view.state.root
        since_ms, _ = standing.span(view.state, row, view.now_ms)
        least = _MATTERS_FROM * (view.limit(row.key) or 0)
        found += [m for m, cost in charges.guessed(view.db, since_ms, root) if cost >= least]
        found.append(view.event.model if isinstance(view, Check) else "")
    return [model for model in dict.fromkeys(found) if model and not view.prices.knows(model)]


def _set_rates(check: Check, command: events.Command) -> str:
    """Not one of the feature's `slash` commands, which cannot change the session's settings."""
    from mcp_cost.controls import editing, slash

    state = check.state
    try:
        given = own.parse(command.arguments.split(), "/mcp-cost:prices")
        slash.require_user(check, "prices")
        changes = own.change(check.paths, given)
        editing.change(
            check.db, check.paths, changes, check.now_ms, by_user=True, session=state.session
        )
    except UserError as error:
        return str(error)
    # This model alone: whatever else was written to the file still waits for the user.
    state.settings.set("prices", own.merged(state.settings["prices"], given), "user")
    state.step.go_on()
    return own.confirm(given)


def explain(view: View, stop: Stop) -> str:
    guessed = _guessed_models(view, stop)
    if not guessed:
        return ""
    names, first = printable(", ".join(guessed[:3])), printable(guessed[0])
    text = f"The price of {names} is a guess: that of {view.prices.guessed_as(guessed[0])}."
    if is_managed(view.settings):
        return f"{text} {own.OVERRULED}"
    from shlex import quote

    return (
        f"{text} Set it, in USD per million tokens: /mcp-cost:prices {first} INPUT OUTPUT "
        f"(0 0 if it is free). In a terminal: `mcp-cost prices set {quote(first)} 0 0`."
    )


def diagnose(view: View) -> list[Finding]:
    rates, findings = view.prices.contract, []
    if rates.source:
        text = f"your organisation's rates apply, from modelPricing in {rates.source}"
        findings.append(Finding("prices", "ok", text))
    if _is_unmetered(view):
        findings.append(Finding("usage", "warning", NO_USAGE))
    return findings


LISTENER = Pricing()
