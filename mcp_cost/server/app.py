"""Assemble the server from its groups of tools."""

from __future__ import annotations

import json
import os
from typing import Any

from mcp import MCPError
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, InputRequiredResult, TextContent

from mcp_cost import __version__, command, manifest
from mcp_cost.server import budget
from mcp_cost.text import printable

INSTRUCTIONS = (
    "The user's spending limits are enforced outside your control. Before costly work, check "
    "`balance` or `pace`; before delegating, `route` if you have it."
)
# The fields of an answer that hold our own words. Others, such as a diff, must stay as they are.
_PROSE = ("advice", "message", "note", "notes", "problems", "stopped", "team")


class CostServer(MCPServer[Any]):
    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        """The SDK drops unknown arguments, so a misspelt one would silently take its default."""
        for tool in await self.list_tools():
            known = list(tool.input_schema.get("properties", ()))
            if tool.name == name and (unknown := [n for n in arguments if n not in known]):
                takes = ", ".join(known) or "no arguments"
                raise ToolError(f"{name} has no argument {unknown[0][:60]!r}. It takes {takes}.")
        try:
            result = await super().call_tool(name, arguments, context)
        except ToolError as error:
            error.args = (_spelled_out(str(error)),)
            raise
        except MCPError as error:  # The only request that a tool makes of a client is a dialog.
            why = printable(error.message)
            raise ToolError(
                f"The client could not show a dialog ({why}). Nothing changed."
            ) from None
        return _with_real_commands(result) if isinstance(result, CallToolResult) else result


def _with_real_commands(result: CallToolResult) -> CallToolResult:
    fields = result.structured_content or {}
    spelled = {**fields, **{name: _spelled_out(fields[name]) for name in _PROSE if name in fields}}
    if spelled == fields:
        return result
    text = TextContent(text=json.dumps(spelled, ensure_ascii=False))
    return result.model_copy(update={"structured_content": spelled, "content": [text]})


def _spelled_out(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _spelled_out(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_spelled_out(each) for each in value]
    return command.spelled_out(value, os.environ) if isinstance(value, str) else value


def build() -> CostServer:
    server = CostServer(
        "mcp-cost", version=__version__, instructions=INSTRUCTIONS, log_level="WARNING"
    )
    budget.register(server)
    for name, feature in manifest.features().items():
        if feature.tools:
            manifest.load(f"features.{name}.{feature.tools}")(server)
    return server
