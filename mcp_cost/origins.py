"""Who sent a prompt or a command. The guard and the transcript reader both go by this."""

from __future__ import annotations

PERSON = "person"
PROGRAM = "program"  # `claude -p` or an SDK host: whoever ran it, but perhaps a stranger's text.
MODEL = "model"
OTHER = "other"  # Claude Code itself, another plugin, or a kind that we do not know.

# As the relay and the transcripts name them.
KINDS = {
    **dict.fromkeys(("composer", "bridge", "slack-ping", "human"), PERSON),
    "sdk": PROGRAM,
    **dict.fromkeys(("scheduled-trigger", "task-notification", "peer", "peer-send-message"), MODEL),
}
PROMPTERS = (PERSON, PROGRAM)  # Their prompts start a step.
_WRITTEN_BY_CLAUDE_CODE = (
    *("<task-notification", "<teammate-message", "<<autonomous"),
    *("<local-command", "<command-name", "<bash-", "[Request interrupted"),
)


def of(kind: object, text: str = "") -> str:
    """Where no kind is given, the way that the text opens is all there is to go by."""
    if kind:
        return KINDS.get(str(kind), OTHER)
    return OTHER if text.startswith(_WRITTEN_BY_CLAUDE_CODE) else PERSON
