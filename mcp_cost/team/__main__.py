"""The courier for Cycles. Run by path, with nothing installed."""

import json
import os
import sys


def main() -> None:
    from mcp_cost import clock
    from mcp_cost.budget.view import load_prices
    from mcp_cost.config import layers
    from mcp_cost.paths import Paths
    from mcp_cost.store.db import connect
    from mcp_cost.team import courier, routes
    from mcp_cost.team.cycles import Cycles

    route = routes.to_cycles(os.environ, json.load(sys.stdin)["unit"])
    if route and route.cycles:
        paths = Paths(os.environ)
        db = connect(paths.ledger, clock.now_ms())
        prices = load_prices(paths, layers.load(paths, os.environ))
        courier.run(db, paths, route.id, Cycles(route.cycles, route.unit), prices, clock.now_ms)


if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))
    main()
