"""What a config key is: its type, its default, and which way is tighter."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from mcp_cost.errors import UserError
from mcp_cost.money import MAX_USD, parse_amount

# How two values of a key compare. A key that guards money can be tightened by anyone at any time,
# and loosened only by the user.
LOWER = "lower"  # A lower number is tighter; null is loosest.
HIGHER = "higher"  # A higher number is tighter; null is loosest.
ORDERED = "ordered"  # The schema's `enum` lists the values from tightest to loosest.
LOCKED = "locked"  # Neither: only the user or managed file sets it, and a session keeps it.
BY_BUDGET = "by_budget"  # More budgets, more folders and lower amounts are tighter.
FREE = "free"  # Guards nothing: any file sets it, at once.
PERSONAL = "personal"  # Like FREE, but only the user or managed file sets it.

REMOVE = object()  # In a change: take the key out of the file.


class Key(NamedTuple):
    name: str  # Dotted: `limits.session_usd`.
    default: Any
    rule: str
    schema: dict[str, Any]  # JSON Schema, which `check` also reads.
    about: str
    validate: Callable[[Any], object] | None = None  # Raises UserError.
    secret: bool = False  # Never printed, logged or copied.


def number(most: float = MAX_USD, *, least: float = 0, null: bool = True) -> dict[str, Any]:
    return {"type": ["number", "null"] if null else ["number"], "minimum": least, "maximum": most}


def whole(most: int = MAX_USD, *, least: int = 0, null: bool = True) -> dict[str, Any]:
    return {**number(most, least=least), "type": ["integer", "null"] if null else ["integer"]}


def one_of(*choices: object) -> dict[str, Any]:
    return {"enum": list(choices)}


def one_or_each(schema: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """A number, or an object that gives one for any of the names."""
    each = {"properties": dict.fromkeys(names, schema), "additionalProperties": False}
    return {**schema, "type": [*schema["type"], "object"], **each}


TEXT = {"type": ["string", "null"]}
OFF = ("off", "none", "null")
_TYPES = {"string": str, "object": dict, "array": list}


def check(key: Key, value: Any) -> Any:
    """The value as it is meant, if the key accepts it; else a UserError that suggests the fix."""
    value = as_meant(key.schema, value)
    shown = "this value" if key.secret else json.dumps(value)[:60]
    if "enum" in key.schema:
        choices = key.schema["enum"]
        if not any(value == c and type(value) is type(c) for c in choices):
            raise UserError(f"{shown} is not one of {', '.join(map(json.dumps, choices))}.")
    elif value is None:
        if "null" not in key.schema["type"]:
            raise UserError("null is not allowed here. Remove the key to use the default.")
    elif "minimum" in key.schema and "properties" in key.schema and isinstance(value, dict):
        _check_each(key, value)
    elif "minimum" in key.schema:
        check_number(key.schema, value)
    elif not isinstance(value, _TYPES[key.schema["type"][0]]):
        raise UserError(f"{shown} is not a JSON {key.schema['type'][0]}.")
    elif isinstance(value, list) and not all(isinstance(item, str) for item in value):
        raise UserError(f"each item of {shown} must be text, in quotes.")
    if key.validate and value is not None:
        key.validate(value)
    return value


def _check_each(key: Key, given: dict[str, Any]) -> None:
    named = key.schema["properties"]
    for name, value in given.items():
        if name not in named:
            raise UserError(f"{name[:60]!r} is not one of {', '.join(named)}.")
        check(key._replace(schema=named[name]), value)


def as_meant(schema: dict[str, Any], value: Any) -> Any:
    """Text where something else belongs, as in `"$40"`. Files and commands share this reading."""
    if isinstance(value, dict) and "additionalProperties" in schema:
        named, rest = schema.get("properties", {}), schema["additionalProperties"] or {}
        return {name: as_meant(named.get(name, rest), inner) for name, inner in value.items()}
    if type(value) is float and value.is_integer() and "integer" in schema.get("type", ()):
        return int(value)
    if not isinstance(value, str):
        return value
    word = value.strip().lower()
    if "enum" in schema:
        spelt = {json.dumps(choice).strip('"'): choice for choice in schema["enum"]}
        return {"on": True, "off": False, **spelt}.get(word, value)
    if "items" in schema:
        return [] if word in OFF else [value]
    if "minimum" not in schema:
        return value
    if word in OFF:
        return None
    amount = parse_amount(word.removesuffix("%").removesuffix("/min"))
    return int(amount) if amount == int(amount) else amount


def check_number(schema: dict[str, Any], value: Any) -> None:
    shown = json.dumps(value)[:60]
    or_off = ", or null for off" if "null" in schema["type"] else ""
    if type(value) not in (int, float) or value != value:  # NaN differs from itself.
        raise UserError(f"{shown} is not a number. Write a number{or_off}.")
    if not schema["minimum"] <= value <= schema["maximum"]:
        span = f"from {schema['minimum']:,} to {schema['maximum']:,}"
        raise UserError(f"{shown} is out of range. Write a number {span}{or_off}.")
    if "integer" in schema["type"] and value != int(value):
        raise UserError(f"{shown} is not a whole number.")


def tighter(key: Key, held: Any, offered: Any) -> Any:
    """The value to use when `offered` comes from a source that may only tighten."""
    if key.rule in (FREE, PERSONAL):
        return offered
    if key.rule == LOCKED:
        return held
    if key.rule == BY_BUDGET:
        return _tighter_budgets(held, offered)
    if key.rule == ORDERED:
        return min(held, offered, key=key.schema["enum"].index)
    if isinstance(held, dict) or isinstance(offered, dict):
        return _tighter_each(key, held, offered)
    given = [value for value in (held, offered) if value is not None]
    return (min if key.rule == LOWER else max)(given, default=None)


def _tighter_each(key: Key, held: Any, offered: Any) -> Any:
    """Name by name. One that is tighter throughout is returned as it was written."""
    names = key.schema["properties"]
    old, new = ({n: v.get(n) if isinstance(v, dict) else v for n in names} for v in (held, offered))
    both = {name: tighter(key, old[name], new[name]) for name in names}
    return offered if both == new else held if both == old else both


def _tighter_budgets(held: dict[str, Any], offered: dict[str, Any]) -> dict[str, Any]:
    """One that is tighter throughout is returned as it was written."""

    def joined(*sides: dict[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, budget in (entry for side in sides for entry in side.items()):
            into = found.setdefault(name, {"folders": []})
            for key, value in budget.items():
                if key == "folders":
                    into[key] = sorted({*into[key], *value})
                elif value is not None:
                    into[key] = min(value, into.get(key, value))
        return found

    if held == offered:
        return offered
    both = joined(held, offered)
    return offered if both == joined(offered) else held if both == joined(held) else both
