"""Say what is read, and warn of a ledger that its disk puts at risk."""

from __future__ import annotations

import os

from mcp_cost import apps
from mcp_cost.apps import reading
from mcp_cost.core.events import SessionStart
from mcp_cost.features.history.mounts import network_kind
from mcp_cost.guard.check import Check, View
from mcp_cost.guard.listeners import Finding, Listener
from mcp_cost.ledger.history import History
from mcp_cost.paths import Paths
from mcp_cost.text import plural, printable

_MOST_LISTED = 20


class DiskWarning(Listener):
    def finish(self, check: Check) -> None:
        starts = isinstance(check.event, SessionStart) and check.event.source == "startup"
        if starts and check.mode != "off" and (warning := _disk_warning(check.paths)):
            check.tell_user(warning)


def _disk_warning(paths: Paths) -> str:
    kind = network_kind(paths.ledger)
    return kind and (
        f"The ledger in {printable(paths.home)} is on a network file system ({kind}), where "
        "SQLite's write-ahead log is unsafe: spend can be lost. Move the folder to a local disk, "
        "and set MCP_COST_HOME to it."
    )


def diagnose(view: View) -> list[Finding]:
    findings, absent = [], []
    for history in reading.histories(view.env):
        title = apps.named(history.app).title
        folders = [folder for folder in history.folders() if os.path.exists(folder)]
        lines = [f"{printable(f, 300)}: {_count(history, [f])}" for f in folders[:_MOST_LISTED]]
        if rest := folders[_MOST_LISTED:]:
            lines.append(f"{plural(len(rest), 'more folder')}: {_count(history, rest)}")
        findings += [Finding("history", "ok", f"{title}, {line}") for line in lines]
        findings += [Finding("history", "warning", text) for text in history.warnings()]
        absent += [] if folders else [title]
    if absent:
        findings.append(Finding("history", "ok", f"None found for {', '.join(absent)}"))
    if warning := _disk_warning(view.paths):
        findings.append(Finding("store", "warning", warning))
    return findings


def _count(history: History, folders: list[str]) -> str:
    return plural(sum(1 for _ in history.find(folders)), "file")


LISTENER = DiskWarning()
