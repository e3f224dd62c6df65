"""The background process for Cycles. Run by path, with nothing installed."""

import json
import os
import sys


def main() -> None:
    from mcp_cost.features.team import budgets, rounds

    orders = json.load(sys.stdin)
    budget = budgets.to_cycles(os.environ, orders["unit"])
    if budget and budget.cycles:
        rounds.serve(budget, orders["ledger"], orders["lock"])


if __name__ == "__main__":
    sys.path.insert(0, os.path.abspath(os.path.join(__file__, *[os.pardir] * 4)))
    main()
