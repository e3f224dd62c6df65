"""Who sent a prompt. The guard and the transcript reader both go by this."""

from __future__ import annotations

from mcp_cost.core.origins import MODEL, OTHER, PERSON, PROGRAM

# As the relay and the transcripts name them.
KINDS = {
    **dict.fromkeys(("composer", "bridge", "slack-ping", "human"), PERSON),
    "sdk": PROGRAM,
    **dict.fromkeys(("scheduled-trigger", "task-notification", "peer", "peer-send-message"), MODEL),
}
_WRITTEN_BY_CLAUDE_CODE = (
    *("<task-notification", "<teammate-message", "<<autonomous"),
    *("<local-command", "<command-name", "<bash-", "[Request interrupted"),
)


def of(kind: object, text: str = "") -> str:
    """Where no kind is given, the way that the text opens is all there is to go by."""
    if kind:
        return KINDS.get(str(kind), OTHER)
    return OTHER if text.startswith(_WRITTEN_BY_CLAUDE_CODE) else PERSON
