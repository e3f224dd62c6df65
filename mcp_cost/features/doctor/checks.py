"""Is enforcement working, and if not, why?"""

from __future__ import annotations

import os
import sqlite3
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from mcp_cost import __version__, apps, clock, command
from mcp_cost.apps.setup import plugin_in_use
from mcp_cost.config.known import KEYS
from mcp_cost.config.settings import is_secret, show_value
from mcp_cost.controls import status
from mcp_cost.controls.sessions import choose_session, is_running, recent_states, view_of
from mcp_cost.core import binding, wording
from mcp_cost.errors import UserError
from mcp_cost.guard import faults, listeners, metering
from mcp_cost.guard.check import Check, View
from mcp_cost.guard.listeners import Finding
from mcp_cost.ledger import charges
from mcp_cost.ledger import db as store
from mcp_cost.paths import Paths
from mcp_cost.text import printable

STALE_PRICES_DAYS = 90
IGNORED_CAP_DAYS = 30  # Nothing tells us when the cause is mended, so the warning lapses.
_LABELS = {"way in": "guard"}  # The JSON keeps its released names.
NEXT = "next"  # The level of a finding that is no fault, but a step that is still to be taken.


def examine_from_outside(
    env: Mapping[str, str], project: str, now_ms: int
) -> tuple[View, list[Finding]]:
    """For the terminal: it must report even when the ledger cannot be opened."""
    paths, trouble = Paths(env), []
    try:
        db = store.connect(paths.ledger, now_ms)
        if not store.is_sound(db, paths.ledger):
            db.close()
            store.set_aside(paths.ledger, now_ms)
            db = store.connect(paths.ledger, now_ms)
        store.set_meta(db, "doctor_ms", now_ms)  # Proves that it can be written.
    except (UserError, sqlite3.Error, OSError) as error:
        db = store.in_memory()
        trouble = [Finding("store", "failure", f"{paths.ledger} cannot be used: {error}")]
    view = view_of(db, paths, env, now_ms, choose_session(db, env, project), project)
    if view.state.project != project or not is_running(view.state):  # Judge the next one here.
        view = view_of(db, paths, env, now_ms, "", project)
    return view, [f for f in examine(view) if not (trouble and f.name == "store")] + trouble


def in_session(check: Check, _: str) -> str:
    return render(examine(check), check)


def examine(view: View) -> list[Finding]:
    if command.can_enforce(view.env):
        findings = [*_mode(view), *_apps(view), *_cap(view), *_interpreter(view), *_command(view)]
    else:
        findings = [Finding("platform", "failure", command.NEEDS_WSL)]
    findings += [*_fault(view), *_store(view), *_prices(view)]
    for more in listeners.gather("diagnose", view):
        findings += more
    return findings


def enforcing(findings: list[Finding]) -> bool:
    return all(finding.level not in ("failure", NEXT) for finding in findings)


def config(view: View) -> dict[str, dict[str, Any]]:
    """Every value in force, and where it came from."""
    settings = view.settings
    return {
        name: {
            "value": "(hidden)" if is_secret(name) and settings[name] else settings[name],
            "source": settings.source(name),
        }
        for name in KEYS
    }


def render(findings: list[Finding], view: View) -> str:
    lines = [_verdict(findings), ""]
    lines += [
        f"{f.level.upper() if f.level != 'ok' else 'ok':7}  {_LABELS.get(f.name, f.name)}: {f.text}"
        for f in findings
    ]
    lines += ["", f"Config ({view.paths.config}); keys not listed have their defaults:"]
    lines += [
        f"  {name} = {show_value(name, view.settings[name])}  ({entry['source']})"
        for name, entry in config(view).items()
        if entry["source"] not in ("default", "the limit") or name in ("mode", "on_error")
    ]
    return "\n".join(printable(line, 500) for line in lines)


def _verdict(findings: list[Finding]) -> str:
    levels = {finding.level for finding in findings}
    if "failure" in levels:
        return "Limits are not being enforced as they should be. See FAILURE below."
    if NEXT in levels:
        return "One step is left before limits are enforced. See NEXT below."
    return "No check failed, but see WARNING below." if "warning" in levels else "All is well."


def _mode(view: View) -> Iterator[Finding]:
    mode = view.mode
    if mode == "enforce":
        yield Finding("mode", "ok", "enforce")
    else:
        level = "warning" if mode == "paused" else "failure"
        yield Finding("mode", level, f"{mode}, so limits stop nothing")
    stops = binding.on_error(view.state, view.now_ms) in (binding.ASK, binding.BLOCK)
    for problem in view.settings.problems:
        if problem in view.settings.doubts and not isinstance(view, Check) and stops:
            yield Finding(
                "config", "failure", f"{problem} Until it is mended, a new session asks or stops."
            )
        else:
            yield Finding("config", "warning", f"{problem} The last good limits stay in force.")


def _apps(view: View) -> Iterator[Finding]:
    """In a session, that session's app. In a terminal, every app that is here."""
    inside = isinstance(view, Check)
    running = view.state.app if inside or is_running(view.state) else ""
    chosen = [app for app in apps.having("setup") if app.name == running or not inside]
    setups = {app: app.setup(view.env) for app in chosen}
    installed = [app for app in chosen if inside or setups[app].is_installed()]
    guarded = [app for app in chosen if app in installed or app.name == running]
    bare = [app for app in chosen if app not in guarded and setups[app].is_here()]
    for app in guarded:
        findings = list(setups[app].findings(view))
        for found in (_how_held(view, app, findings), *findings):
            yield found if inside else found._replace(text=f"{app.title}: {found.text}")
        if app not in installed:
            text = f"{app.title}: not installed, so only sessions started with it are guarded"
            yield Finding("hooks", "warning", text)
    for app in bare if bare or guarded else chosen[:1]:
        text = f"{app.title}: not installed yet. To guard every session, run `{app.installer}`."
        yield Finding("hooks", "warning" if guarded else NEXT, text)
        if any(state.app == app.name for state in recent_states(view.db)):  # As under `run`.
            held = _how_held(view, app, [])
            yield held._replace(text=f"{app.title}, when started with mcp-cost: {held.text}")
    if guarded:
        yield _last_run(view, guarded[0])


def _how_held(view: View, app: apps.App, findings: list[Finding]) -> Finding:
    if not enforcing(findings) or view.mode != "enforce":
        return Finding("limits", "warning", "nothing is held")
    if isinstance(view, Check):
        can = view.state.can
    else:
        ran = (state.can for state in recent_states(view.db) if state.app == app.name)
        can = app.setup(view.env).abilities(next(ran, None))
    text = wording.how_held(can, worst_case=view.settings["worst_case"])
    return Finding("limits", "ok" if can.gates else "warning", f"{text}. {can.shorter}".strip(". "))


def _fault(view: View) -> Iterator[Finding]:
    if found := faults.recent(view.paths, view.now_ms):
        yield Finding("fault", "warning", f"{clock.show_duration(found[0])} ago: {found[1]}")


def _last_run(view: View, app: apps.App) -> Finding:
    last = view.state if isinstance(view, Check) else next(iter(recent_states(view.db, 1)), None)
    if last is None:
        return Finding("way in", "warning", f"the guard has not run yet. Start {app.title}.")
    ago = clock.show_duration(view.now_ms - last.seen_ms)
    return Finding("way in", "ok", f"{status.way_in(last)}; last ran {ago} ago")


def _cap(view: View) -> Iterator[Finding]:
    ago_ms = view.now_ms - store.get_meta(view.db, metering.CAP_IGNORED, 0)
    if ago_ms < IGNORED_CAP_DAYS * clock.DAY_MS:
        text = f"{metering.CAP_IGNORED_TEXT} Last seen {clock.show_duration(ago_ms)} ago."
        yield Finding("answer length", "warning", text)


def _interpreter(view: View) -> Iterator[Finding]:
    python = f"Python {sys.version.split()[0]} at {sys.executable}"
    text = f"{python}; mcp-cost {__version__}; plugin in {plugin_in_use(view)}"
    yield Finding("interpreter", "ok", text)


def _command(view: View) -> Iterator[Finding]:
    if command.on_path(view.env):
        return
    path = command.spelling(view.env)
    advice = (
        "Type /mcp-cost:setup in Claude Code to get a short one."
        if command.installed(view.env) is None
        else "Add its folder to PATH to run it by name."
    )
    yield Finding("command", "ok", f"{path}. {advice}")


def _store(view: View) -> Iterator[Finding]:
    path = view.paths.ledger
    if not store.is_on_disk(view.db):
        yield Finding("store", "failure", f"{path} cannot be used; other sessions are not counted")
        return
    yield Finding(
        "store", "ok", f"{path}, format {store.VERSION}, {os.path.getsize(path) / 1e6:.1f} MB"
    )
    for aside in store.kept_aside(path):
        yield Finding("store", "warning", f"a damaged ledger is kept as {aside}")


def _prices(view: View) -> Iterator[Finding]:
    table = view.prices.table
    days = max(0, view.now_ms - (clock.parse_iso(table["as_of"]) or 0)) // clock.DAY_MS
    stale = days > STALE_PRICES_DAYS
    text = f"{table['source']}, {days} days old" + (". Run `mcp-cost prices refresh`." * stale)
    yield Finding("prices", "warning" if stale else "ok", text)
    if unpriced := [m for m in charges.unpriced_models(view.db) if not view.prices.knows(m)]:
        text = (
            ", ".join(unpriced[:10]) + ": estimated. Run `mcp-cost prices set MODEL INPUT OUTPUT`."
        )
        yield Finding("unpriced models", "warning", text)
