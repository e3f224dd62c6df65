"""Watch the context window, and carry unfinished work over to the next session."""

from mcp_cost.config.keys import FREE, ORDERED, Key, number, one_of, whole
from mcp_cost.manifest import Feature

KEYS = [
    Key(
        "context.limit",
        None,
        FREE,
        whole(least=1000),
        "Context window in tokens, if not the model's own.",
    ),
    Key("context.warn_percent", 60, FREE, number(100), "Warn at this share of the context window."),
    Key(
        "context.handoff_percent",
        75,
        FREE,
        number(100),
        "Write a handoff at this share of the context window.",
    ),
    Key(
        "context.block",
        False,
        ORDERED,
        one_of(True, False),
        "From the handoff share on, block prompts until /clear or /compact.",
    ),
    Key(
        "context.handoff",
        True,
        ORDERED,  # So that a project cannot switch it back on.
        one_of(False, True),
        "Write handoffs, which hold conversation text, and give them to the next session.",
    ),
]
FEATURE = Feature(keys=KEYS, tools="tools:register", part="part:PART")
