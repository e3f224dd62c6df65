"""Keys for pace, context and the status line."""

from __future__ import annotations

from mcp_cost.config.keys import FREE, ORDERED, Key, number, one_of, whole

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
]
