"""While the ledger reads a long history, take the sizes from the same lines.

Only from the start of a file, where both have the same bookmark. `sizes` reads whatever is left.
"""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.json import decode as decode
from orjson import loads as loads

from mcp_cost.apps.claude_code.history.quick import QuickLines
from mcp_cost.apps.claude_code.history.records import Loads
from mcp_cost.apps.claude_code.history.sizes import Sizes, measured
from mcp_cost.ledger.history import Measured, Stretch


class Both(QuickLines):
    def add_lines(self, lines: Iterable[bytes], for_facts: Loads) -> None:
        lines = list(lines)
        super().add_lines(lines, for_facts)
        self.sizes = Sizes(self.session, self.agent, {}, self.mtime_ms)
        self.sizes.add_lines(lines, loads)


def take_sizes(stretch: Stretch) -> Measured:
    """Out of the facts, so that they are not sent to the writing process twice."""
    return measured(stretch, vars(stretch.facts).pop("sizes"))
