"""Is enforcement working, and if not, why?"""

from mcp_cost.manifest import Feature

FEATURE = Feature(
    commands={"doctor": "commands:doctor"},
    slash={"doctor": "checks:in_session", "setup": "setup:in_session"},
)
