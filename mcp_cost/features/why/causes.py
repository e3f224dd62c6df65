"""The causes of spend: what each is called, and what would lower it."""

from __future__ import annotations

from typing import NamedTuple

from mcp_cost.ledger.causes import OTHER, OUTPUT, PROMPTS, REMINDERS, SUBAGENTS, SUMMARIES
from mcp_cost.spend.words import app_title

# Beside those that a history names. `app:NAME` stands for all the spend of one that names none.
PREFIX, SIDE_CALLS, REFRESHES = "prefix", "side_calls", "refreshes"
PAUSE, MODEL_CHANGE, REWRITE = "pause", "model_change", "rewrite"


class Wording(NamedTuple):
    name: str  # In JSON.
    subject: str  # In a sentence.
    advice: str


_WORDINGS = {
    PREFIX: Wording(
        "fixed prefix",
        "the system prompt, tools and CLAUDE.md",
        "`mcp-cost audit` shows what to trim",
    ),
    PROMPTS: Wording("prompts", "prompts", "name a file rather than pasting it"),
    OUTPUT: Wording(
        "model output", "the model's own output", "a lower effort or a smaller model costs less"
    ),
    SUBAGENTS: Wording(
        "subagent results", "subagents' results", "ask subagents for shorter answers"
    ),
    REMINDERS: Wording(
        "skills and reminders",
        "text from skills, hooks and reminders",
        "shorten the skills and hooks in use",
    ),
    SUMMARIES: Wording(
        "compaction summaries", "what compaction kept", "/clear between tasks keeps nothing"
    ),
    SIDE_CALLS: Wording(
        "side calls", "compaction, /btw and advisor calls", "/clear between tasks needs no summary"
    ),
    REFRESHES: Wording(
        "cache refreshes", "keeping the cache warm", "`mcp-cost save` shows whether that paid"
    ),
    PAUSE: Wording(
        "rewrite after a pause",
        "caching the context again after a pause",
        "/compact before a break, or see `mcp-cost save`",
    ),
    MODEL_CHANGE: Wording(
        "rewrite after a change of model",
        "caching the context again for another model",
        "change model early, or hand the task to a subagent",
    ),
    REWRITE: Wording(
        "unexplained rewrite",
        "caching the context again",
        "avoid changing tools, plugins or settings in mid-session",
    ),
    OTHER: Wording("other", "what no transcript explains", ""),
}
# On a screen, where the name would need explaining.
_LABELS = {
    PREFIX: "system prompt and tools",
    PAUSE: "cache miss after a pause",
    MODEL_CHANGE: "cache miss on a new model",
    REWRITE: "other cache misses",
}
_TOOL_ADVICE = {
    "Read": "read only the lines needed, or let a subagent read",
    "Bash": "cut long output with tail, grep or a quiet flag",
    "Grep": "search fewer files, or list only their names",
    "WebFetch": "let a subagent read long pages",
    "WebSearch": "let a subagent do the searching",
}
_ANY_TOOL_ADVICE = "ask it for less, or call it from a subagent"


def kind(cause: str) -> str:
    """`tool`, `mcp`, `app`, or one of the constants above."""
    return cause.partition(":")[0]


def is_known(cause: str) -> bool:
    return kind(cause) not in (OTHER, "app")


def wording(cause: str) -> Wording:
    group, _, name = cause.partition(":")
    if group == "mcp":
        return Wording(f"{name} (MCP server)", f"the {name} server's results", _ANY_TOOL_ADVICE)
    if group == "app":
        return Wording(f"{app_title(name)} (causes not known)", "", "")
    if group == "tool":
        return Wording(name, f"{name} results", _TOOL_ADVICE.get(name, _ANY_TOOL_ADVICE))
    return _WORDINGS[cause]


def label(cause: str) -> str:
    return _LABELS.get(cause) or wording(cause).name
