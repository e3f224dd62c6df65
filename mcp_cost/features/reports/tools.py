"""The tool `report`, cut to a size that is cheap for the model to read. Totals cover it all."""

from typing import Annotated, Any, Literal

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from pydantic import BaseModel, ConfigDict, Field

from mcp_cost.apps import reading
from mcp_cost.features.reports.tree import Tree, grow
from mcp_cost.guard import listeners
from mcp_cost.money import dollars
from mcp_cost.server.calls import Call, calling_session
from mcp_cost.spend import summary
from mcp_cost.spend.scope import Filters
from mcp_cost.text import printable

SPLIT_FOR_S = 6.0
MOST_ROWS = 31
MOST_LISTED = 3  # Of a step's subagents, of nested runs, and of unpriced models.
MOST_CAUSES = 6
MOST_NAME = 120
_UNFINISHED = 'History not yet read for its causes is under "other". Call again to read more.'
Grouping = Literal[
    "day", "week", "month", "session", "model", "project", "folder", "branch", "agent", "block",
    "app", "payer", "budget", "pr", "step",
]  # fmt: skip
Day = Annotated[str | None, Field(max_length=40, description="2026-09-01, last-week, 7d.")]


class SpendReport(BaseModel):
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
    app: Annotated[str | None, Field(max_length=40)] = None,
    rows: Annotated[int, Field(ge=1, le=MOST_ROWS)] = 10,
) -> SpendReport:
    """Past spend, cache use and causes, by day unless told; for a session, by step."""
    with calling_session(ctx, or_latest=True) as view:
        db, is_own = view.db, session == "this" or (not session and by == "step")
        named = None if is_own else session
        filters = Filters("", since, until, None, project or None, named, (app,) if app else ())
        calendar = filters.calendar(view.settings)
        scope = filters.times(calendar, view.now_ms)
        reading.read_all(db, view.prices, view.env, view.now_ms)
        scope = filters.narrow(scope, db, view.env, view.state.project)
        if is_own:
            scope = scope._replace(session=view.state.session)
        week = summary.weekly_allowance(view)
        if scope.session is not None and by in (None, "step"):
            found = _of_tree(grow(view, scope, week), rows)
        else:
            found = _of_summary(summary.summarise(view, [by or "day"], scope, calendar, week), rows)
        ((causes, complete),) = listeners.gather("causes", view, scope, MOST_CAUSES, SPLIT_FOR_S)
    found["causes"] = [{"name": name, "usd": dollars(cost)} for name, cost in causes.items()]
    if not complete:
        found["note"] = _UNFINISHED
    return SpendReport.model_validate(found)


def _of_summary(found: summary.Summary, most: int) -> dict[str, Any]:
    rows = [found.row_json(key) for key in found.leading(most)]
    rest = found._replace(rows={}).to_json()
    return _trim({**rest, "rows": rows, "omitted_rows": len(found.rows) - len(rows)})


def _of_tree(tree: Tree, most: int) -> dict[str, Any]:
    kept = tree.leading(most)
    rows = [
        {
            **step._replace(subagents=[]).to_json(tree.week),
            "subagents": [
                {"id": agent.id, "type": agent.type, "usd": dollars(agent.figures.cost)}
                for agent in step.subagents[:MOST_LISTED]
            ],
            "omitted_subagents": len(step.subagents[MOST_LISTED:]),
        }
        for step in kept
    ]
    found = {**tree.to_json(), "rows": rows, "omitted_rows": len(tree.steps) - len(kept)}
    return _trim({**found, "nested_runs": found["nested_runs"][:MOST_LISTED]})


def _trim(found: dict[str, Any]) -> dict[str, Any]:
    found["unpriced_models"] = found["unpriced_models"][:MOST_LISTED]
    return {name: _shorten(value) for name, value in found.items()}


def _shorten(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _shorten(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_shorten(inner) for inner in value]
    return printable(value, MOST_NAME) if isinstance(value, str) else value


def register(server: MCPServer[Any]) -> None:
    server.add_tool(
        report,
        title="Spend report",
        annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False),
    )
