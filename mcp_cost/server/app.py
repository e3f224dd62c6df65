"""Assemble the server from its groups of tools."""

from __future__ import annotations

from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, InputRequiredResult

from mcp_cost import __version__, manifest
from mcp_cost.server import budget

INSTRUCTIONS = (
    "The user's spending limits are enforced outside your control. Before costly work, check "
    "`balance` or `pace`; before delegating, `route`."
)


class Server(MCPServer[Any]):
    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        """The SDK drops unknown arguments, so a misspelt one would silently take its default."""
        for tool in await self.list_tools():
            known = list(tool.input_schema.get("properties", ()))
            if tool.name == name and (unknown := [n for n in arguments if n not in known]):
                takes = ", ".join(known) or "no arguments"
                raise ToolError(f"{name} has no argument {unknown[0][:60]!r}. It takes {takes}.")
        return await super().call_tool(name, arguments, context)


def build() -> Server:
    server = Server("mcp-cost", version=__version__, instructions=INSTRUCTIONS, log_level="WARNING")
    budget.register(server)
    for name, feature in manifest.features().items():
        if feature.tools:
            manifest.load(f"features.{name}.{feature.tools}")(server)
    return server
