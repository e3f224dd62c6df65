"""The audit's answer. `--json` prints it, and the tool returns it."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel


class McpTokens(BaseModel):
    tools: int
    loaded_tokens: int  # Schemas that every request carries.
    deferred_tokens: int  # Schemas that are fetched on demand, so not always on.
    name_tokens: int  # The deferred tools' names, which are.


class Weighed(BaseModel):
    name: str
    always_on_tokens: int | None  # None if it could not be measured.
    requests_30d: int | None = None  # That carried it. None if that cannot be known.
    usd_30d: float | None = None


class Server(Weighed):
    mcp: McpTokens
    uses_30d: int


class Plugin(Weighed):
    id: str
    enabled: bool
    scope: str
    skill_tokens: int | None = None
    agent_tokens: int | None = None
    mcp: McpTokens | None = None  # None if it has servers and none has been measured.
    unmeasured_servers: list[str] = []
    hooks: list[str] = []
    language_servers: list[str] = []
    uses_30d: int
    error: str | None = None


class Cut(BaseModel):
    name: str
    always_on_tokens: int
    usd_30d: float
    reason: str
    command: str


class Audit(BaseModel):
    summary: str
    cuts: list[Cut]
    plugins: list[Plugin]
    mcp_servers: list[Server] | None  # None until the relay has measured a session.
    memory_files: list[Weighed] | None
    measured_at: str | None
    subagents: dict[str, Any]
    notes: list[str]

    def shortened(self, most: int) -> Audit:
        """With only the first `most` of each list, which are the heaviest."""
        lists = {name: v for name, v in vars(self).items() if isinstance(v, list)}
        short: dict[str, Any] = {name: entries[:most] for name, entries in lists.items()}
        short["subagents"] = {**self.subagents, "agents": self.subagents["agents"][:most]}
        if any(len(entries) > most for entries in (*lists.values(), self.subagents["agents"])):
            note = f"Each list is cut to its heaviest {most}. `mcp-cost audit` prints them all."
            short["notes"] = [*short["notes"], note]
        return self.model_copy(update=short)
