"""Read the team's database, as any member may."""

from __future__ import annotations

from datetime import date, datetime
from decimal import Decimal
from typing import NamedTuple

from mcp_cost.errors import UserError
from mcp_cost.features.team import postgres
from mcp_cost.features.team.backend import Balance
from mcp_cost.features.team.postgres import Connection


class Budget(NamedTuple):
    name: str
    frozen: bool
    timezone: str
    member_percent: float | None
    balances: list[Balance]  # The team's, and the caller's own.


class Terms(NamedTuple):
    only_roles: list[str] | None = None
    alert_percents: list[int] | None = None  # None with no webhook.
    alert_problem: str | None = None


class LimitRow(NamedTuple):
    """A row of the view `limits`."""

    budget: str
    kind: str
    name: str
    period: str
    limit_usd: Decimal
    spent_usd: Decimal
    held_usd: Decimal
    increase_usd: Decimal
    increase_ends_at: datetime | None
    resets_at: datetime


class SpendRow(NamedTuple):
    """A row of the view `spend`, with the moments at which its day and its month begin and end."""

    budget: str
    day: date
    member: str
    project: str
    repository: str
    branch: str
    model: str
    usd: Decimal
    day_starts: datetime
    day_ends: datetime
    month_starts: datetime
    month_ends: datetime


def budgets(connection: Connection, name: str | None) -> list[Budget]:
    """The named budget, which must exist, or all of them."""
    rows = connection.execute("SELECT * FROM mcp_cost.overview(%s)", (name,)).fetchall()
    if name and not rows:
        raise UserError(f"There is no budget {name!r}. `mcp-cost team set` creates one.")
    return [
        Budget(
            found,
            frozen,
            zone,
            None if percent is None else float(percent),
            postgres.read_balances(balances),
        )
        for found, frozen, zone, percent, balances in rows
    ]


def terms(connection: Connection, budget: str) -> Terms:
    query = """SELECT only_roles, alert_percents, alert_problem
        FROM mcp_cost_reports.budgets WHERE budget = %s"""
    return Terms(*connection.execute(query, (budget,)).fetchall()[0])


def limits(connection: Connection, budget: str | None = None) -> list[LimitRow]:
    query = """SELECT * FROM mcp_cost_reports.limits WHERE budget = coalesce(%s, budget)
        ORDER BY budget, kind <> 'team', kind, name, array_position('{day,week,month}', period)"""
    return [LimitRow(*row) for row in connection.execute(query, (budget,))]


def report(
    connection: Connection, name: str, by: str, since: date | None, until: date | None
) -> list[tuple[str, int]]:
    query = "SELECT * FROM mcp_cost.report(%s, %s, %s, %s)"
    rows = [(key, int(n)) for key, n in connection.execute(query, (name, by, since, until))]
    return sorted(rows) if by == "day" else rows


def spend(
    connection: Connection, name: str, since: date | None, until: date | None
) -> list[SpendRow]:
    rows = connection.execute(
        """SELECT s.*, day::timestamp AT TIME ZONE timezone,
            (day + 1)::timestamp AT TIME ZONE timezone,
            began AT TIME ZONE timezone, (began + interval '1 month') AT TIME ZONE timezone
        FROM mcp_cost_reports.spend s JOIN mcp_cost_reports.budgets USING (budget),
            date_trunc('month', day::timestamp) began
        WHERE budget = %s
            AND day BETWEEN coalesce(%s::date, '-infinity') AND coalesce(%s::date, 'infinity')
        ORDER BY day, member, project, repository, branch, model""",
        (name, since, until),
    )
    return [SpendRow(*row) for row in rows]


def stops(connection: Connection) -> list[tuple[str, str, int]]:
    """Budget, member and how many, this month."""
    return connection.execute(
        """SELECT budget, member, sum(stops)::bigint
        FROM mcp_cost_reports.stops JOIN mcp_cost_reports.budgets USING (budget)
        WHERE day >= date_trunc('month', today)::date GROUP BY 1, 2"""
    ).fetchall()


def spend_this_month(connection: Connection) -> list[tuple[str, str, str, str, Decimal]]:
    """Budget, member, repository, model and dollars."""
    return connection.execute(
        """SELECT budget, member, repository, model, sum(usd)
        FROM mcp_cost_reports.spend JOIN mcp_cost_reports.budgets USING (budget)
        WHERE day >= date_trunc('month', today)::date GROUP BY 1, 2, 3, 4"""
    ).fetchall()
