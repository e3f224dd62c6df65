"""Turn sizes in bytes into tokens, by how much the prompt was measured to grow."""

from __future__ import annotations

from collections.abc import Mapping

from mcp_cost.ledger.causes import OTHER, OUTPUT, REMINDERS, SUMMARIES
from mcp_cost.ledger.charges import Charge

BYTES_PER_TOKEN = 4  # Only where there is no growth to measure.
# No text takes more than a token a byte, and a message's framing takes less than this.
_FRAMING_TOKENS = 200
_MOST_BYTES_PER_TOKEN = 12


# One request's prompt in tokens: the prefix; what it carried on; what it added, by cause; and the
# share of the last prompt, after its prefix, that was carried on. Plain, for speed.
Context = tuple[float, float, dict[str, float], float]


def size_of(request: Charge) -> int:
    """A response that took several passes is billed for its prompt several times."""
    return request.context or request.usage.prompt


def first(size: int, added: Mapping[str, int]) -> Context:
    """Whatever else a loop's first request holds is the prefix."""
    tokens = _estimated({c: n for c, n in added.items() if c != REMINDERS}, size)
    return size - sum(tokens.values()), 0, tokens, 0


def compacted(size: int, added: Mapping[str, int], prefix: float) -> Context:
    """Whatever else follows a compaction is what it kept."""
    prefix = min(prefix, size)
    tokens = _estimated(added, size - prefix)
    rest = size - prefix - sum(tokens.values())
    tokens[SUMMARIES] = tokens.get(SUMMARIES, 0) + rest
    return prefix, 0, tokens, 0


def following(size: int, added: Mapping[str, int], prefix: float, before: Charge) -> Context:
    held = size_of(before) - prefix
    growth = size - prefix - held
    if growth > 0:
        return prefix, held, _scaled(added, growth, before), 1
    # Old results were cleared, or the conversation was rewound. No line says which part went.
    prefix = min(prefix, size)
    tokens = _estimated(added, size - prefix)
    carried = size - prefix - sum(tokens.values())
    return prefix, carried, tokens, carried / held if held > 0 else 0


def _estimated(added: Mapping[str, int], room: float) -> dict[str, float]:
    per_byte = min(1 / BYTES_PER_TOKEN, room / (sum(added.values()) or 1))
    return {cause: size * per_byte for cause, size in added.items()}


def _scaled(added: Mapping[str, int], growth: float, before: Charge) -> dict[str, float]:
    answer, total = before.output, sum(added.values())
    answer_bytes = added.get(OUTPUT, 0)
    # Older versions logged only the count at the start of the answer, and an answer larger than
    # the growth lost its thinking. Both go by size, like the rest.
    counted = before.final and answer_bytes <= answer * _MOST_BYTES_PER_TOKEN and answer <= growth
    if counted:
        growth, total = growth - answer, total - answer_bytes
    placed = min(growth, total + _FRAMING_TOKENS) if total else 0
    per_byte = total and placed / total
    tokens = {cause: size * per_byte for cause, size in added.items()}
    if counted:
        tokens[OUTPUT] = answer
    if placed < growth:
        tokens[OTHER] = tokens.get(OTHER, 0) + growth - placed
    return tokens
