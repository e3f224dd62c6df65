"""The tools `balance`, `request_budget`, `reserve` and `settle`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

from mcp.server.mcpserver import Elicit, ElicitationResult, MCPServer, Resolve
from mcp.types import ToolAnnotations
from pydantic import BaseModel, ConfigDict, Field

from mcp_cost import clock
from mcp_cost.apps import claude_code
from mcp_cost.controls import other_work, status
from mcp_cost.core.limits import LIMITS, MONEY, OUTPUT
from mcp_cost.core.periods import WINDOW
from mcp_cost.guard import asking
from mcp_cost.ledger import decisions
from mcp_cost.money import dollars, microcents
from mcp_cost.server.calls import NO_SESSION, Call, CallView, calling_session

# Not the rate limit, a count of subagents or a share of the week: dollars buy none of them.
_RAISABLE = [
    key for key, row in LIMITS.items() if row.period != WINDOW and row.unit in (MONEY, OUTPUT)
]
if TYPE_CHECKING:
    Raisable = str
else:
    Raisable = Literal[tuple(sorted(_RAISABLE, key=lambda key: key != "session_usd"))]
Dollars = Annotated[float, Field(gt=0, le=1_000_000, allow_inf_nan=False)]
WorkId = Annotated[
    str,
    Field(pattern=r"^[\w.:/-]{1,100}$", description="Your name for the work. Repeats are safe."),
]
SessionName = Annotated[
    str, Field(max_length=200, description="Only if you have no session: one to act on.")
]
_ANSWERS = {"decline": "declined", "cancel": "cancelled"}
_REFUSALS = {
    "declined": "The user declined.",
    "cancelled": "The dialog was cancelled, or nobody was there to answer it.",
    "unsupported": "It needs the user's approval, and this client cannot show a dialog. They can "
    "raise it with `mcp-cost limit KEY VALUE`.",
    "elsewhere": "It needs the user's approval in that session: /mcp-cost:extend.",
    "at_the_limit": "It needs the user's approval, which they can give when this session waits at "
    "the limit: `mcp-cost extend --session ID`.",
    "not_allowed": "An administrator, a job's cap or a parent session set this limit.",
}


class BalanceAnswer(BaseModel):
    # The names of these show in the tool's schema.
    class Tightest(BaseModel):
        limit: str
        remaining_usd: float

    class Standing(BaseModel):
        limit: float | None
        used: float
        remaining: float | None
        held: float
        ceiling: float | None
        resets_at: str | None

    class ContextUse(BaseModel):
        tokens: int | None
        window: int
        used_percentage: float | None

    model_config = ConfigDict(extra="allow")  # Pace and a team add their own fields.

    tightest: Tightest | None
    session: str | None
    mode: str
    limits: dict[str, Standing]
    context: ContextUse
    next_request_usd: float


class Grant(BaseModel):
    session: str
    granted: bool
    outcome: str  # granted, not_needed, or a key of _REFUSALS
    limit: float | None
    message: str


class ReserveAnswer(BaseModel):
    session: str
    status: str
    granted: bool
    expires_at: str | None
    message: str


class Settlement(BaseModel):
    session: str
    status: str
    usd: float


class Consent(BaseModel):
    """No fields: accepting the dialog is the answer."""


class NotAsked(Consent):
    """What the resolver gives when it shows no dialog. The SDK reports that as accepted."""


def balance(ctx: Call, session: str = "") -> BalanceAnswer:
    """The limit that binds first, spend against each, context use, and the next request's cost."""
    with calling_session(ctx, session, or_latest=True) as view:
        return BalanceAnswer.model_validate(status.describe(view, view.agent))


def _ask_user(
    ctx: Call, usd: float, reason: str, limit: str, session: str
) -> Elicit[Consent] | Consent:
    with calling_session(ctx, session) as view:
        ask = asking.weigh(view, limit, microcents(usd))
    if ask.limit is None or ask.wanted <= ask.ceiling or _why_not_ask(ctx, view, ask):
        return NotAsked()
    return Elicit(asking.question(ask, microcents(usd), reason), Consent)


def _why_not_ask(ctx: Call, view: CallView, ask: asking.Ask) -> str:
    if not ask.possible:
        return "not_allowed"
    if view.from_outside and view.state.session != NO_SESSION:
        return "elsewhere"  # Its guard believes only a dialog that it saw.
    if view.state.app not in ("", claude_code.APP.name):
        return "at_the_limit"  # Only Claude Code's hooks see a dialog of ours.
    dialogs = ctx.client_capabilities and ctx.client_capabilities.elicitation
    return "" if dialogs and (dialogs.form is not None or dialogs.url is None) else "unsupported"


def request_budget(
    ctx: Call,
    usd: Annotated[Dollars, Field(description="How many more dollars.")],
    reason: Annotated[str, Field(min_length=1, max_length=2000, description="Shown to the user.")],
    consent: Annotated[ElicitationResult[Consent], Resolve(_ask_user)],
    limit: Raisable = "session_usd",
    session: SessionName = "",
) -> Grant:
    """Raise a limit for this session: at once up to the user's ceiling, past it if they agree."""
    row = LIMITS[limit]
    with calling_session(ctx, session) as view:
        ask = asking.weigh(view, limit, microcents(usd))
        answer = partial(Grant, session=view.state.session)
        if ask.limit is None:
            message = f"{limit} is off; nothing was needed."
            return answer(granted=True, outcome="not_needed", limit=None, message=message)
        agreed = consent.action == "accept" and not isinstance(consent.data, NotAsked)
        if ask.possible and (agreed or ask.wanted <= ask.ceiling):
            asking.grant(view, ask, "user" if agreed else "model")
            raised = row.from_units(ask.wanted)
            message = f"{limit} is now {row.show(ask.wanted)} for this session."
            return answer(granted=True, outcome="granted", limit=raised, message=message)
        outcome = _ANSWERS.get(consent.action) or _why_not_ask(ctx, view, ask) or "cancelled"
        refusal = f"Refused to raise {limit} to {row.show(ask.wanted)}. {_REFUSALS[outcome]}"
        entry = (view.now_ms, view.state.session, "denial", "model", limit, refusal)
        decisions.record(view.db, decisions.LogEntry(*entry))
    room = max(0, ask.ceiling - ask.limit) if ask.possible else 0
    advice = (
        f"Up to {row.show(room)} more needs no approval."
        if room
        else "Finish within what is left, and tell the user what remains to be done."
    )
    message = f"{refusal} {advice}"
    return answer(granted=False, outcome=outcome, limit=row.from_units(ask.limit), message=message)


def reserve(
    ctx: Call,
    id: WorkId,
    usd: Dollars,
    minutes: Annotated[int, Field(ge=1, le=1440, description="When the hold lapses.")] = 60,
    session: SessionName = "",
) -> ReserveAnswer:
    """Hold dollars against the limits before other paid work, such as an API job or cloud run."""
    with calling_session(ctx, session) as view:
        outcome = other_work.reserve(view, id, microcents(usd), minutes * clock.MINUTE_MS)
    left = [f"{g.key} has {g.row.show(g.remaining or 0)} left" for g in outcome.breached]
    message = {
        "held": "Go ahead, then call settle with the real cost.",
        "settled": "This id is already settled. Use a new one for new work.",
        "refused": f"Do not start the work: {'; '.join(left)}.",
    }[outcome.status]
    expires_at = clock.iso(outcome.expires_ms) if outcome.expires_ms else None
    granted = outcome.status == "held"
    return ReserveAnswer(
        session=view.state.session,
        status=outcome.status,
        granted=granted,
        expires_at=expires_at,
        message=message,
    )


def settle(
    ctx: Call,
    id: WorkId,
    usd: Annotated[
        float, Field(ge=0, le=1_000_000, allow_inf_nan=False, description="0 releases the hold.")
    ],
    session: SessionName = "",
) -> Settlement:
    """Book what other paid work really cost, and end its hold. This cannot be undone."""
    with calling_session(ctx, session) as view:
        other_work.settle(view, id, microcents(usd))
    return Settlement(session=view.state.session, status="settled", usd=dollars(microcents(usd)))


def register(server: MCPServer[Any]) -> None:
    def writes(*, repeatable: bool) -> ToolAnnotations:
        return ToolAnnotations(
            read_only_hint=False,
            destructive_hint=False,
            idempotent_hint=repeatable,
            open_world_hint=False,
        )

    reads = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    server.add_tool(
        balance,
        title="Spend against each limit",
        annotations=reads,
        meta={"anthropic/alwaysLoad": True},
    )
    server.add_tool(
        request_budget, title="Ask for more budget", annotations=writes(repeatable=False)
    )
    server.add_tool(
        reserve, title="Hold money for other paid work", annotations=writes(repeatable=True)
    )
    server.add_tool(settle, title="Book other paid work", annotations=writes(repeatable=True))
