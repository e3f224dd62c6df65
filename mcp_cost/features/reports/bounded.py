"""Reports cut to a size that is cheap for the model to read. Totals always cover everything."""

from __future__ import annotations

from typing import Any

from mcp_cost.features.reports.summary import Summary
from mcp_cost.features.reports.tree import Tree
from mcp_cost.features.why import screen
from mcp_cost.features.why.splits import Splits
from mcp_cost.money import dollars
from mcp_cost.text import printable

MOST_ROWS = 31
MOST_LISTED = 3  # Of a step's subagents, of nested runs, and of unpriced models.
MOST_CAUSES = 6
MOST_NAME = 120
_UNFINISHED = 'History not yet read for its causes is under "other". Call again to read more.'


def of_summary(summary: Summary, most: int) -> dict[str, Any]:
    rows = [summary.row_json(key) for key in summary.leading(most)]
    found = summary._replace(rows={}).to_json()
    return _trim({**found, "rows": rows, "omitted_rows": len(summary.rows) - len(rows)})


def of_tree(tree: Tree, most: int) -> dict[str, Any]:
    kept = tree.leading(most)
    rows = [
        {
            **step._replace(subagents=[]).to_json(),
            "subagents": [
                {"id": agent.id, "type": agent.type, "usd": dollars(agent.figures.cost)}
                for agent in step.subagents[:MOST_LISTED]
            ],
            "omitted_subagents": len(step.subagents[MOST_LISTED:]),
        }
        for step in kept
    ]
    found = {**tree.to_json(), "rows": rows, "omitted_rows": len(tree.steps) - len(kept)}
    return _trim({**found, "nested_runs": found["nested_runs"][:MOST_LISTED]})


def of_causes(splits: Splits) -> dict[str, Any]:
    """The largest causes and then the rest as one, so that they still add up."""
    named = screen.named_causes(splits.total.by_cause, MOST_CAUSES)
    found = {"causes": [{"name": name, "usd": dollars(cost)} for name, cost in named.items()]}
    return found if splits.complete else {**found, "note": _UNFINISHED}


def _trim(found: dict[str, Any]) -> dict[str, Any]:
    found["unpriced_models"] = found["unpriced_models"][:MOST_LISTED]
    return {name: _shorten(value) for name, value in found.items()}


def _shorten(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _shorten(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_shorten(inner) for inner in value]
    return printable(value, MOST_NAME) if isinstance(value, str) else value
