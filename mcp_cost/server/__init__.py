"""The MCP server. It advises; the hooks enforce."""
