"""The tools `audit_plugins` and `find_plugins`."""

from typing import Annotated, Any

from anyio import to_thread
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from pydantic import Field

from mcp_cost.apps import reading
from mcp_cost.features.audit import catalog, weighing
from mcp_cost.features.audit.findings import Audit
from mcp_cost.server.calls import Call, calling_session, foreseen, own_project

MOST_LISTED = 20


def audit_plugins(ctx: Call) -> Audit:
    """Always-on tokens, 30-day cost and use of each plugin, MCP server and memory file."""
    with calling_session(ctx) as view:
        # A use in a session that has not been read yet would look like no use.
        reading.read_all(view.db, view.prices, view.env, view.now_ms)
        found = weighing.audit(view.db, view.prices, view.env, own_project(), view.now_ms)
    return found.shortened(MOST_LISTED)


async def find_plugins(
    ctx: Call,
    query: Annotated[
        str,
        Field(min_length=1, max_length=catalog.MAX_QUERY_CHARS, description="A keyword or two."),
    ],
    limit: Annotated[int, Field(ge=1, le=catalog.MOST_RESULTS)] = catalog.DEFAULT_RESULTS,
) -> catalog.Found:
    """Search a third-party catalog of Claude Code plugins. Only when the user asks."""

    def address() -> str:
        with calling_session(ctx) as view:
            return catalog.address(view.settings)

    url = await to_thread.run_sync(address)
    with foreseen():
        return await catalog.search(url, query, limit)


def register(server: MCPServer[Any]) -> None:
    local = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    remote = ToolAnnotations(read_only_hint=True, open_world_hint=True)
    server.add_tool(audit_plugins, title="What plugins cost", annotations=local)
    server.add_tool(find_plugins, title="Search for plugins", annotations=remote)
