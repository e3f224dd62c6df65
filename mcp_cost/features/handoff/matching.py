"""Whether a prompt goes on with the work that a handoff describes."""

from __future__ import annotations

import re

_GO_ON = (
    r"\b(continue|resume|proceed|finish|go|go on|go ahead|carry on|keep going|pick (it |this )?up"
    r"|where (we|you|i) (left|were|stopped)|where were we|try again|next)\b"
)
# These say nothing of what a prompt is about.
_PLAIN = """
    the and for with that this these those from into about what which where when how why who
    can could would should will please you your our its are was were been have has had not but
    all any some then than now just also again there here them they let lets okay yes sure thanks
    off out left before earlier last previous session work working doing task job rest remaining
    continue resume proceed finish ahead carry keep going pick stopped try next started step steps
    add fix make use get run write update change check look show tell need want new file files
"""
_ASKS = r"\b(use|load|read|from|with) (the |that |my |your )?hand-?off\b"
_MOST_CHARACTERS = 2000


def asks_for_it(prompt: str) -> bool:
    return bool(re.search(_ASKS, _bare(prompt)))


def goes_on_with(prompt: str, work: str) -> bool:
    """It only says to go on, or much of what it speaks of is in `work`."""
    own = _subjects(_bare(prompt))
    shared = len(own & _subjects(work.lower()))
    return 2 * shared >= len(own) and (shared >= 2 or bool(re.search(_GO_ON, _bare(prompt))))


def _bare(prompt: str) -> str:
    return " ".join(prompt[:_MOST_CHARACTERS].lower().split())


def _subjects(text: str) -> set[str]:
    """Cut short, so that `parser` and `parsing` are one."""
    words = set(re.findall(r"[^\W_]{3,}", text)) - set(_PLAIN.split())
    return {re.sub(r"(?<=...)(ing|ers?|e[ds]?|s)$", "", word) for word in words}
