"""Stack the user's file, the project's, the environment and the managed file."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mcp_cost.config import document
from mcp_cost.config.keys import FREE, LOCKED, PERSONAL, REMOVE, check, tighter
from mcp_cost.config.known import KEYS
from mcp_cost.config.settings import ADMINISTERED, Settings, is_secret
from mcp_cost.core import job
from mcp_cost.core.limits import LIMITS, PRESETS, SHARE
from mcp_cost.errors import UserError
from mcp_cost.files import read_small, write_whole
from mcp_cost.money import dollars, parse_amount
from mcp_cost.paths import Paths, project_config
from mcp_cost.repositories import trees_of

Values = dict[str, Any]


def files(paths: Paths, project: str | None) -> list[str]:
    return [paths.config, *paths.managed, *_project_files(project)]


def _project_files(folder: str | None) -> list[str]:
    """The repository's, the worktree's and the folder's own, so that no `cd` escapes a limit."""
    places = [*trees_of(folder), folder] if folder else []
    return list({os.path.realpath(place): project_config(place) for place in places}.values())


def _passed_over(folder: str, used: list[str]) -> list[str]:
    """A file further up looks as if it should apply, and its limits would be missed in silence."""
    found = []
    while folder != (folder := os.path.dirname(folder)) and folder:
        path = project_config(folder)
        if os.path.isfile(path) and os.path.realpath(path) not in map(os.path.realpath, used):
            found.append(
                f"{path} is ignored here: only a repository's file and the session's own folder's "
                "are read. `mcp-cost budget` sets one limit for a folder of projects."
            )
    return found


def load(paths: Paths, env: Mapping[str, str], project: str | None = None) -> Settings:
    """What the files and the environment say now. A broken file keeps its last good values."""
    last_good = _last_good(paths)
    now_good, problems, read = dict(last_good), [], {}
    of_project = _project_files(project)
    for path in [*files(paths, None), *of_project]:
        values, faults = document.read(path)
        problems += faults
        read[path] = {**last_good.get(path, {}), **values} if faults else values
        if not faults:
            now_good[path] = {name: v for name, v in values.items() if not is_secret(name)}
    now_good = {path: values for path, values in now_good.items() if values}
    if now_good != last_good:
        with suppress(OSError):  # A read-only home must not hide the limits.
            write_whole(paths.state("last-good.json"), json.dumps(now_good).encode())

    settings = _from_user(read[paths.config])
    settings.problems = problems
    settings.doubts = [problem for problem in problems if not document.is_harmless(problem)]
    # While the user's file is broken, its valid parts may tighten but not loosen.
    before = _from_user(now_good.get(paths.config, {}))
    for name in settings.looser_than(before) if problems else ():
        if KEYS[name].rule != LOCKED and name not in ("mode", "on_error"):
            settings.set(name, before[name], before.source(name))
    _add_job(settings, env.get(job.VARIABLE, ""))
    for path in of_project:
        _add_project(settings, read[path], path)
    settings.problems += _passed_over(project, [paths.config, *of_project]) if project else []
    _add_environment(settings, env)
    for path in paths.managed:
        _add_managed(settings, read[path], path, trusted=path == paths.system_limits)
    _finish(settings)
    return settings


def with_changes(paths: Paths, changes: Mapping[str, Any]) -> Settings:
    """What `load` would give, with no project or environment, once the changes were saved."""
    values = {**document.read(paths.config)[0], **changes}
    settings = _from_user({name: v for name, v in values.items() if v is not REMOVE})
    for path in paths.managed:
        _add_managed(settings, document.read(path)[0], path, trusted=path == paths.system_limits)
    _finish(settings)
    return settings


def _last_good(paths: Paths) -> dict[str, Values]:
    try:
        saved = json.loads(read_small(paths.state("last-good.json")) or b"{}")
        return {
            path: {name: check(KEYS[name], v) for name, v in values.items() if name in KEYS}
            for path, values in saved.items()
        }
    except (UserError, ValueError, AttributeError, RecursionError):
        return {}


def _with_preset(values: Values) -> Values:
    preset = PRESETS[values["preset"]] if "preset" in values else {}
    # A preset's ceiling goes with its limit: it must not lift a limit that was set by hand.
    kept = {n: v for n, v in preset.items() if n.replace("ceilings.", "limits.") not in values}
    return {**kept, **values}


def _from_user(values: Values) -> Settings:
    settings = Settings()
    for name, value in _with_preset({"preset": KEYS["preset"].default, **values}).items():
        settings.set(name, value, "user" if name in values else "preset")
        if name in values and name.startswith("limits."):
            settings.set(name.replace("limits.", "subscriber."), value, "user")
    return settings


def _add_job(settings: Settings, name: str) -> None:
    """No default may stop a job short of its cap. A limit that someone chose still does."""
    found = job.parse(name)
    if found is None:
        if name:
            settings.problems.append(f"{job.VARIABLE} is ignored; only `mcp-cost run` sets it.")
        return
    cap = dollars(found.limit)
    if settings.source("preset") == "preset":
        for key, row in LIMITS.items():
            name = f"limits.{key}"
            if (row.is_total or row.unit == SHARE) and settings.source(name) == "preset":
                settings.set(name, max(cap, settings[name]) if row.is_total else None, "preset")
    settings.tighten("limits.session_usd", cap, job.SOURCE)
    # As a bound, so that no mode, pause, grant or command inside the job lifts it.
    settings.tighten("managed.session_usd", cap, job.SOURCE)
    if settings.source("on_error") == "default":
        settings.tighten("on_error", "block", job.SOURCE)


def _add_project(settings: Settings, values: Values, path: str) -> None:
    for name, value in _with_preset(values).items():
        group, _, limit = name.partition(".")
        if KEYS[name].rule in (LOCKED, PERSONAL):
            settings.problems.append(f"{path}: {name} is ignored; only your own config may set it.")
        elif group == "limits" and name in values:
            held, ceiling = settings[name], settings[f"ceilings.{limit}"]
            most = held if held is None or ceiling is None else max(held, ceiling)
            if (chosen := tighter(KEYS[name], most, value)) != held:
                settings.set(name, chosen, "project")
            own = value if settings[f"subscriber.{limit}"] is None else settings[name]
            settings.set(f"subscriber.{limit}", own, "project")
        elif group != "ceilings" or settings[name] is not None:
            settings.tighten(name, value, "project")


def _doubt(settings: Settings, problem: str) -> None:
    settings.problems.append(problem)
    settings.doubts.append(problem)


def _add_environment(settings: Settings, env: Mapping[str, str]) -> None:
    for variable in env:
        meant = variable.removeprefix("MCP_COST_").lower()
        is_ours = variable.startswith("MCP_COST_") and variable.endswith("_USD")
        if is_ours and meant not in LIMITS and env[variable].strip():
            _doubt(settings, f"{variable[:60]}: there is no such limit.{document.suggest(meant)}")
    for limit in LIMITS:
        variable = f"MCP_COST_{limit.upper()}"
        if env.get(variable, "").strip():
            try:
                value = check(KEYS[f"limits.{limit}"], parse_amount(env[variable]))
            except UserError as error:
                _doubt(settings, f"{variable}: {error}")
                continue
            settings.tighten(f"limits.{limit}", value, "environment")
            settings.tighten(f"subscriber.{limit}", value, "environment")


def _add_managed(settings: Settings, values: Values, path: str, *, trusted: bool) -> None:
    given = _with_preset(values)
    for name, value in given.items():
        if trusted and KEYS[name].rule in (LOCKED, FREE, PERSONAL):
            settings.set(name, value, "managed")
        elif not name.startswith("ceilings.") and KEYS[name].rule != PERSONAL:
            settings.tighten(name, value, "managed")
        if KEYS[name].rule in (LOCKED, PERSONAL) and settings[name] != value:
            settings.problems.append(f"{path}: {name} is ignored; a variable may only tighten.")
    if given.get("mode", "enforce") == "enforce":
        settings.tighten("managed.budgets", given.get("budgets", {}), "managed")
    for limit in LIMITS:
        stated = [given.get(f"{group}.{limit}") for group in ("limits", "ceilings")]
        bound = max((value for value in stated if value is not None), default=None)
        if bound is None:
            continue
        settings.tighten(f"limits.{limit}", bound, "managed")
        if settings[f"ceilings.{limit}"] is not None:
            settings.tighten(f"ceilings.{limit}", bound, "managed")
        settings.tighten(f"subscriber.{limit}", min(v for v in stated if v is not None), "managed")
        if given.get("mode", "enforce") == "enforce":
            settings.tighten(f"managed.{limit}", bound, "managed")
            settings.tighten(ADMINISTERED, True, "managed")


def _finish(settings: Settings) -> None:
    """With no ceiling, the limit is its own. Stating it keeps a later file from adding one."""
    for limit in LIMITS:
        held, ceiling = settings[f"limits.{limit}"], settings[f"ceilings.{limit}"]
        if ceiling is None and held is not None:
            settings.set(f"ceilings.{limit}", held, "the limit")
