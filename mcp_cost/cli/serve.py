"""`serve`."""

import gc
import signal

import click


@click.command()
def serve() -> None:
    """Run the MCP server on standard input and output."""
    # Claude Code ends a server with SIGINT, and waits if it lingers. Every write is atomic.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A headless run waits only two seconds for its servers, and collecting slows the imports.
    gc.disable()
    from mcp_cost.server.app import build

    server = build()
    gc.freeze()
    gc.enable()
    server.run()
