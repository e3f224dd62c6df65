"""From the filters that were typed to the charges they mean."""

from __future__ import annotations

import os
from collections.abc import Mapping
from datetime import tzinfo
from typing import NamedTuple

from mcp_cost import apps, clock
from mcp_cost.config.settings import Settings
from mcp_cost.controls.sessions import choose_session
from mcp_cost.core import dates
from mcp_cost.core.periods import period_bounds
from mcp_cost.errors import UserError
from mcp_cost.ledger import folders
from mcp_cost.ledger.db import Db
from mcp_cost.repositories import spelt
from mcp_cost.text import storable


class Calendar(NamedTuple):
    """Where days and months are cut."""

    tz: tzinfo | None
    month_starts_on: int = 1

    def bounds(self, period: str, at_ms: int) -> tuple[int, int]:
        return period_bounds(period, at_ms, self.tz, self.month_starts_on)

    def name(self, period: str, at_ms: int) -> str:
        """A week is named by its Monday, and a month by the one it starts in."""
        start = clock.local(self.bounds(period, at_ms)[0], self.tz)
        return start.strftime("%Y-%m" if period == "month" else "%Y-%m-%d")


class Scope(NamedTuple):
    """Which charges to look at. None stands for all. The times fall on quarter hours."""

    since_ms: int = 0
    until_ms: int = clock.FOREVER_MS  # Exclusive.
    folders: frozenset[str] | None = None  # Where the sessions started.
    session: str | None = None
    place: str = ""  # What was asked for, which those folders are in.
    apps: tuple[str, ...] = ()  # None named stands for all.

    def covers(self, at_ms: int, folder: str = "", app: str = "") -> bool:
        in_place = self.folders is None or folder in self.folders
        return (
            in_place
            and (not self.apps or app in self.apps)
            and self.since_ms <= at_ms < self.until_ms
        )


class Filters(NamedTuple):
    """As they were typed."""

    period: str = ""  # Both ends at once, as in `report yesterday`.
    since: str | None = None
    until: str | None = None
    timezone: str | None = None
    project: str | None = None
    session: str | None = None
    app: tuple[str, ...] = ()

    def calendar(self, settings: Settings) -> Calendar:
        tz = clock.zone(self.timezone) if self.timezone else settings.zone
        return Calendar(tz, settings["month_starts_on"])

    def times(self, calendar: Calendar, now_ms: int) -> Scope:
        """These need no history, so a mistake in them is refused before any is read."""
        since, until = self.since, self.until
        if self.period and (since is not None or until is not None):
            raise UserError(f"Give either {self.period[:40]!r} or --since and --until, not both.")
        if self.period:
            since, until = dates.ends_of(self.period)
        return Scope(*dates.between(since, until, now_ms, *calendar))

    def narrow(self, scope: Scope, db: Db, env: Mapping[str, str], cwd: str) -> Scope:
        if self.project is not None:
            scope = _in_project(scope, db, self.project, cwd)
        if self.session:
            scope = scope._replace(session=choose_session(db, env, cwd, self.session))
        typed = (name for some in self.app for name in some.split(","))
        return scope._replace(apps=tuple(_app(db, name) for name in typed))


def _app(db: Db, typed: str) -> str:
    """By its name, its title or its program. The ledger may know more, such as a job's script."""
    known = {
        spelling.lower(): app.name
        for app in apps.every()
        for spelling in (app.name, app.title, app.program)
    }
    if (bare := typed.strip().lower()) not in known:
        known.update(db.execute("SELECT DISTINCT app, app FROM slot_sums WHERE app != ''"))
    if bare not in known:
        names = ", ".join(dict.fromkeys(known.values()))
        raise UserError(f"--app takes {names}; not {typed[:40]!r}.")
    return known[bare]


def _in_project(scope: Scope, db: Db, given: str, cwd: str) -> Scope:
    """The sessions that started in the folder or under it, and in a repository's worktrees."""
    homes = {path: (spelt(path), project) for path, project in folders.projects(db).items()}
    places = _places({path: both[1] for both in homes.values() for path in both}, given, cwd)
    inside = tuple(f"{place.rstrip('/')}/" for place in places)
    found = [p for p, both in homes.items() if any(f"{one}/".startswith(inside) for one in both)]
    return scope._replace(folders=frozenset(found), place=places[0])


def _places(projects: Mapping[str, str], given: str, cwd: str) -> list[str]:
    """The folder at a path, or the one project's folders whose paths end that way."""
    given = spelt(storable(given))
    typed = os.path.normpath(os.path.join(cwd, os.path.expanduser(given)))
    if given in projects and not os.path.isabs(given):
        return [given]  # Recorded on another system.
    if os.path.isabs(given) or given.startswith("."):
        ending = None
    else:
        ending = "/" + given.replace("\\", "/").rstrip("/").casefold()
    named = sorted(
        p for p in projects if ending and p.replace("\\", "/").casefold().endswith(ending)
    )
    # A repository of that name goes before another's subfolder of that name.
    whole = [path for path in named if projects[path] == path]
    named = whole or named
    if len({projects[path] for path in named}) > 1:
        raise UserError(
            f"More than one project is called {given[:60]!r}. Give more of its path:\n  "
            + "\n  ".join(named[:10])
        )
    return named or list(dict.fromkeys([typed, os.path.realpath(typed)]))
