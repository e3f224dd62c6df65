"""The values that an owner types for a budget: whose limits, their amounts, and its terms."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from mcp_cost.errors import UserError
from mcp_cost.features.team import admin, checkout
from mcp_cost.money import microcents, parse_amount
from mcp_cost.text import printable


def whose(
    members: Sequence[str], remotes: Sequence[str], *, each_member: bool = False
) -> list[tuple[str, str]]:
    """Each limit's kind and name. With none, it is the team's."""
    if bool(members) + bool(remotes) + each_member > 1:
        raise UserError("Give only one of --member, --repository and --each-member.")
    found = [(admin.EACH_MEMBER, "")] * each_member + [(admin.MEMBER, name) for name in members]
    for remote in remotes:
        name = checkout.repository_name(remote)
        # `owner/name` alone would pass for a host and a path, and then limit nothing.
        if not name or (":" not in remote and "." not in name.partition("/")[0]):
            raise UserError(
                "--repository is a git remote with its host, such as github.com/acme/api. "
                "`git remote -v` shows it."
            )
        found.append((admin.REPOSITORY, name))
    return found


def terms(given: Mapping[str, Any]) -> dict[str, object]:
    """The budget's columns that `set` is to change."""
    columns: dict[str, object] = {}
    if given["timezone"]:
        columns["timezone"] = given["timezone"].strip()
    if (contact := given["contact"]) is not None:
        columns["contact"] = None if is_off(contact) else printable(contact.strip(), 256) or None
    if given["member_percent"] is not None:
        percent = _amount(given["member_percent"].strip().removesuffix("%"))
        if percent is not None and percent > 100:
            raise UserError("--member-percent is a share from 0 to 100.")
        columns["member_percent"] = percent
    if given["only"] and given["everyone"]:
        raise UserError("Give --only or --everyone, not both.")
    if given["only"] or given["everyone"]:
        columns["only_roles"] = sorted(set(given["only"])) or None
    return columns


def amounts(given: Mapping[str, Any]) -> dict[str, int | None]:
    """By period. None turns one off."""
    return {
        option.removesuffix("_usd"): None if (usd := _amount(text)) is None else microcents(usd)
        for option, text in given.items()
        if option.endswith("_usd") and text is not None
    }


def _amount(text: str) -> float | None:
    return None if is_off(text) else parse_amount(text)


def percents(text: str) -> list[int]:
    if is_off(text):
        return []
    typed = re.split(r"[\s,;%]+", text.strip(" ,;%"))
    if not all(re.fullmatch(r"[0-9]{1,3}", one) and 1 <= int(one) <= 100 for one in typed):
        raise UserError("--at is a list of whole percentages from 1 to 100, such as 50,80,100.")
    return sorted(set(map(int, typed)))


def is_off(text: str) -> bool:
    return text.strip().lower() in ("off", "none", "null")
