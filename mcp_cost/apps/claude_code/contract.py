"""What Claude Code's set-up does to prices: an organisation's own rates, and a cloud's region.

The rates are `modelPricing` in its managed settings. Its total is made of these, and we compare
ours with it. So they are read by its rules, which tests/e2e/test_prices.py checks: a faulty row or
multiplier is skipped, and the rest applies.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from mcp_cost.apps.claude_code import APP
from mcp_cost.fields import object_of
from mcp_cost.files import read_small
from mcp_cost.ledger.history import Facts
from mcp_cost.paths import Paths
from mcp_cost.providers import anthropic
from mcp_cost.providers.prices import Contract, Endpoint, canonical
from mcp_cost.text import decode

_RATES = ("input", "output", "cacheRead", "cacheWrite5m", "cacheWrite1h")
_CLOUD_IDS = ("msg_vrtx_", "msg_bdrk_")
_MOST_RATE, _MOST_MULTIPLIER = 10_000, 10


def load(paths: Paths, *, from_server: bool = True) -> Contract:
    """From the first of the managed sources that has any."""
    for files in (
        paths.server_settings if from_server else [],
        *([path] for path in paths.managed_profiles),
        managed_files(paths),
    ):
        if (found := _merged(files)).source:
            return found
    return Contract()


def endpoint(env: Mapping[str, str]) -> Endpoint | None:
    """The region to which it sends each model, if it is set up for Vertex or Bedrock."""
    if _is_on(env, "CLAUDE_CODE_USE_BEDROCK") or _is_on(env, "CLAUDE_CODE_USE_MANTLE"):
        return partial(_bedrock_region, env)
    return partial(_vertex_region, env) if _is_on(env, "CLAUDE_CODE_USE_VERTEX") else None


def add_regions(facts: Facts, env: Mapping[str, str]) -> None:
    """A transcript does not name the region, so today's is taken: for the session that this runs
    in, and for responses whose ids show that a cloud gave them."""
    if not (region_for := endpoint(env)):
        return
    for session, requests in facts.requests.items():
        for key, (rank, agent, context, passes, requested, provider, payer) in requests.items():
            if session == env.get(APP.session_variable) or key.startswith(_CLOUD_IDS):
                model = requested or passes[0][0]
                located = anthropic.in_region(model, region_for(model))
                requests[key] = (rank, agent, context, passes, located, provider, payer)


def with_settings(env: Mapping[str, str]) -> dict[str, str]:
    """As Claude Code would have it. Its hooks are given this, but a terminal is not."""
    if env.get(APP.session_variable):
        return dict(env)
    paths, found = Paths(env), dict(env)
    for path in (os.path.join(paths.claude_dir, "settings.json"), *managed_files(paths)):
        found.update(
            (name, str(value)) for name, value in object_of(_settings(path), "env").items()
        )
    return found


def _is_on(env: Mapping[str, str], name: str) -> bool:
    return env.get(name, "").strip().lower() in ("1", "true", "yes", "on")


def _vertex_region(env: Mapping[str, str], model: str) -> str:
    """A model's own variable has its version before its family, or after it."""
    family, _, version = canonical(model).upper().replace("-", "_").partition("_")
    names = (f"{version}_{family}", f"{family}_{version}")
    given = (
        *(env.get(f"VERTEX_REGION_CLAUDE_{name}") for name in names),
        env.get("CLOUD_ML_REGION"),
    )
    return next(filter(None, given), "us-east5").strip().lower()


def _bedrock_region(env: Mapping[str, str], model: str) -> str:
    """It gives a bare name the profile of the region's part of the world, where there is one."""
    region = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION") or "us-east-1"
    if "anthropic." in model or _is_on(env, "CLAUDE_CODE_USE_MANTLE"):
        return region
    usual = region if region.startswith(("us-", "eu-", "ap-")) else anthropic.GLOBAL
    return env.get("ANTHROPIC_BEDROCK_REGION_PREFIX") or usual


def managed_files(paths: Paths) -> list[str]:
    return [os.path.join(paths.managed_dir, "managed-settings.json"), *_drop_ins(paths)]


def _drop_ins(paths: Paths) -> list[str]:
    folder = os.path.join(paths.managed_dir, "managed-settings.d")
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return []
    return [os.path.join(folder, n) for n in names if n.endswith(".json") and n[0] != "."]


def _merged(files: Iterable[str]) -> Contract:
    multiplier, rows, source = 1.0, {}, ""
    for path in files:
        given = object_of(_settings(path), "modelPricing")
        if _is_within(times := given.get("multiplier"), _MOST_MULTIPLIER) and times:
            multiplier, source = times, path
        for model, entry in object_of(given, "overrides").items():
            if row := _row(entry):
                rows[model.lower()], source = row, path
    return Contract(multiplier, rows, source)


def _settings(path: str) -> dict[str, Any]:
    try:
        data = read_small(path)
        if data and path.endswith(".plist"):
            import plistlib  # Only a managed Mac pays for it.

            found = plistlib.loads(data)
        else:
            found = data and json.loads(decode(data))
    except Exception:  # noqa: BLE001  plistlib lets its parsers' own errors through.
        return {}
    return found if isinstance(found, dict) else {}


def _row(entry: object) -> dict[str, Any] | None:
    if not isinstance(entry, dict):
        return None
    both = dict.fromkeys(_RATES[3:], entry.get("cacheWrite"))
    rates, long = _rates({**both, **entry}), object_of(entry, "longPrompt")
    upper, above = _rates(long), long.get("abovePromptTokens")
    if not rates or ("longPrompt" in entry and not (upper and type(above) is int and above > 0)):
        return None
    return {"rates": rates, "tier": {"above": above, "rates": upper} if upper else None}


def _rates(entry: Mapping[str, Any]) -> list[float]:
    rates: list[Any] = [entry.get(name) for name in _RATES]
    return rates if all(_is_within(rate, _MOST_RATE) for rate in rates) else []


def _is_within(value: Any, most: float) -> bool:
    return type(value) in (int, float) and 0 <= value <= most
