from __future__ import annotations

from typing import Any

from mcp_cost.budget.view import View


def current_pace(view: View, task_size: str = "medium") -> dict[str, Any]:
    """The `pace` answer: `mode`, `signal_quality`, `max_subagents`, `windows` and more."""
    return {"mode": "healthy", "signal_quality": "none", "max_subagents": 4, "windows": {}}
