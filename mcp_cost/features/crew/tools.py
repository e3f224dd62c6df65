"""The tools `route` and `read_diff`."""

from typing import Annotated, Any, Literal

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

from mcp_cost.features.crew import advice, diff
from mcp_cost.features.crew.routing import Task
from mcp_cost.server.calls import Call, calling_session, foreseen, own_project

Kind = Literal["search", "check", "mechanical", "implement", "debug", "plan", "migrate", "review"]
PathText = Annotated[str, Field(min_length=1, max_length=1000)]


class ExpectedCost(BaseModel):
    median_usd: float
    p90_usd: float
    basis: Literal["ledger", "prior"]
    runs: int


class StepCost(ExpectedCost):
    agent: str
    model: str


class Inline(BaseModel):
    cheaper: bool
    usd: float
    delegated_usd: float


class RouteAnswer(BaseModel):
    agent: str
    model: str
    reason: str
    then: list[str]
    expected_cost: ExpectedCost
    steps: list[StepCost]
    fits_budget: bool
    remaining_usd: float | None
    fits_pace: bool
    pace_mode: str
    inline: Inline | None
    advice: str


class Diff(BaseModel):
    diff: str
    pages: int
    untracked: list[str]


def route(
    ctx: Call,
    kind: Annotated[
        Kind,
        Field(
            description="check: run tests or a linter. mechanical: an edit with no new logic. "
            "migrate: change stored data or a wire contract. review: a diff with logic in it."
        ),
    ],
    target_known: Annotated[bool, Field(description="Whether you can name the files.")],
    files: Annotated[int, Field(ge=0, le=100_000, description="About how many.")] = 1,
    subsystems: Annotated[int, Field(ge=1, le=1000)] = 1,
    risk: Annotated[
        Literal["low", "normal", "high"], Field(description="high: money, security or data loss.")
    ] = "normal",
    planned: Annotated[bool, Field(description="Whether the approach is settled.")] = False,
) -> RouteAnswer:
    """Pick the cheapest subagents for a task: their cost, if it fits, if inline is cheaper."""
    task = Task(kind, target_known, files, subsystems, risk, planned)
    with calling_session(ctx) as view:
        return RouteAnswer.model_validate(advice.route(view, task, view.agent))


async def read_diff(
    revisions: Annotated[
        str,
        Field(
            min_length=1,
            max_length=300,
            description="A commit to compare the working tree with, or a range: main...HEAD.",
        ),
    ] = "HEAD",
    paths: Annotated[tuple[PathText, ...], Field(max_length=100)] = (),
    folder: Annotated[PathText, Field(description="A worktree inside the project.")] = ".",
    page: Annotated[int, Field(ge=1)] = 1,
) -> Diff:
    """Read a git diff, with the names of untracked files. For agents that have no shell."""
    with foreseen():
        return Diff(**(await diff.read(own_project(), folder, revisions, paths, page))._asdict())


def register(server: MCPServer[Any]) -> None:
    reads = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    server.add_tool(route, title="Pick a subagent", annotations=reads)
    server.add_tool(read_diff, title="Read a git diff", annotations=reads)
