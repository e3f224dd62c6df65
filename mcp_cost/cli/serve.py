"""`serve`."""

import gc
import os
import signal
from contextlib import suppress

import click

from mcp_cost import command
from mcp_cost.paths import Paths


@click.command()
def serve() -> None:
    """Run the MCP server on standard input and output."""
    # Claude Code ends a server with SIGINT, and waits if it lingers. Every write is atomic.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A headless run waits only two seconds for its servers, and collecting slows the imports.
    gc.disable()
    with suppress(OSError):
        command.follow_update(Paths(os.environ))
    from pydantic import BaseModel

    # The SDK defines some 600 models as it is imported, and a session uses a few dozen.
    BaseModel.model_config["defer_build"] = True
    from mcp_cost.server.app import build

    server = build()
    gc.freeze()
    gc.enable()
    server.run()
