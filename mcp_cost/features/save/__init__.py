"""Make the same work cheaper: keep the prompt cache warm, and compact sooner."""

from mcp_cost.config.keys import LOCKED, ORDERED, Key, one_of, whole
from mcp_cost.manifest import Feature

CACHE, COMPACT_AT = "save.cache", "save.compact_at"
# Claude Code compacts this far below its compaction window, which is 100,000 to 1,000,000 tokens.
WINDOW_MARGIN = 33_000

KEYS = [
    Key(
        CACHE,
        False,
        ORDERED,  # So that a project or the model can switch it off, but not on.
        one_of(False, True),
        "Refresh the prompt cache during a pause, and choose its lifetime.",
    ),
    Key(
        COMPACT_AT,
        None,
        LOCKED,
        whole(1_000_000 - WINDOW_MARGIN, least=100_000 - WINDOW_MARGIN),
        "Compact the conversation at this many tokens. This changes what the model remembers.",
    ),
]
FEATURE = Feature(
    keys=KEYS,
    commands={"save": "commands:save"},
    listener="listener:LISTENER",  # Always: once switched off, it has a lifetime to give back.
)
