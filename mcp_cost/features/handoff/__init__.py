"""Watch the context window, and carry unfinished work over to the next session."""

from mcp_cost.config.keys import FREE, ORDERED, Key, number, one_of, whole
from mcp_cost.manifest import Feature

KEYS = [
    Key(
        "context.limit",
        None,
        FREE,
        whole(least=1000),
        "The context's size in tokens, if not the one at which Claude Code compacts.",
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
        "context.handoff_headless",
        False,
        ORDERED,
        one_of(False, True),
        "Write and load handoffs in `claude -p` and SDK runs too.",
    ),
    Key(
        "context.handoff_file",
        False,
        ORDERED,
        one_of(False, True),
        "Also write each handoff into CONTINUE_SESSION.md at the project's root.",
    ),
]
FEATURE = Feature(
    keys=KEYS,
    tools="tools:register",
    listener="listener:LISTENER",
    offers={"hands_over": "listener:hands_over", "start_afresh": "listener:start_afresh"},
)
