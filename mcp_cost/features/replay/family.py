"""What a replay remembers of one session, and of the spend that all sessions share."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping

from mcp_cost.core import periods, standing
from mcp_cost.core.limits import FAMILY, LIMITS, MACHINE, PROJECT, SPAWNS, Limit
from mcp_cost.core.payers import PLAN
from mcp_cost.core.session import Session
from mcp_cost.core.settle import Tally
from mcp_cost.ledger.decisions import LogEntry

# A level for each limit that is on. An attempt that stays below them all is of no interest.
Marks = Mapping[str, int]
_Whose = tuple[
    "str | None", bool
]  # A project, or None for all; and whether a plan's use is left out.
SHARED = {key: row for key, row in LIMITS.items() if row.scope in (MACHINE, PROJECT)}
_SUMMED = [
    row
    for row in LIMITS.values()
    if row.scope == FAMILY and row.unit != SPAWNS and row.period != periods.WINDOW
]


class Family:
    """A session and the runs nested in it."""

    def __init__(self, session: str, project: str, state: Session, marks: Marks) -> None:
        self.session, self.project, self.state, self.marks = session, project, state, marks
        self.pasts: dict[str, Tally] = defaultdict(Tally)  # Each session's own last requests.
        self.compacted_ms: dict[str, int] = {}
        # Set by the reader. What they went on to spend counts toward no limit.
        self.stopped = False
        self.stopped_agents: set[str] = set()
        self.past: Counter[str | None] = Counter()  # That spend, by agent; None for all of it.
        self.begin_step(0)

    def begin_step(self, at_ms: int) -> None:
        self.step_loops: dict[tuple[str, str], None] = {}  # Session and agent; the latest last.
        self.denied_ms = 0  # When the live guard denied a spawn in this step.
        self.refusal: LogEntry | None = None  # The live guard's stop of this step.
        self.state.step.begin(at_ms)
        for row in _SUMMED:
            self.state.tally.keep(row.key, standing.span(self.state, row, at_ms)[0])

    def has_stopped(self, agent: str) -> bool:
        return self.stopped or agent in self.stopped_agents


class SharedSpend:
    """Every session's spend, by project and in all, for the limits that follow the calendar."""

    def __init__(self, state: Session) -> None:
        self._state = state
        self._spent: dict[_Whose, int] = defaultdict(int)
        self._began_ms: dict[str, int] = {}
        self._before: dict[str, dict[_Whose, int]] = {}  # `_spent` as each period began.
        self.day_ends_ms = 0

    def turn_day(self, at_ms: int) -> None:
        """No period turns within a day."""
        self.day_ends_ms = periods.period_bounds(periods.DAY, at_ms, self._state.settings.zone)[1]
        for key, row in SHARED.items():
            began_ms = standing.span(self._state, row, at_ms)[0]
            if self._began_ms.get(key) != began_ms:
                self._began_ms[key] = began_ms
                everyone: dict[_Whose, int] = {
                    (None, b): self._spent[None, b] for b in (False, True)
                }
                self._before[key] = dict(self._spent) if row.scope == PROJECT else everyone

    def add(self, project: str, cost: int, payer: str) -> None:
        for billed in (False,) if payer == PLAN else (False, True):
            self._spent[None, billed] += cost
            self._spent[project, billed] += cost

    def used(
        self,
        project: str,
        row: Limit,
        _began_ms: int = 0,
        _resets_ms: int | None = None,
        billed: bool = False,
    ) -> int:
        if row.key not in SHARED:
            return 0  # The family's own tally has it.
        whose = (project if row.scope == PROJECT else None, billed)
        return self._spent[whose] - self._before[row.key].get(whose, 0)
