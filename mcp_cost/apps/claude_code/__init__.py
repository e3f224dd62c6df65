"""All that knows Claude Code: its payloads, the relay's worker, the command hooks, its settings."""
