"""The tools `pace` and `calibrate`."""

from typing import Any, Literal

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from pydantic import BaseModel, ConfigDict

from mcp_cost.features.pace import calibration
from mcp_cost.features.pace.words import current_pace
from mcp_cost.server.calls import Call, calling_session

Share = float | str | None


class PaceAnswer(BaseModel):
    # The names of these show in the tool's schema.
    class Window(BaseModel):
        model_config = ConfigDict(extra="allow")

        remaining_percentage: float | None
        resets_at: str | None
        signal_quality: str

    model_config = ConfigDict(extra="allow")

    mode: str
    outlook: str
    signal_quality: str
    max_subagents: int
    windows: dict[str, Window]


class Calibrated(BaseModel):
    model_config = ConfigDict(extra="allow")

    calibrated: dict[str, Any]
    skipped: dict[str, str]


def pace(
    ctx: Call, task_size: Literal["small", "medium", "large", "open-ended"] = "medium"
) -> PaceAnswer:
    """Whether the allowance will last, and how to work: mode, subagents, validation."""
    with calling_session(ctx) as view:
        return PaceAnswer.model_validate(current_pace(view, task_size, look_up_plan=True))


def calibrate(
    ctx: Call,
    session_used: Share = None,
    session_resets_in: str = "",
    weekly_used: Share = None,
    weekly_resets: str = "",
    model_used: Share = None,
    model_name: str = "",
    model_resets: str = "",
    promo_boost: Share = None,
    promo_ends: str = "",
) -> Calibrated:
    """Record figures the user gave from /usage, as shown: "58%", "4m", "Mon 9:59 AM"."""
    given = (session_used, session_resets_in, weekly_used, weekly_resets, model_used)
    more = (model_name, model_resets, promo_boost, promo_ends)
    figures = calibration.UsageScreen(*("" if v is None else str(v) for v in (*given, *more)))
    with calling_session(ctx) as view:
        return Calibrated.model_validate(calibration.calibrate(view, figures, "model"))


def register(server: MCPServer[Any]) -> None:
    writes = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)
    server.add_tool(
        pace,
        title="Pace of the allowance",
        annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False),
    )
    server.add_tool(calibrate, title="Record figures from /usage", annotations=writes)
