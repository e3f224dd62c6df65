"""`serve`."""

import signal

import click


@click.command()
def serve() -> None:
    """Run the MCP server on standard input and output."""
    from mcp_cost.server.app import build  # Takes a second, which `--help` must not.

    # Claude Code ends a server with SIGINT, and waits if it lingers. Every write is atomic.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    build().run()
