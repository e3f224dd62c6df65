"""Spend by day, week, month, 5-hour block, session, model, project, folder, branch or agent."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import tzinfo
from typing import Any, NamedTuple

from mcp_cost import clock
from mcp_cost.features.reports import queries
from mcp_cost.features.reports.figures import Figures, rewrite_cost
from mcp_cost.features.reports.queries import BRANCH_MARK, Scope
from mcp_cost.features.reports.scope import Calendar
from mcp_cost.ledger import charges, folders
from mcp_cost.ledger.db import Db, Snapshot
from mcp_cost.ledger.sums import SLOT_MS
from mcp_cost.money import dollars
from mcp_cost.providers.prices import Prices
from mcp_cost.repositories import spelt

BY_TIME = ("day", "week", "month", "block")
GROUPINGS = (
    "day",
    "week",
    "month",
    "session",
    "model",
    "project",
    "folder",
    "branch",
    "agent",
    "block",
)
BLOCK_MS = 5 * clock.HOUR_MS


class Summary(NamedTuple):
    by: str
    rows: dict[str, Figures]  # Times oldest first; anything else costliest first.
    totals: Figures
    unpriced_models: list[str]
    projects: dict[str, str]  # By session, in a report by session.

    @property
    def is_by_time(self) -> bool:
        return self.by in BY_TIME

    def leading(self, most: int) -> list[str]:
        """The rows that matter: the latest of a report by time, and the costliest of any other."""
        keys = list(self.rows)
        return keys[-most:] if self.is_by_time else keys[:most]

    def row_json(self, key: str) -> dict[str, Any]:
        row = self.rows[key]
        found = {"key": key, **row.to_json()}
        if self.by == "branch":
            found["key"], _, found["project"] = key.partition(BRANCH_MARK)
        if self.by == "session":
            found["project"] = self.projects.get(key, "")
            found.update(first_at=clock.iso(row.first_ms), last_at=clock.iso(row.last_ms))
        if self.by == "block":
            found["ends_at"] = clock.iso(block_end_ms(key))
        return found

    def to_json(self) -> dict[str, Any]:
        rows = [
            {**self.row_json(key), "models": {m: dollars(n) for m, n in row.costliest_models}}
            for key, row in self.rows.items()
        ]
        return {
            "by": self.by,
            "rows": rows,
            "totals": self.totals.to_json(),
            "unpriced_models": self.unpriced_models,
        }


def summarise(db: Db, prices: Prices, by: str, scope: Scope, calendar: Calendar) -> Summary:
    group = "slot" if by in BY_TIME else "folder" if by == "project" else by
    with Snapshot(db):
        cells, rewrites = queries.cells(db, group, scope), queries.rewrites(db, group, scope)
    name = _namer(db, by, {cell.group for cell in cells}, calendar)
    rows: dict[str, Figures] = defaultdict(Figures)
    totals = Figures()
    for cell in cells:
        rows[name(cell.group)].add(cell)
        totals.add(cell)
    for write in rewrites:
        lost = rewrite_cost(write, prices)
        rows[name(write.group)].rewrite_cost += lost
        totals.rewrite_cost += lost
    order = sorted(rows, key=lambda k: (rows[k].first_ms if by in BY_TIME else -rows[k].cost, k))
    return Summary(
        by,
        {key: rows[key] for key in order},
        totals,
        [model for model in charges.unpriced_models(db) if model in totals.models],
        queries.projects(db) if by == "session" else {},
    )


def _namer(db: Db, by: str, groups: set[Any], calendar: Calendar) -> Callable[[Any], str]:
    """From a group as the ledger sums it to the row that it is part of."""
    if by == "block":  # A block may have begun before the scope does, or in another project.
        return _block_names({*queries.busy_slots(db), *groups}, calendar.tz).__getitem__
    if by in BY_TIME:
        return _period_names(groups, by, calendar).__getitem__
    if by not in ("project", "branch"):
        return spelt if by == "folder" else str
    projects = folders.projects(db)

    def with_project(group: str) -> str:
        branch, mark, folder = group.rpartition(BRANCH_MARK)
        return branch + mark + projects.get(folder, folder)

    return with_project


def period_name(period: str, start_ms: int, tz: tzinfo | None) -> str:
    """A week is named by its Monday, and a month by the one it starts in."""
    return clock.local(start_ms, tz).strftime("%Y-%m" if period == "month" else "%Y-%m-%d")


def _period_names(slots: Iterable[int], period: str, calendar: Calendar) -> dict[int, str]:
    names, name, end_ms = {}, "", 0
    for slot in sorted(slots):
        if slot * SLOT_MS >= end_ms:
            start_ms, end_ms = calendar.bounds(period, slot * SLOT_MS)
            name = period_name(period, start_ms, calendar.tz)
        names[slot] = name
    return names


def _block_names(slots: Iterable[int], tz: tzinfo | None) -> dict[int, str]:
    """A block opens on the UTC hour before the first spend that falls outside any block."""
    names, name, end_ms = {}, "", 0
    for slot in sorted(slots):
        if slot * SLOT_MS >= end_ms:
            start_ms = slot * SLOT_MS // clock.HOUR_MS * clock.HOUR_MS
            end_ms = start_ms + BLOCK_MS
            name = clock.local(start_ms, tz).astimezone(tz).isoformat(timespec="minutes")
        names[slot] = name
    return names


def block_end_ms(key: str) -> int:
    return (clock.parse_iso(key) or 0) + BLOCK_MS
