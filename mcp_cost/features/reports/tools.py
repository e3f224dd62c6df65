"""The tool `report`."""

from typing import Annotated, Any, Literal

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from pydantic import BaseModel, ConfigDict, Field

from mcp_cost.features.reports import bounded, scope, summary, tree
from mcp_cost.ledger import history
from mcp_cost.ledger.view import choose_session
from mcp_cost.server.calls import Call, calling_session

Grouping = Literal["day", "week", "month", "session", "model", "project", "agent", "block", "step"]
Day = Annotated[str | None, Field(max_length=40, description="2026-09-01, today or 7d.")]


class Report(BaseModel):
    model_config = ConfigDict(extra="allow")  # A session's tree adds its own fields.

    rows: list[dict[str, Any]]
    omitted_rows: int
    totals: dict[str, int | float | None]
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
    """Past spend and cache use, by day unless told; for a session, by step with its subagents."""
    with calling_session(ctx) as view:
        db, tz = view.db, view.settings.zone
        chosen = scope.between(since, until, view.now_ms, tz)
        history.catch_up(db, view.prices, view.paths, view.now_ms, parallel=False)
        if project:
            chosen = chosen._replace(projects=scope.projects(db, project, view.state.project))
        if session and session != "this":
            chosen = chosen._replace(session=choose_session(db, view.env, "", session))
        elif session or by == "step":
            chosen = chosen._replace(session=view.state.session)
        if chosen.session is not None and by in (None, "step"):
            found = bounded.of_tree(tree.grow(db, view.prices, chosen.session, chosen), rows)
        else:
            summed = summary.summarise(db, view.prices, by or "day", chosen, tz)
            found = bounded.of_summary(summed, rows)
    return Report.model_validate(found)


def register(server: MCPServer[Any]) -> None:
    server.add_tool(report, annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False))
