"""The key `budgets`: named sets of folders, each with its own rows in the table of limits."""

from __future__ import annotations

import re
from typing import Any

from mcp_cost.config.keys import BY_BUDGET, Key, check_number, number
from mcp_cost.core.limits import BUDGET_LIMITS, BUDGET_NAME
from mcp_cost.errors import UserError

MOST_BUDGETS = MOST_FOLDERS = 100
_FOLDERS = {"type": "array", "items": {"type": "string"}, "minItems": 1}
_SCHEMA = {
    "type": ["object"],
    "additionalProperties": {
        "type": "object",
        "properties": {"folders": _FOLDERS, **dict.fromkeys(BUDGET_LIMITS, number())},
        "required": ["folders"],
        "additionalProperties": False,
    },
}


def _check(budgets: dict[str, Any]) -> None:
    if len(budgets) > MOST_BUDGETS:
        raise UserError(f"there may be {MOST_BUDGETS} budgets at most.")
    for name, budget in budgets.items():
        if not re.fullmatch(BUDGET_NAME, name):
            raise UserError(f"{name[:60]!r} is no name. Use up to 40 letters, digits, - and _.")
        if not isinstance(budget, dict) or not {"folders"} <= {*budget} <= {
            "folders",
            *BUDGET_LIMITS,
        }:
            raise UserError(f'{name} needs "folders", and may have {", ".join(BUDGET_LIMITS)}.')
        folders = budget["folders"]
        if not isinstance(folders, list) or not 0 < len(folders) <= MOST_FOLDERS:
            raise UserError(f"{name} needs a list of 1 to {MOST_FOLDERS} folders.")
        for folder in folders:
            if not isinstance(folder, str) or not re.fullmatch(r"(~|(~?|\w:)[/\\][^\0]*)", folder):
                raise UserError(f"{name}: write {str(folder)[:60]!r} in full, from / or ~.")
        for limit in BUDGET_LIMITS:
            if budget.get(limit) is not None:
                check_number(number(), budget[limit])


KEY = Key(
    "budgets",
    {},
    BY_BUDGET,
    _SCHEMA,
    "Named budgets: folders, and dollars for the work in them by the day, week or month.",
    _check,
)
