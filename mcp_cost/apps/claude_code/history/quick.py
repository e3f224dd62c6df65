"""A quicker decoder for a long history. It needs msgspec, so only the terminal uses it.

Nearly every line that counts is an ordinary response: one pass of a model, with sound counts and a
real id. msgspec checks that, and skips every other field, in C. The fields then go to the rules in
`Lines`, as does any other line. A test keeps the two decoders to the same result.
"""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.json import Decoder
from msgspec.json import decode as decode

from mcp_cost.apps.claude_code.history.lines import NAMING_TOOLS, SYNTHETIC, Lines
from mcp_cost.apps.claude_code.history.records import Loads, worth_decoding
from mcp_cost.core.usage import MAX_TOKENS
from mcp_cost.ledger.history import UNIQUE_ID_LENGTH
from mcp_cost.providers.anthropic.usage import counts

Count = Annotated[int, Meta(ge=0, le=MAX_TOKENS)]
Name = Annotated[str, Meta(max_length=200)]
_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
_FROM, _UNTIL = 10**11, 10**14  # From 1973 to 5138: well inside what `parse_iso` takes.


class _Writes(Struct, gc=False):
    ephemeral_5m_input_tokens: Count = 0
    ephemeral_1h_input_tokens: Count = 0


class _PromptFields(Struct, gc=False, kw_only=True):
    input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    cache_creation: _Writes | None = None
    ephemeral_5m_input_tokens: None = None  # Out of its place, so not ordinary.
    ephemeral_1h_input_tokens: None = None


class _Pass(_PromptFields):
    type: Literal["message"]


class _ServerTools(Struct, gc=False):
    web_search_requests: Count = 0


class _UsageFields(_PromptFields):
    output_tokens: Count = 0
    server_tool_use: _ServerTools | None = None
    inference_geo: str | None = None
    iterations: Annotated[list[_Pass], Meta(max_length=1)] | None = None
    speed: str | None = None


class _Block(Struct, gc=False):
    type: str
    id: str = ""
    name: str = ""


class _Message(Struct, gc=False, kw_only=True):
    model: Annotated[str, Meta(min_length=1, max_length=200)]
    id: Annotated[str, Meta(min_length=UNIQUE_ID_LENGTH, max_length=200)]
    content: Annotated[list[_Block], Meta(max_length=1)]
    stop_reason: str | None = None
    usage: _UsageFields


class _ResponseFields(Struct, gc=False, kw_only=True, rename="camel"):
    is_sidechain: bool = False
    agent_id: Name = ""
    git_branch: Name | None = None
    type: Literal["assistant"]
    message: _Message
    requested_model: Name = ""
    attribution_agent: Name = ""
    session_id: str
    timestamp: Annotated[datetime, Meta(tz=True)]


_decode_response = Decoder(_ResponseFields).decode
_prompt = attrgetter(*_PromptFields.__struct_fields__)
_NO_WRITES = _Writes()


class QuickLines(Lines):
    def add_lines(self, lines: Iterable[bytes], loads: Loads) -> None:
        """A response takes a line for each block. One that adds nothing to the next is dropped."""
        held, held_line, placed = None, b"", None
        for line in worth_decoding(lines, every=lambda: "at_ms" not in self.cursor):
            try:
                response = _decode_response(line)
            except (ValueError, RecursionError):
                response = None
            if held and not (response and _gives_way(held, response)) and not self._take(held):
                self._add_line(held_line, loads)
            # The first lines of a session say where and when it began.
            if response and (response.session_id == placed or self._is_placed(response)):
                held, held_line, placed = response, line, response.session_id
            else:
                held = None
                self._add_line(line, loads)
        if held and not self._take(held):
            self._add_line(held_line, loads)

    def _is_placed(self, response: _ResponseFields) -> bool:
        return response.session_id in self.projects and "at_ms" in self.cursor

    def _take(self, response: _ResponseFields) -> bool:
        """False, with nothing added, if the response turns out not to be ordinary."""
        message, session = response.message, response.session_id
        usage, blocks = message.usage, message.content
        writes, tools = usage.cache_creation or _NO_WRITES, usage.server_tool_use
        found = counts(
            usage.input_tokens, usage.output_tokens, usage.cache_read_input_tokens,
            usage.cache_creation_input_tokens, writes.ephemeral_5m_input_tokens,
            writes.ephemeral_1h_input_tokens, tools.web_search_requests if tools else 0,
            usage.speed, usage.inference_geo,
        )  # fmt: skip
        prompt, tool = found[0] + found[2] + found[3] + found[4], blocks[0].name if blocks else ""
        at_ms = (response.timestamp - _EPOCH) // _MILLISECOND
        if (
            not (prompt and _FROM < at_ms < _UNTIL)
            or message.model == SYNTHETIC
            or tool in NAMING_TOOLS
            or (usage.iterations and _prompt(usage.iterations[0]) != _prompt(usage))
        ):
            return False
        self._date(at_ms)
        self._request(
            session, self._agent(response.agent_id, response.is_sidechain), at_ms, message.id,
            ((self._shared(message.model), found, True),), prompt, message.stop_reason,
            response.requested_model, response.attribution_agent, response.git_branch,
        )  # fmt: skip
        if "mcp__" in tool and blocks[0].type == "tool_use":
            self._use({"id": blocks[0].id, "name": tool}, session, at_ms)
        return True


def _gives_way(earlier: _ResponseFields, later: _ResponseFields) -> bool:
    old, new = earlier.message, later.message
    return (
        old.id == new.id
        and not (old.content and old.content[0].name)
        and (old.stop_reason is None or new.stop_reason is not None)
        and old.usage.output_tokens <= new.usage.output_tokens
        and earlier.session_id == later.session_id
    )
