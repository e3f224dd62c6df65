"""Keys for pace, context and the status line."""

from __future__ import annotations

from mcp_cost.config.keys import FREE, HIGHER, ORDERED, Key, number, one_of, whole

KEYS = [
    Key(
        "pace.reserve_percent",
        None,
        HIGHER,
        number(99),
        "Stop work when only this share of a subscription window is left.",
    ),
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
    Key(
        "status_line.compact",
        True,
        FREE,
        one_of(True, False),
        "Show the relay's compact line under the prompt.",
    ),
]
