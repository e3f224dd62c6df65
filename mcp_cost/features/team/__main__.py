"""The courier for Cycles. Run by path, with nothing installed."""

import json
import os
import sys


def main() -> None:
    from mcp_cost.features.team import rounds, routes

    orders = json.load(sys.stdin)
    route = routes.to_cycles(os.environ, orders["unit"])
    if route and route.cycles:
        rounds.attend(route, orders.get("bell"))


if __name__ == "__main__":
    sys.path.insert(0, os.path.abspath(os.path.join(__file__, *[os.pardir] * 4)))
    main()
