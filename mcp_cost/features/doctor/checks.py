"""Is enforcement working, and if not, why?"""

from __future__ import annotations

import contextlib
import os
import sqlite3
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from mcp_cost import __version__, clock, command
from mcp_cost.config.document import load_json
from mcp_cost.config.known import KEYS
from mcp_cost.config.settings import is_secret, show_value
from mcp_cost.controls import status
from mcp_cost.controls.sessions import choose_session, is_running, recent_states, view_of
from mcp_cost.errors import UserError
from mcp_cost.features.doctor import selftest
from mcp_cost.guard import listeners, metering
from mcp_cost.guard.check import Check, View
from mcp_cost.guard.listeners import Finding
from mcp_cost.ledger import charges
from mcp_cost.ledger import db as store
from mcp_cost.paths import Paths, plugin_root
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
        findings = [*_mode(view), *_hooks(view), *_cap(view), *_self_test(view), *_command(view)]
    else:
        findings = [Finding("platform", "failure", command.NEEDS_WSL)]
    findings += [*_store(view), *_prices(view)]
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
    for problem in view.settings.problems:
        yield Finding("config", "warning", f"{problem} The last good limits stay in force.")


def _hooks(view: View) -> Iterator[Finding]:
    paths, inside = view.paths, isinstance(view, Check)
    enabled: dict[str, Any] = {}
    switch: tuple[str, Any] = ("", False)
    for path in (  # Lowest precedence first.
        os.path.join(paths.claude_dir, "settings.json"),
        os.path.join(view.state.project, ".claude", "settings.json"),
        os.path.join(view.state.project, ".claude", "settings.local.json"),
        os.path.join(paths.managed_dir, "managed-settings.json"),
    ):
        with contextlib.suppress(UserError):
            settings = (load_json(path) or ({},))[0]
            switch = (
                (path, settings["disableAllHooks"]) if "disableAllHooks" in settings else switch
            )
            if isinstance(plugins := settings.get("enabledPlugins"), dict):
                enabled.update({n: on for n, on in plugins.items() if n.startswith("mcp-cost@")})
    last = view.state if inside else next(iter(recent_states(view.db, 1)), None)
    if switch[1]:
        yield Finding("hooks", "failure", f"disableAllHooks is set in {switch[0]}. Remove it.")
    elif enabled and not any(enabled.values()):
        yield Finding(
            "hooks", "failure", "the plugin is disabled. Run `claude plugin enable mcp-cost`."
        )
    elif not enabled and not (inside or is_running(view.state)):
        text = "not installed yet. To guard every session, run `mcp-cost install`."
        yield Finding("hooks", NEXT, text)
        return
    elif not enabled and not inside:
        text = "the plugin is not installed, so only sessions given --plugin-dir are guarded"
        yield Finding("hooks", "warning", text)
    else:
        yield Finding("hooks", "ok", "no setting disables them")
    if last is None:
        yield Finding("way in", "warning", "the guard has not run yet. Start Claude Code.")
    else:
        ago = clock.show_duration(view.now_ms - last.seen_ms)
        yield Finding("way in", "ok", f"{status.way_in(last)}; last ran {ago} ago")


def _cap(view: View) -> Iterator[Finding]:
    ago_ms = view.now_ms - store.get_meta(view.db, metering.CAP_IGNORED, 0)
    if ago_ms < IGNORED_CAP_DAYS * clock.DAY_MS:
        text = f"{metering.CAP_IGNORED_TEXT} Last seen {clock.show_duration(ago_ms)} ago."
        yield Finding("answer length", "warning", text)


def _self_test(view: View) -> Iterator[Finding]:
    installed = view.paths.installed_plugin
    plugin = (
        installed if os.path.isdir(installed) and not isinstance(view, Check) else plugin_root()
    )
    python = f"Python {sys.version.split()[0]} at {sys.executable}"
    yield Finding("interpreter", "ok", f"{python}; mcp-cost {__version__}; plugin in {plugin}")
    if fault := selftest.run(plugin, view.env, view.now_ms):
        yield Finding("self-test", "failure", fault)
    else:
        yield Finding("self-test", "ok", "a scratch session over its limit was stopped")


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
