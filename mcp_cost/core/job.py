"""A job: every session that one `mcp-cost run` starts, spending from one cap."""

from __future__ import annotations

from typing import NamedTuple

VARIABLE = "MCP_COST_JOB"
SOURCE = "job"  # Of the settings that it gives.
CUT = "cut"  # In place of a limit's key, for a job that had an answer cut short.
_ROOT = "job:"


class Job(NamedTuple):
    """All of it travels in VARIABLE, so there is no file whose loss would lift the cap."""

    began_ms: int
    serial: int  # Tells apart jobs that began together.
    limit: int

    @property
    def id(self) -> str:
        return "-".join(map(str, self))

    @property
    def root(self) -> str:
        """The budget that its sessions spend from."""
        return _ROOT + self.id


def parse(text: str) -> Job | None:
    fields = text.split("-")
    valid = len(fields) == 3 and all(field.isdecimal() and len(field) <= 18 for field in fields)
    return Job(*map(int, fields)) if valid else None


def of_root(root: str) -> Job | None:
    return parse(root.removeprefix(_ROOT)) if root.startswith(_ROOT) else None
