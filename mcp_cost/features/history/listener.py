"""Say what is read, and warn of a ledger that its disk puts at risk."""

from __future__ import annotations

from mcp_cost.apps.claude_code.history import transcripts
from mcp_cost.core.events import SessionStart
from mcp_cost.features.history.mounts import network_kind
from mcp_cost.guard.check import Check, View
from mcp_cost.guard.listeners import Finding, Listener
from mcp_cost.ledger import sources
from mcp_cost.paths import Paths
from mcp_cost.text import plural, printable

_MOST_LISTED = 20


class History(Listener):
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
    paths, findings = view.paths, []
    folders = sources.folders(paths)
    for folder in folders[:_MOST_LISTED]:
        count = plural(sum(1 for _ in transcripts.find([folder])), "transcript")
        findings.append(Finding("history", "ok", f"{printable(folder, 300)}: {count}"))
    if rest := folders[_MOST_LISTED:]:
        count = plural(sum(1 for _ in transcripts.find(rest)), "transcript")
        findings.append(Finding("history", "ok", f"{plural(len(rest), 'more folder')}: {count}"))
    for pattern in sources.patterns(paths):
        if not sources.matches(paths, pattern):
            text = f"{printable(pattern)} in history_folders matches no folder with projects/"
            findings.append(Finding("history", "warning", text))
    if warning := _disk_warning(paths):
        findings.append(Finding("store", "warning", warning))
    return findings


LISTENER = History()
