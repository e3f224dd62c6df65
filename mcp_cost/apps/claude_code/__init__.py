"""All that knows Claude Code: its payloads, its relay's worker, its transcripts, its install."""

from mcp_cost.apps import App

APP = App("claude-code", "Claude Code", "claude", ("CLAUDECODE",), "CLAUDE_CODE_SESSION_ID")
