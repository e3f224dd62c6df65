"""The two ways in which Claude Code reaches the guard, and what each can do."""

from mcp_cost.core.events import Abilities
from mcp_cost.hints import NamedTuple


class Way(NamedTuple):
    name: str
    can: Abilities


# The relay allows an event 6 seconds, but has two events before each request to wait in.
RELAY = Way("relay", Abilities(gates=True, remembers=True, draws=True, patience_s=4.0))
HOOKS = Way("hooks", Abilities(patience_s=8.0))
