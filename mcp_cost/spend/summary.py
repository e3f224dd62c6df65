"""Spend in rows, one for each combination of the groupings asked for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from mcp_cost import apps, clock
from mcp_cost.apps import reading
from mcp_cost.core import payers
from mcp_cost.core.periods import CALENDAR
from mcp_cost.errors import UserError
from mcp_cost.guard import facts, listeners
from mcp_cost.guard.check import View
from mcp_cost.ledger import charges, folders
from mcp_cost.ledger.db import Snapshot
from mcp_cost.ledger.sums import SLOT_MS
from mcp_cost.money import dollars, show_usd
from mcp_cost.providers.prices import full_name
from mcp_cost.repositories import spelt
from mcp_cost.spend import queries
from mcp_cost.spend.queries import UNITEMISED, Cell
from mcp_cost.spend.scope import Calendar, Scope
from mcp_cost.text import printable

BY_TIME = (*CALENDAR, "block")
GROUPINGS = (
    *(*BY_TIME, "app", "payer", "model"),
    *("project", "folder", "budget", "branch", "pr", "session", "agent"),
)
BLOCK_MS = 5 * clock.HOUR_MS
WEEK_FIELD = "estimated_week_percent"
TOKENS = ("input", "output", "cache_read", "cache_write_5m", "cache_write_1h")
# What the ledger sums by, where that is finer than the grouping.
_SUMMED_BY = {**dict.fromkeys(BY_TIME, "slot"), "project": "folder", "budget": "folder"}

Key = tuple[str, ...]


class Figures:
    """What every row of every report holds."""

    def __init__(self) -> None:
        self.requests = self.input = self.output = 0
        self.cache_read = self.cache_write_5m = self.cache_write_1h = 0
        self.cost = self.miss_cost = 0
        self.first_ms, self.last_ms = clock.FOREVER_MS, 0
        self.costs: dict[tuple[str, str, str], int] = {}  # By model, app and payer.

    def add(self, cell: Cell) -> None:
        self.requests += cell.requests
        self.input += cell.input
        self.output += cell.output
        self.cache_read += cell.cache_read
        self.cache_write_5m += cell.cache_write_5m
        self.cache_write_1h += cell.cache_write_1h
        self.cost += cell.cost
        self.first_ms = min(self.first_ms, cell.first_ms)
        self.last_ms = max(self.last_ms, cell.last_ms)
        whose = (full_name(cell.model) or UNITEMISED, cell.app, cell.payer)
        self.costs[whose] = self.costs.get(whose, 0) + cell.cost

    def less(self, others: Sequence[Figures]) -> Figures:
        """What the others leave of these counts and costs."""
        rest = Figures()
        for name in ("requests", *TOKENS, "cost", "miss_cost"):
            setattr(rest, name, getattr(self, name) - sum(getattr(one, name) for one in others))
        for whose, cost in self.costs.items():
            rest.costs[whose] = cost - sum(one.costs.get(whose, 0) for one in others)
        return rest

    def cost_by(self, grouping: str) -> dict[str, int]:
        """By `model`, `app` or `payer`, costliest first."""
        at = ("model", "app", "payer").index(grouping)
        found: dict[str, int] = {}
        for whose, cost in self.costs.items():
            found[whose[at]] = found.get(whose[at], 0) + cost
        return dict(sorted(found.items(), key=lambda entry: -entry[1]))

    def paid_by(self, *some: str) -> int:
        return sum(cost for (_, _, payer), cost in self.costs.items() if payer in some)

    @property
    def billed(self) -> int:
        return self.paid_by(payers.API, payers.CREDITS)

    @property
    def unitemised(self) -> int:
        return sum(cost for (model, _, _), cost in self.costs.items() if model == UNITEMISED)

    @property
    def cache_write(self) -> int:
        return self.cache_write_5m + self.cache_write_1h

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def hit_rate(self) -> float | None:
        """The share of prompt tokens that were read from the cache."""
        return self.cache_read / self.prompt if self.prompt else None

    def to_json(self, week: Week | None = None) -> dict[str, Any]:
        return {
            "requests": self.requests,
            **{name: getattr(self, name) for name in TOKENS},
            "usd": dollars(self.cost),
            "unitemised_usd": dollars(self.unitemised),
            "cache_hit_rate": None if self.hit_rate is None else round(self.hit_rate, 4),
            "cache_rewrite_usd": dollars(self.miss_cost),
            "billed_usd": dollars(self.billed),
            "plan_usd": dollars(self.paid_by(payers.PLAN)),
            "unknown_payer_usd": dollars(self.paid_by(payers.UNKNOWN)),
            **({WEEK_FIELD: round(100 * week.share(self), 2)} if week else {}),
        }


class Week(NamedTuple):
    """A subscriber's weekly allowance. A share of it is always called an estimate."""

    worth: int  # At list price.
    app: str

    def share(self, figures: Figures) -> float:
        """History that names no payer is taken to be the plan's, as the app's use is now."""
        whose = [(self.app, payer) for payer in (payers.PLAN, payers.UNKNOWN)]
        return sum(cost for key, cost in figures.costs.items() if key[1:] in whose) / self.worth


class Summary(NamedTuple):
    by: tuple[str, ...]
    fields: tuple[str, ...]  # What a key holds: `by`, then any that tells where a row was.
    rows: dict[Key, Figures]
    totals: Figures
    unpriced_models: Sequence[str] = ()
    week: Week | None = None
    gaps: Sequence[str] = ()  # Sentences on what is not counted exactly.

    @property
    def is_by_time(self) -> bool:
        return self.by[0] in BY_TIME

    def leading(self, most: int) -> list[Key]:
        """The rows that matter: the latest of a report by time, and the costliest of any other."""
        keys = list(self.rows)
        return keys[-most:] if self.is_by_time else keys[:most]

    @property
    def more_fields(self) -> list[str]:
        """Those that a row has beside its groupings and figures."""
        times = {"session": ["first_at", "last_at"], "block": ["ends_at"]}
        return [*self.fields[len(self.by) :], *(f for by in self.by for f in times.get(by, ()))]

    def row_json(self, key: Key) -> dict[str, Any]:
        row, named = self.rows[key], dict(zip(self.fields, key))
        found = {"key": " / ".join(key[: len(self.by)]), **row.to_json(self.week)}
        found.update(named if len(self.by) > 1 else zip(self.fields[1:], key[1:]))
        if "session" in named:
            found.update(first_at=clock.iso(row.first_ms), last_at=clock.iso(row.last_ms))
        if "block" in named:
            found["ends_at"] = clock.iso(block_end_ms(named["block"]))
        return found

    def to_json(self) -> dict[str, Any]:
        rows = [
            {
                **self.row_json(key),
                "models": {model: dollars(n) for model, n in row.cost_by("model").items()},
            }
            for key, row in self.rows.items()
        ]
        return {
            "by": self.by[0] if len(self.by) == 1 else list(self.by),
            "rows": rows,
            "totals": self.totals.to_json(self.week),
            "unpriced_models": list(self.unpriced_models),
        }


def groupings(typed: Iterable[str], known: Sequence[str] = GROUPINGS) -> tuple[str, ...]:
    """Each `--by`, which may also list several with commas."""
    found = tuple(dict.fromkeys(by.strip().lower() for some in typed for by in some.split(",")))
    for by in found:
        if by not in known:
            raise UserError(f"--by takes {', '.join(known)}; not {printable(by, 40)!r}.")
    return found


def gather(by: Sequence[str], cells: Iterable[Cell], fields: Sequence[str] = ()) -> Summary:
    """Each cell's group is its row's key. Times go oldest first, and the rest costliest first."""
    rows: dict[Key, Figures] = defaultdict(Figures)
    totals = Figures()
    for cell in cells:
        rows[cell.group].add(cell)
        totals.add(cell)
    order = list(rows)
    for n in reversed(range(len(by))):  # A stable sort, so that the first grouping leads.
        ranks: dict[Key, int] = {}
        for key, row in rows.items():
            head = key if n == len(by) - 1 else key[: n + 1]
            if by[n] in BY_TIME:
                ranks[head] = min(ranks.get(head, clock.FOREVER_MS), row.first_ms)
            else:
                ranks[head] = ranks.get(head, 0) - row.cost
        size = None if n == len(by) - 1 else n + 1
        order.sort(key=lambda key: (ranks[key[:size]], key[:size]))
    return Summary(tuple(by), tuple(fields or by), {key: rows[key] for key in order}, totals)


def summarise(
    view: View, by: Sequence[str], scope: Scope, calendar: Calendar, week: Week | None = None
) -> Summary:
    """From this machine's ledger."""
    db = view.db
    # A branch's name means little without its project, and nor does a session's id.
    placed = {"branch", "session"}.intersection(by) and "project" not in by
    fields = [*by, "project"] if placed else by
    groups = [_SUMMED_BY.get(field, field) for field in fields]
    with Snapshot(db):
        cells, misses = queries.cells(db, groups, scope), queries.misses(db, groups, scope)
    namers = [
        _namer(view, field, {cell.group[n] for cell in cells}, calendar)
        for n, field in enumerate(fields)
    ]

    def key(group: tuple[Any, ...]) -> Key:
        return tuple([name(value) for name, value in zip(namers, group)])

    found = gather(by, (Cell(key(cell.group), *cell[1:]) for cell in cells), fields)
    for miss in misses:
        lost = miss.cost(view.prices)
        found.rows[key(miss.group)].miss_cost += lost
        found.totals.miss_cost += lost
    gaps = gaps_in(view, scope, found.totals)
    return found._replace(unpriced_models=unpriced(view, found.totals), week=week, gaps=gaps)


def gaps_in(view: View, scope: Scope, totals: Figures) -> list[str]:
    """What the histories leave out, and what stands in for it."""
    histories = (reading.history_of(app, view.env) for app in totals.cost_by("app"))
    found = [history.leaves_out for history in histories if history and history.leaves_out]
    if cost := queries.estimated(view.db, scope):
        found.append(f"{show_usd(cost)} is an estimate, for requests that were cut off uncounted.")
    return found


def unpriced(view: View, totals: Figures) -> list[str]:
    used = totals.cost_by("model")
    return [model for model in charges.unpriced_models(view.db) if full_name(model) in used]


def weekly_allowance(view: View) -> Week | None:
    """If the user is a subscriber, and its worth has been measured."""
    if not view.state.conversation.subscriber:
        return None
    app = view.state.app or apps.NAMES[0]
    return next((Week(worth, app) for worth in listeners.gather("week_worth", view) if worth), None)


def _namer(view: View, by: str, groups: set[Any], calendar: Calendar) -> Callable[[Any], str]:
    """From a group as the ledger sums it to the row that it is part of."""
    if by == "block":  # A block may have begun before the scope does, or in another project.
        groups = {*queries.busy_slots(view.db), *groups}
    if by in BY_TIME:
        return _time_names(groups, by, calendar).__getitem__
    if by == "budget":  # Work under several has one row, so that the rows still add up.
        folders.place(view.db)
        names: dict[str, list[str]] = defaultdict(list)
        for name in sorted(view.settings["budgets"]):
            for (path,) in view.db.execute(*folders.within(facts.folders_of(view, name))):
                names[path].append(name)
        return lambda folder: " + ".join(names[folder])
    if by == "project":
        projects = folders.projects(view.db)
        return lambda folder: projects.get(folder, folder)
    return {"folder": spelt, "model": full_name}.get(by, str)


def _time_names(slots: Iterable[int], by: str, calendar: Calendar) -> Mapping[int, str]:
    """A block opens on the UTC hour before the first spend that falls outside any block."""
    names, name, end_ms, tz = {}, "", 0, calendar.tz
    for slot in sorted(slots):
        at_ms = slot * SLOT_MS
        if at_ms >= end_ms and by == "block":
            start_ms = at_ms // clock.HOUR_MS * clock.HOUR_MS
            name = clock.local(start_ms, tz).astimezone(tz).isoformat(timespec="minutes")
            end_ms = start_ms + BLOCK_MS
        elif at_ms >= end_ms:
            name, end_ms = calendar.name(by, at_ms), calendar.bounds(by, at_ms)[1]
        names[slot] = name
    return names


def block_end_ms(key: str) -> int:
    return (clock.parse_iso(key) or 0) + BLOCK_MS
