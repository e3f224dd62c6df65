"""The budgets and their members, as `team status` and `team members` show them to any member."""

from __future__ import annotations

from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from mcp_cost import clock
from mcp_cost.core.periods import CALENDAR
from mcp_cost.errors import UserError
from mcp_cost.features.team import admin, words
from mcp_cost.features.team.backend import TeamBalance
from mcp_cost.money import USD, show_usd
from mcp_cost.text import plural, printable

if TYPE_CHECKING:
    from mcp_cost.features.team.postgres import Connection


class Terms(NamedTuple):
    """From the view `budgets`."""

    budget: str
    frozen: bool
    timezone: str
    contact: str | None
    only_roles: list[str] | None
    alert_percents: list[int] | None  # None with no webhook.
    alert_senders: list[str]
    alerts_unsent: int
    alert_problem: str | None
    member_percent: Decimal | None
    member_day_usd: Decimal | None
    member_week_usd: Decimal | None
    member_month_usd: Decimal | None

    @property
    def lacks_sender(self) -> bool:
        return self.alert_percents is not None and not self.alert_senders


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

    @property
    def balance(self) -> TeamBalance:
        limit, spent, held = (int(USD * usd) for usd in self[4:7])
        resets_ms = clock.epoch_ms(self.resets_at)
        return TeamBalance(self.period, limit - spent - held, limit, spent, held, resets_ms)


def budgets(connection: Connection, name: str | None) -> list[Terms]:
    """The named budget, which must exist, or all of them."""
    query = f"""SELECT {", ".join(Terms._fields)} FROM mcp_cost_reports.budgets
        WHERE budget = coalesce(%s, budget) ORDER BY 1"""
    found = [Terms(*row) for row in connection.execute(query, (name,))]
    if name and not found:
        raise UserError(f"There is no budget {name!r}. `mcp-cost team set` creates one.")
    return found


def limits(connection: Connection, budget: str | None = None) -> list[LimitRow]:
    query = """SELECT * FROM mcp_cost_reports.limits WHERE budget = coalesce(%s, budget)
        ORDER BY budget, kind <> 'team', kind, name, array_position('{day,week,month}', period)"""
    return [LimitRow(*row) for row in connection.execute(query, (budget,))]


def describe(connection: Connection, terms: Terms) -> dict[str, object]:
    own = _own_limits(connection, terms.budget)
    return {
        **{k: float(v) if isinstance(v, Decimal) else v for k, v in terms._asdict().items()},
        "limits": {words.key_of(row.scope): words.figures(row) for row in own},
        "all_limits": [
            {
                "kind": row.kind,
                "name": row.name,
                "period": row.period,
                **words.figures(row.balance),
                "increase": float(row.increase_usd),
                "increase_ends_at": _iso(row.increase_ends_at),
            }
            for row in limits(connection, terms.budget)
        ],
    }


def render(connection: Connection, terms: Terms, now_ms: int) -> str:
    every = limits(connection, terms.budget)
    lines = [words.standing(row, now_ms) for row in _own_limits(connection, terms.budget)]
    lines = lines or ["no limit is set for the whole team"]
    caps = {period: getattr(terms, f"member_{period}_usd") for period in CALENDAR}
    each = [f"{show_usd(int(USD * usd))} a {at}" for at, usd in caps.items() if usd is not None]
    if terms.member_percent is not None:
        each.append(f"{float(terms.member_percent):g}% of each limit")
    if each:
        lines.append(f"each member may spend: {', '.join(each)}")
    for row in every:
        name = words.limit_name(row.period, row.name)
        if row.kind != admin.TEAM:
            lines.append(f"{name}: {words.facts(row.balance, now_ms)}")
        if row.increase_ends_at:
            left = clock.show_duration(clock.epoch_ms(row.increase_ends_at) - now_ms)
            lines.append(
                f"the {name} includes {show_usd(int(USD * row.increase_usd))} more for {left}"
            )
    if terms.only_roles is not None:
        lines.append(f"who may spend it: {', '.join(terms.only_roles) or 'nobody'}")
    if terms.contact:
        lines.append(f"whom to ask: {terms.contact}")
    if terms.alert_percents is not None:
        moments = [*(f"{percent}%" for percent in terms.alert_percents), "a stop"]
        lines.append(f"alerts at: {', '.join(moments)}")
        lines.append(f"who posts them: {', '.join(terms.alert_senders) or no_sender(terms)}")
        if terms.alerts_unsent:
            why = terms.alert_problem or "no sender has been online since"
            lines.append(f"{plural(terms.alerts_unsent, 'alert')} unsent: {why}")
    heading = f"{terms.budget} ({terms.timezone}){', frozen' if terms.frozen else ''}"
    return "\n  ".join(printable(line, 2000) for line in (heading, *lines))


def no_sender(terms: Terms) -> str:
    naming = f"`mcp-cost team alert {terms.budget} --sender ROLE`"
    return f"only the owner, with `mcp-cost team sync`, until {naming} names a member"


def _own_limits(connection: Connection, budget: str) -> list[TeamBalance]:
    """The team's, and the caller's own."""
    ((rows,),) = connection.execute("SELECT mcp_cost.balances(%s, '{}')", (budget,))
    return list(map(TeamBalance.from_row, rows))


def members(connection: Connection) -> list[dict[str, Any]]:
    """The roles that are admitted, and those that have been seen to spend through a group."""
    seen: dict[str, list[dict[str, Any]]] = {}
    for member, app, release, guarded, managed, at in connection.execute(
        """SELECT DISTINCT ON (member, app) member, app, release, guarded, managed, seen_at
        FROM mcp_cost_reports.members ORDER BY member, app, seen_at DESC"""
    ):
        how = {"release": release, "guarded": guarded, "managed": managed, "last_seen": _iso(at)}
        seen.setdefault(member, []).append({"app": app, **how})
    roles = {name: admin.Role(name, True, None) for name in seen}
    roles.update({role.name: role for role in admin.admitted(connection)})
    open_to = """SELECT budget FROM mcp_cost_reports.budgets WHERE only_roles IS NULL OR EXISTS (
        SELECT FROM pg_roles g, pg_roles r WHERE g.rolname = ANY (only_roles) AND r.rolname = %s
            AND pg_has_role(r.oid, g.oid, 'MEMBER')) ORDER BY 1"""
    return [
        {
            "role": name,
            "spends": spends,
            "budgets": [budget for (budget,) in connection.execute(open_to, (name,)) if spends],
            "warning": warning,
            "last_seen": max((app["last_seen"] for app in seen.get(name, ())), default=None),
            "apps": seen.get(name, []),
        }
        for name, spends, warning in sorted(roles.values())
    ]


def render_member(member: dict[str, Any], now_ms: int) -> str:
    right = "may only read"
    if member["spends"]:
        right = f"may spend {', '.join(member['budgets']) or 'no budget'}"
        right += "" if member["apps"] else "; never seen"
    lines = [f"{member['role']}: {right}" + (f"; it {w}" if (w := member["warning"]) else "")]
    for app in member["apps"]:
        age = words.age(clock.parse_iso(app["last_seen"]) or 0, now_ms)
        if app["app"]:
            managed = "managed" if app["managed"] else "not managed"
            lines.append(f"{app['app']}, release {app['release']}, {managed}, seen {age}")
            lines.append(f"  {app['guarded']}")
        else:
            lines.append(f"blocked until it updates mcp-cost, seen {age}")
    return "\n  ".join(printable(line, 4000) for line in lines)


def _iso(moment: datetime | None) -> str | None:
    return clock.iso(clock.epoch_ms(moment)) if moment else None
