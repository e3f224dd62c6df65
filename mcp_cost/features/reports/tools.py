"""The tool `report`."""

from typing import Annotated, Any, Literal

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from pydantic import BaseModel, ConfigDict, Field

from mcp_cost.features.reports import bounded, summary, tree, week
from mcp_cost.features.reports.scope import Filters
from mcp_cost.features.why import splits
from mcp_cost.ledger import history, sources
from mcp_cost.server.calls import Call, calling_session

SPLIT_FOR_S = 6.0
Grouping = Literal[
    "day", "week", "month", "session", "model", "project", "folder", "branch", "agent", "block",
    "step",
]  # fmt: skip
Day = Annotated[str | None, Field(max_length=40, description="2026-09-01, today or 7d.")]


class Report(BaseModel):
    model_config = ConfigDict(extra="allow")  # A session's tree adds its own fields.

    rows: list[dict[str, Any]]
    omitted_rows: int
    totals: dict[str, int | float | None]
    causes: list[dict[str, Any]]
    unpriced_models: list[str]


def report(
    ctx: Call,
    by: Grouping | None = None,
    since: Day = None,
    until: Day = None,
    project: Annotated[str | None, Field(max_length=1000)] = None,
    session: Annotated[str | None, Field(max_length=200, description='An id, or "this".')] = None,
    rows: Annotated[int, Field(ge=1, le=bounded.MOST_ROWS)] = 10,
) -> Report:
    """Past spend, cache use and causes, by day unless told; for a session, by step."""
    with calling_session(ctx, or_latest=True) as view:
        db, is_own = view.db, session == "this" or (not session and by == "step")
        filters = Filters("", since, until, None, project or None, None if is_own else session)
        calendar = filters.calendar(view.settings)
        scope = filters.times(calendar, view.now_ms)
        history.catch_up(db, view.prices, view.paths, view.now_ms, parallel=False)
        scope = filters.narrow(scope, db, view.env, view.state.project)
        if is_own:
            scope = scope._replace(session=view.state.session)
        if scope.session is not None and by in (None, "step"):
            found = bounded.of_tree(tree.grow(db, view.prices, scope.session, scope), rows)
        else:
            summed = summary.summarise(db, view.prices, by or "day", scope, calendar)
            found = bounded.of_summary(summed, rows)
        split = splits.within(SPLIT_FOR_S, db, view.prices, scope, sources.transcripts(view.paths))
        found.update(bounded.of_causes(split))
        week.add_shares(found, week.size(view))
    return Report.model_validate(found)


def register(server: MCPServer[Any]) -> None:
    server.add_tool(
        report,
        title="Spend report",
        annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False),
    )
