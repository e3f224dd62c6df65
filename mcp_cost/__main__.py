"""The `mcp-cost` command."""

import sys


def main() -> None:
    if sys.argv[1:] == ["statusline"]:  # Drawn many times a minute, so it skips the frameworks.
        from mcp_cost.features.statusline import draw

        draw.main()
    else:
        from mcp_cost.cli import app

        app.main()


if __name__ == "__main__":
    main()
