"""Routing advice, and what the crew needs beyond Claude Code's own tools."""
