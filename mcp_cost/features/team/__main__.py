"""The courier for Cycles. Run by path, with nothing installed."""

import json
import os
import sys


def main() -> None:
    from mcp_cost import clock
    from mcp_cost.config import layers
    from mcp_cost.features.team import courier, routes
    from mcp_cost.features.team.cycles import Cycles
    from mcp_cost.ledger.view import load_prices
    from mcp_cost.paths import Paths
    from mcp_cost.store.db import connect

    route = routes.to_cycles(os.environ, json.load(sys.stdin)["unit"])
    if route and route.cycles:
        paths = Paths(os.environ)
        db = connect(paths.ledger, clock.now_ms())
        prices = load_prices(paths, layers.load(paths, os.environ))
        courier.run(db, paths, route.id, Cycles(route.cycles, route.unit), prices, clock.now_ms)


if __name__ == "__main__":
    sys.path.insert(0, os.path.abspath(os.path.join(__file__, *[os.pardir] * 4)))
    main()
