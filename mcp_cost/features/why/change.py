"""What changed between a period and those before it, in dollars that add up to the difference.

Subagents, cache misses and spend outside any conversation are compared whole. The rest is each
project's main conversations: first the number of requests changes, at the earlier cost of one;
then what a request holds, at the earlier prices; then the prices, which is mostly the model.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from mcp_cost import clock
from mcp_cost.features.why import kinds
from mcp_cost.guard.check import View
from mcp_cost.ledger import folders
from mcp_cost.ledger.db import Snapshot
from mcp_cost.ledger.sums import SLOT_MS
from mcp_cost.money import dollars, show_usd
from mcp_cost.providers.prices import full_name
from mcp_cost.spend import queries, words
from mcp_cost.spend.queries import Cell
from mcp_cost.spend.scope import Calendar, Scope
from mcp_cost.spend.summary import TOKENS, Figures

EARLIER_DAYS, EARLIER_PERIODS = 7, 4
MOST_PROJECTS = 3
_PLAIN_NAMES = {
    "other_projects": "requests in other projects",
    "new_input": "new text added to the context",
}
_GROUPS = ("slot", "folder", "role")


class Reason(NamedTuple):
    kind: str
    name: str
    detail: str
    cost: int  # Negative if it made the period cheaper.


class Change(NamedTuple):
    length: str  # Of each period, as a noun.
    periods: int  # How many earlier ones the average is of.
    earlier: int
    reasons: list[Reason]  # Those that added most come first.

    @property
    def cost(self) -> int:
        return sum(reason.cost for reason in self.reasons)

    def to_json(self) -> dict[str, Any]:
        return {
            "usd": dollars(self.cost),
            "earlier_usd": dollars(self.earlier),
            "earlier_periods": self.periods,
            "reasons": [
                {"kind": kind, "name": name, "detail": detail, "usd": dollars(cost)}
                for kind, name, detail, cost in self.reasons
            ],
        }


class _Side:
    """The spend of one period, or of all the earlier ones."""

    def __init__(self) -> None:
        self.periods: set[int] = set()
        self.by_role: dict[str, Figures] = defaultdict(Figures)
        self.projects: dict[str, Figures] = defaultdict(Figures)  # Main conversations only.
        self.cells: dict[str, list[Cell]] = defaultdict(list)  # The same.

    @property
    def cost(self) -> int:
        return sum(figures.cost for figures in self.by_role.values())


def compare(view: View, scope: Scope, calendar: Calendar) -> Change | None:
    """None if the scope is no stretch of days, or nothing was spent in those before it."""
    if scope.session or not 0 < scope.since_ms <= view.now_ms:
        return None
    length, spans = _spans(scope, calendar, view.now_ms)
    now, before = _sides(view, scope, spans)
    if not (count := len(before.periods)):
        return None
    amounts: dict[tuple[str, str], float] = defaultdict(float)
    for project in {*now.projects, *before.projects}:
        for kind, amount in _in_project(view, now, before, project).items():
            amounts[kind, project if kind == "project" else ""] += amount
    main, was = now.by_role["main"], before.by_role["main"]
    amounts["cache_misses", ""] = main.miss_cost - was.miss_cost / count
    for role in ("subagents", "other"):
        amounts[role, ""] = now.by_role[role].cost - before.by_role[role].cost / count
    projects = sorted(
        (k for k in amounts if k[0] == "project"), key=lambda k: (-abs(amounts[k]), k)
    )
    if len(projects) > MOST_PROJECTS + 1:
        amounts["other_projects", ""] = sum(map(amounts.pop, projects[MOST_PROJECTS:]))
    earlier = round(before.cost / count)
    names = words.short_names({*now.projects, *before.projects})
    reasons = [
        Reason(kind, *_describe(kind, names.get(project, ""), project, now, before), cost)
        for (kind, project), cost in words.apportion(amounts, now.cost - earlier).items()
        if cost
    ]
    return Change(length, count, earlier, sorted(reasons, key=lambda one: (-one.cost, one.name)))


def _spans(scope: Scope, calendar: Calendar, now_ms: int) -> tuple[str, list[tuple[int, int]]]:
    """The period and those before it. If it is not over, only as many days of each."""
    start = clock.local(scope.since_ms, calendar.tz)

    def days_until(at_ms: int) -> int:
        return (clock.local(at_ms, calendar.tz).date() - start.date()).days

    tomorrow_ms = calendar.bounds("day", now_ms)[1]
    end_ms = tomorrow_ms if scope.until_ms == clock.FOREVER_MS else scope.until_ms
    length, so_far = days_until(end_ms), days_until(min(end_ms, tomorrow_ms))
    is_month = calendar.bounds("month", scope.since_ms) == (scope.since_ms, end_ms)
    spans = [(scope.since_ms, end_ms)]
    for _ in range(EARLIER_DAYS if length == 1 else EARLIER_PERIODS):
        next_ms = spans[-1][0]
        if next_ms < (length + 31) * clock.DAY_MS:
            break  # Before 1970.
        if is_month:
            start = clock.local(calendar.bounds("month", next_ms - 1)[0], calendar.tz)
        else:
            start -= timedelta(days=length)
        cut_ms = clock.epoch_ms(start + timedelta(days=so_far)) if so_far < length else next_ms
        spans.append((clock.epoch_ms(start), min(cut_ms, next_ms)))
    if is_month and so_far == length:
        return "month", spans
    return {1: "day", 7: "week"}.get(so_far, f"{so_far}-day period"), spans


def _sides(view: View, scope: Scope, spans: Sequence[tuple[int, int]]) -> tuple[_Side, _Side]:
    now, before, projects = _Side(), _Side(), folders.projects(view.db)
    whole = scope._replace(since_ms=spans[-1][0])
    with Snapshot(view.db):
        cells = queries.cells(view.db, _GROUPS, whole)
        misses = queries.misses(view.db, _GROUPS, whole)

    def holders(group: tuple[Any, ...], cell: Cell | None = None) -> list[Figures]:
        slot, folder, role = group
        for n, (start_ms, end_ms) in enumerate(spans):
            if start_ms <= slot * SLOT_MS < end_ms:
                side, project = before if n else now, projects.get(folder, folder)
                side.periods.add(n)
                if role != "main":
                    return [side.by_role[role]]
                side.cells[project] += [cell] if cell else []
                return [side.by_role[role], side.projects[project]]
        return []

    for cell in cells:
        for figures in holders(cell.group, cell):
            figures.add(cell)
    for miss in misses:
        for figures in holders(miss.group):
            figures.miss_cost += miss.cost(view.prices)
    return now, before


def _in_project(view: View, now: _Side, before: _Side, project: str) -> dict[str, float]:
    new, old = now.projects[project], before.projects[project]
    new_cost, old_cost = new.cost - new.miss_cost, old.cost - old.miss_cost
    if not (new.requests and new.cost and old.requests and old.cost):
        return {"project": new_cost - old_cost / len(before.periods)}
    rates = _rates(view, before.cells[project], old)
    growth = new.requests / old.requests
    as_before = new_cost * sum(rates[kind] * getattr(new, kind) for kind in TOKENS) / new.cost
    answers = rates["output"] * (new.output - growth * old.output)
    # A longer context is read again; what is new in it is told apart, being many times dearer.
    context = rates["cache_read" if old.cache_read else "input"] * (
        new.prompt - growth * old.prompt
    )
    return {
        "project": old_cost * (growth - 1 / len(before.periods)),
        "answers": answers,
        "context": context,
        "new_input": as_before - growth * old_cost - answers - context,
        "models": new_cost - as_before,
    }


def _rates(view: View, cells: Sequence[Cell], total: Figures) -> dict[str, float]:
    """What a token of each kind cost on average, or would have, on the models then in use."""
    rates = dict.fromkeys(TOKENS, 0.0)
    for cell in cells:
        listed = kinds.rates(view.prices, cell.model, cell.first_ms // clock.DAY_MS, 1)
        for kind in TOKENS:
            weight = kind if getattr(total, kind) else "requests"
            rates[kind] += getattr(listed, kind) * getattr(cell, weight) / getattr(total, weight)
    at_list = sum(rates[kind] * getattr(total, kind) for kind in TOKENS) or 1
    return {kind: rate * total.cost / at_list for kind, rate in rates.items()}


def _describe(kind: str, name: str, project: str, now: _Side, before: _Side) -> tuple[str, str]:
    count, new, old = len(before.periods), now.by_role["main"], before.by_role["main"]
    if kind == "project":
        made, usual = now.projects[project].requests, before.projects[project].requests / count
        return f"requests in {name}", f"{made:,} against {usual:,.0f}"
    if kind in ("context", "answers"):
        field, name = (
            ("prompt", "context size") if kind == "context" else ("output", "answer length")
        )
        sizes = [words.tokens(getattr(one, field) // one.requests) for one in (new, old)]
        return name, f"{sizes[0]} tokens a request against {sizes[1]}"
    if kind == "models":
        shares, usual_shares = _model_shares(now), _model_shares(before)
        model = max(shares, key=lambda model: shares[model] - usual_shares.get(model, 0))
        share, was = f"{shares[model]:.0%}", f"{usual_shares.get(model, 0):.0%}"
        return "models and prices", f"{model}: {share} of requests against {was}" * (share != was)
    if kind in _PLAIN_NAMES:
        return _PLAIN_NAMES[kind], ""
    if kind == "cache_misses":
        name, costs = "cache misses", (new.miss_cost, old.miss_cost)
    else:
        name = "subagents" if kind == "subagents" else "compaction and other side calls"
        costs = (now.by_role[kind].cost, before.by_role[kind].cost)
    return name, f"{show_usd(costs[0])} against {show_usd(costs[1] // count)}"


def _model_shares(side: _Side) -> dict[str, float]:
    requests = Counter[str]()
    for cells in side.cells.values():
        for cell in cells:
            requests[full_name(cell.model)] += cell.requests
    return {model: n / side.by_role["main"].requests for model, n in sorted(requests.items())}
