"""The tool `checkpoint`."""

from typing import Annotated, Any

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

from mcp_cost import clock
from mcp_cost.features.handoff import saved
from mcp_cost.server.calls import Call, calling_session


class Checkpoint(BaseModel):
    saved: bool
    expires_at: str


def checkpoint(
    ctx: Call,
    notes: Annotated[
        str,
        Field(
            min_length=1,
            max_length=saved.MOST_NOTES,
            description="The goal, what is done, decisions made, and the next steps.",
        ),
    ],
) -> Checkpoint:
    """Leave notes for this project's next new session. To-dos, files and git state are added."""
    with calling_session(ctx) as view:
        return Checkpoint(saved=True, expires_at=clock.iso(saved.checkpoint(view, notes)))


def register(server: MCPServer[Any]) -> None:
    writes = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)
    server.add_tool(checkpoint, title="Leave notes for the next session", annotations=writes)
