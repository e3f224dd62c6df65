"""What the ledger asks of an app's history, and the form in which it is answered."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from mcp_cost.core.payers import UNKNOWN
from mcp_cost.core.usage import Counts, Usage
from mcp_cost.text import printable

REFRESH_KEY = "refresh:"  # How the key of one of our own cache refreshes begins.
UNIQUE_ID_LENGTH = 16  # A gateway may give every response the same shorter id.

# Plain tuples, because a first scan makes them by the hundred thousand and sends them between
# processes, where named ones cost several times as much.
#
# One billed pass of a model: model, usage, and whether the app's own total includes it.
Pass = tuple[str, Counts, bool]
# Of several records of one request, the highest is believed: output tokens, whether it is final,
# whether it is the main loop's, and its time.
Rank = tuple[int, bool, bool, int]
# Rank; agent (empty for the main loop); context size at the end (0 for a side call); passes; the
# model asked for, if a gateway answered under another's name; provider; and payer.
Logged = tuple[Rank, str, int, tuple[Pass, ...], str, str, str]


class AllowanceReading(NamedTuple):
    """How much of one window of a subscription was used."""

    window: str
    at_ms: int
    used: float  # Percent.
    minutes: int = 0  # The window's length.
    resets_ms: int | None = None
    plan: str = ""


class Facts:
    """What one stretch of a history says. It holds no conversation text, and all text in it has
    been through `text.storable`."""

    def __init__(self) -> None:
        self.requests: dict[str, dict[str, Logged]] = {}  # By session, then by key.
        self.projects: dict[str, tuple[int, str]] = {}  # A session's earliest time and folder.
        self.births: dict[str, int] = {}  # A request older than its session is a fork's copy.
        self.agent_types: dict[tuple[str, str], str] = {}  # By session and agent.
        self.prompts: list[tuple[str, int]] = []  # Session and time, as in the next few.
        self.compactions: list[tuple[str, int]] = []
        self.unmetered: dict[str, int] = {}  # When a response last came with no usage.
        self.totals: list[tuple[str, int, int]] = []  # The app's own total for the session.
        self.pull_requests: list[tuple[str, int, str]] = []  # The address of one that it opened.
        self.branches: list[tuple[str, str, int, str]] = []  # Session, agent, since when, name.
        self.uses: dict[str, tuple[str, str, int]] = {}  # By id: tool or skill, session, time.
        self.allowances: dict[str, AllowanceReading] = {}  # The newest for each window.
        self.stated_costs: dict[str, int] = {}  # By key. One is used in place of a guess.
        self.problems: list[str] = []  # What could not be read, for the log.

    def add_request(
        self,
        session: str,
        key: str,
        at_ms: int,
        model: str,
        usage: Usage,
        *,
        provider: str,
        payer: str = UNKNOWN,
        agent: str = "",
        final: bool = True,
    ) -> None:
        """`key` names it among all apps' requests: the provider's id for the response, if the
        history has it, since the proxy knows it by that."""
        rank, passes = (usage.output, final, not agent, at_ms), ((model, usage[:], True),)
        self.keep(session, key, (rank, agent, usage.prompt, passes, "", provider, payer))

    def keep(self, session: str, key: str, request: Logged) -> None:
        own = self.requests.get(session) or self.requests.setdefault(session, {})
        if key not in own or request[0] > own[key][0]:
            own[key] = request


class Stamp(NamedTuple):
    version: str  # It differs whenever there may be more to read.
    size: int
    changed_ms: int


class Bookmark(NamedTuple):
    version: str = ""  # The stamp's, taken before reading. Empty until the end is reached.
    offset: int = 0  # How much of the stamp's size is read. It only measures the work that is left.
    place: str = ""  # Where the reader goes on from, in its own terms.


class Stretch(NamedTuple):
    path: str
    bookmark: Bookmark
    facts: Facts
    size: int  # How far the offset moved.


# One response: its loop and its id; whether a compaction came before it; and the bytes, by cause,
# that entered the loop's context since the last one.
Entry = tuple[str, str, bool, dict[str, int]]


class Measured(NamedTuple):
    """What entered the contexts in one stretch of one file."""

    path: str
    began: int  # The offset. At 0, the file was read afresh.
    bookmark: Bookmark
    sessions: set[str]
    entries: str  # A list of Entry, as JSON.


class History:
    """One app's records: files of any kind, each known by its path. Making one touches no disk."""

    app: str
    leaves_out = ""  # A sentence for reports, on what cannot be counted from it.
    tells_causes = False  # Whether `read_sizes` can say what each request added to its context.

    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = dict(env)  # It may be sent to another process.

    def folders(self) -> list[str]:
        """Where it is looked for. They need not exist."""
        raise NotImplementedError

    def find(self, folders: Iterable[str]) -> Iterable[str]:
        raise NotImplementedError

    def of_session(self, session: str, transcript: str) -> Iterable[str]:
        """The files of a session and its subagents. `transcript` is what its hooks gave, if any."""
        raise NotImplementedError

    def read(self, path: str, bookmark: Bookmark) -> Stretch | None:
        """The next few megabytes, or None if it cannot be read. Reading twice does no harm."""
        raise NotImplementedError

    def read_quickly(self, path: str, bookmark: Bookmark) -> Stretch | None:
        """The same, where the installed packages may be used."""
        return self.read(path, bookmark)

    def read_sizes(self, path: str, bookmark: Bookmark, quickly: bool) -> Measured | None:
        """For `why`, which keeps bookmarks of its own."""
        return None

    def read_with_sizes(
        self, path: str, bookmark: Bookmark
    ) -> tuple[Stretch | None, Measured | None]:
        """`read_quickly`, and at a file's start its sizes too, so that it is read only once."""
        return self.read_quickly(path, bookmark), None

    def files(self) -> Iterable[str]:
        return self.find(self.folders())

    def counts_toward_limits(self, path: str) -> bool:
        """Otherwise only the sessions that a guard has seen do."""
        return False

    def is_slow_to_find(self) -> bool:
        """Whether `folders` may take any time at all, so that no prompt should wait for it."""
        return False

    def stamp(self, path: str) -> Stamp | None:
        try:
            return stamp_of(os.stat(path))
        except OSError:
            return None

    def title(self, session: str, transcript: str) -> str:
        """It is conversation text, so it is read each time and never stored."""
        return ""

    def warnings(self) -> list[str]:
        """For `doctor`: why some of it may go uncounted."""
        return []


def as_title(text: str) -> str:
    return printable(" ".join(text.split()), 60)


def stamp_of(found: os.stat_result) -> Stamp:
    version = f"{found.st_ino}:{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}"
    return Stamp(version, found.st_size, found.st_mtime_ns // 10**6)
