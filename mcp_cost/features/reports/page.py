"""This machine's report as a page: the shared one, with the causes and the stops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import tzinfo

from mcp_cost.cli import reporting
from mcp_cost.cli.workspace import Workspace
from mcp_cost.guard import listeners
from mcp_cost.ledger import decisions, sessions
from mcp_cost.spend import page, queries, summary, words
from mcp_cost.spend.scope import Filters

MOST_CAUSES = 10
MOST_STOPS = 25


def render(here: Workspace, filters: Filters, by: Sequence[str]) -> str:
    # The causes go first, so that a long history is read once for both.
    (find_causes,) = listeners.offered("all_causes", here.settings, here.env)
    scope, calendar, causes = find_causes(here, filters, MOST_CAUSES)
    view = reporting.unbound(here)
    week, started_in = summary.weekly_allowance(view), queries.start_folders(view.db)
    stops = [
        stop
        for stop in decisions.recent(view.db, decisions.MOST_KEPT, scope.session, "stop")
        if scope.covers(
            stop.at_ms, started_in.get(stop.session, ""), sessions.app(view.db, stop.session)
        )
    ]
    sections = [_stops(stops, queries.projects(view.db), calendar.tz)]
    if causes:
        about = "Each pays for what it put in the context, and for every later read of that."
        sections.insert(0, page.section("Spend by cause", about, page.bars(causes)))
    return page.render(
        "Coding agent spend",
        lambda groupings: summary.summarise(view, groupings, scope, calendar, week),
        calendar,
        by=by,
        tops=["app", "model", "project", "session"],
        limits={name: view.limit(f"{name}_usd") for name in ("day", "week", "month", "session")},
        only=f"session {scope.session}" if scope.session else words.only(scope),
        tiles={"Stops": f"{len(stops):,}"},
        sections=sections,
    )


def _stops(
    stops: Sequence[decisions.LogEntry], projects: Mapping[str, str], tz: tzinfo | None
) -> str:
    if not stops:
        return page.section("Stops", "Nothing was stopped.")
    names = words.short_names({"", *projects.values()})
    rows = [
        [
            *(words.moment(stop.at_ms, tz), words.short_id(stop.session)),
            # The rest of the message is advice for that moment.
            *(names[projects.get(stop.session, "")], stop.text.partition(" It resets")[0]),
        ]
        for stop in reversed(stops[-MOST_STOPS:])
    ]
    columns = {"When": "name", "Session": "text spare", "Project": "name spare", "Why": "name"}
    about = f"The last {MOST_STOPS}; `mcp-cost log` has more." if len(stops) > MOST_STOPS else ""
    return page.section("Stops", about, page.table(columns, rows))
