"""Run by path, with nothing installed: `worker`, `hook EVENT`, `scan` or `statusline`."""

import gc
import os
import sys


def main(job: str, *arguments: str) -> None:
    if job in ("hook", "statusline"):
        gc.disable()  # The process is over in milliseconds.
    if job == "worker":
        from mcp_cost.apps.claude_code import worker

        worker.main()
    elif job == "hook":
        from mcp_cost.apps.claude_code import hook

        hook.main(*arguments)
    elif job == "statusline":
        from mcp_cost.features.statusline import draw

        draw.main()
    else:
        from mcp_cost.ledger import background

        background.main()


if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))
    main(*sys.argv[1:])
