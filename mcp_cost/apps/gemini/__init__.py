"""All that knows Gemini CLI: its hooks, its chats and its settings."""

from mcp_cost.apps import App

APP = App("gemini", "Gemini CLI", "gemini", ("GEMINI_CLI",))
