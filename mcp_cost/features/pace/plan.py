"""What we take from Claude Code's own config: the plan's tier, the login, and promotions."""

from __future__ import annotations

import json
import os
import re
import zlib

from mcp_cost.errors import UserError
from mcp_cost.features.pace import accounts, promotions
from mcp_cost.features.pace.allowance import CLAUDE_CODE_NAMES
from mcp_cost.features.pace.survey import DETECTED_PLAN
from mcp_cost.fields import object_of
from mcp_cost.files import read_small
from mcp_cost.guard.check import View
from mcp_cost.ledger.db import get_meta, set_meta

_MOST_BYTES = 16 * 2**20
_TIERS = {"max_20x": "max-20x", "max_5x": "max-5x", "_pro": "pro", "claude_ai": "pro"}


def refresh(view: View) -> None:
    """The file can be large, so the guard looks seldom, and goes by what is saved here."""
    folder = view.paths.claude_dir if view.env.get("CLAUDE_CONFIG_DIR") else view.paths.user_home
    try:
        config = json.loads(read_small(os.path.join(folder, ".claude.json"), _MOST_BYTES) or b"{}")
    except (UserError, ValueError, RecursionError):
        return  # It is not ours to report on, and what we saw last still stands.
    signed_in = object_of(config, "oauthAccount")
    tier = str(signed_in.get("organizationRateLimitTier"))
    plan = next((plan for ending, plan in _TIERS.items() if tier.endswith(ending)), "")
    # One person can have an allowance in each of several organisations.
    who = [signed_in.get(name) for name in ("accountUuid", "organizationUuid", "emailAddress")]
    login = f"{zlib.crc32(json.dumps(who[:2] if who[0] else who).encode()):08x}" if any(who) else ""
    for name, value in ((DETECTED_PLAN, plan), (accounts.LOGIN, login)):
        if value != get_meta(view.db, name, ""):
            set_meta(view.db, name, value)
    notices = object_of(config, "cachedGrowthBookFeatures").get("tengu_rate_limit_promo_notices")
    for notice in notices[:10] if isinstance(notices, list) else ():
        if isinstance(notice, dict):
            _note_promotion(view, str(notice.get("bar")), str(notice.get("text"))[:300])


def _note_promotion(view: View, bar: str, text: str) -> None:
    """The text reads like `+50% weekly limits promo through Aug 19`. Any other is passed over."""
    found = re.search(r"\+(\d{1,3})%.* through ([A-Za-z]{3,9} \d{1,2}(?:, \d{4})?)\b", text)
    if not found or bar not in CLAUDE_CODE_NAMES:
        return
    from mcp_cost.features.pace.usage_screen import parse_last_day

    try:
        ends_ms = parse_last_day(found[2], view.now_ms, view.settings.zone)
    except UserError:
        return
    if ends_ms > view.now_ms:  # A stale notice must not displace a promotion that was typed in.
        promotion = promotions.Promotion(int(found[1]), ends_ms, view.now_ms)
        promotions.note(view.db, [CLAUDE_CODE_NAMES[bar]], promotion)
