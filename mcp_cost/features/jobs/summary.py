"""A finished job, for a program, for GitHub's job page and for the log."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mcp_cost.features.jobs.outcome import Outcome, verdict
from mcp_cost.money import dollars, show_usd
from mcp_cost.text import plural, printable

STOPPED, UNGUARDED = 3, 4
MOST_ROWS = 50


class Summary(NamedTuple):
    job: str
    cap: int
    runs: Sequence[Outcome]
    command_exit: int
    team_synced: bool | None  # None without a team.

    @property
    def spent(self) -> int:
        return sum(run.spent for run in self.runs)

    @property
    def exit_code(self) -> int:
        if any(run.unguarded for run in self.runs):
            return UNGUARDED
        return STOPPED if any(run.stop for run in self.runs) else self.command_exit

    def to_json(self) -> dict[str, object]:
        return {
            "job": self.job,
            "cap_usd": dollars(self.cap),
            "usd": dollars(self.spent),
            **verdict(self.runs),
            "exit_code": self.exit_code,
            "command_exit_code": self.command_exit,
            "team_synced": self.team_synced,
            "runs": [run.to_json() for run in self.runs],
        }

    def to_markdown(self) -> str:
        spent = f"{show_usd(self.spent)} of {show_usd(self.cap)}"
        lines = [f"### mcp-cost: {_literal(spent)}", ""]
        lines += [f"{_literal(warning)}\n" for warning in self.warnings()]
        if self.runs:
            lines += ["| Session | Cost | Result |", "|---|---:|---|"]
        for run in sorted(self.runs, key=lambda run: -run.spent)[:MOST_ROWS]:
            result = "unguarded" if run.unguarded else "stopped" if run.stop else "not stopped"
            cells = (run.session, show_usd(run.spent), result)
            lines.append(f"| {' | '.join(map(_literal, cells))} |")
        if len(self.runs) > MOST_ROWS:
            lines += ["", f"And {plural(len(self.runs) - MOST_ROWS, 'cheaper session')}."]
        return "\n".join(lines) + "\n\n"

    def warnings(self) -> Iterator[str]:
        """Nothing when all went well."""
        if not self.runs:
            yield "No Claude Code session was seen, so the cap applied to nothing."
        yield from dict.fromkeys(run.unguarded for run in self.runs if run.unguarded)
        if stop := next((run.stop for run in self.runs if run.stop), None):
            yield f"{stop.cause} The job spent {show_usd(self.spent)}."
        if self.team_synced is False:
            yield "Not all of the team's charges were sent. `mcp-cost team sync` tries again."


def _literal(text: str) -> str:
    """Markdown shows any punctuation as it is after a backslash."""
    return re.sub(r"[\\`*_\[\]<>|&$~#@!:]", r"\\\g<0>", printable(text, 600))
