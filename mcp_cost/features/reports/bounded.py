"""Reports cut to a size that is cheap for the model to read. Totals always cover everything."""

from __future__ import annotations

from typing import Any

from mcp_cost.features.reports.summary import BY_TIME, Summary
from mcp_cost.features.reports.tree import Tree
from mcp_cost.money import dollars
from mcp_cost.text import printable

MOST_ROWS = 31
MOST_LISTED = 3  # Of a step's subagents, of nested runs, and of unpriced models.
MOST_NAME = 120


def of_summary(summary: Summary, most: int) -> dict[str, Any]:
    """The latest rows of a report by time, and the dearest of any other."""
    keys = list(summary.rows)
    kept = keys[-most:] if summary.by in BY_TIME else keys[:most]
    rows = [summary.row_json(key) for key in kept]
    return _trim({**summary.to_json(), "rows": rows, "omitted_rows": len(keys) - len(kept)})


def of_tree(tree: Tree, most: int) -> dict[str, Any]:
    """The dearest steps, in the order they ran."""
    kept = sorted(tree.steps, key=lambda step: -step.figures.cost)[:most]
    rows = [
        {
            **step._replace(subagents=[]).to_json(),
            "subagents": [
                {"id": agent.id, "type": agent.type, "usd": dollars(agent.figures.cost)}
                for agent in step.subagents[:MOST_LISTED]
            ],
            "omitted_subagents": len(step.subagents[MOST_LISTED:]),
        }
        for step in sorted(kept, key=lambda step: step.number)
    ]
    found = {**tree.to_json(), "rows": rows, "omitted_rows": len(tree.steps) - len(kept)}
    return _trim({**found, "nested_runs": found["nested_runs"][:MOST_LISTED]})


def _trim(found: dict[str, Any]) -> dict[str, Any]:
    found["unpriced_models"] = found["unpriced_models"][:MOST_LISTED]
    return {name: _shorten(value) for name, value in found.items()}


def _shorten(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _shorten(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_shorten(inner) for inner in value]
    return printable(value, MOST_NAME) if isinstance(value, str) else value
