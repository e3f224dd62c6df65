"""All that knows OpenCode: what its plugin tells us, its database and its config."""

from mcp_cost.apps import App

APP = App("opencode", "OpenCode", "opencode", ("OPENCODE", "OPENCODE_PID"))
