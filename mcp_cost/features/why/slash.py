"""`why` for those who cannot wait for a long history: `/mcp-cost:why`, and the model."""

from __future__ import annotations

import time

from mcp_cost.errors import UserError
from mcp_cost.features.why import explanation, screen, splits
from mcp_cost.guard.check import Check, View
from mcp_cost.spend import slash
from mcp_cost.spend.scope import Filters, Scope

WIDTH = 92


def why(check: Check, arguments: str) -> str:
    """This session, unless a filter says otherwise."""
    deadline = time.monotonic() + slash.ANSWER_IN_S
    filters, by = slash.parse(arguments, "/mcp-cost:why yesterday")
    if by:
        raise UserError("/mcp-cost:why has no --by. /mcp-cost:report does.")
    if not any(filters):
        filters = Filters(session="this")
    scope, calendar, complete = slash.prepare(check, filters)
    split = splits.within(deadline - time.monotonic(), check, scope)
    found = explanation.explain(check, scope, calendar, split)
    if found.sessions:
        text = screen.render(found, scope, calendar.tz, WIDTH)
    else:
        text = slash.nothing(check, filters, scope)
    return text if complete and split.complete else f"{text}\n{slash.UNFINISHED}"


def causes(view: View, scope: Scope, most: int, seconds: float) -> tuple[dict[str, int], bool]:
    """The largest causes and then the rest as one; and whether the time was enough."""
    split = splits.within(seconds, view, scope)
    return screen.named_causes(split.total.by_cause, most), split.complete
