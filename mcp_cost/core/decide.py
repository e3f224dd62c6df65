"""The gate: may the next request go out?"""

from __future__ import annotations

from collections.abc import Iterable

from mcp_cost.hints import NamedTuple


class Gauge(NamedTuple):
    """One limit's standing, in the units of `limits.to_units`."""

    key: str
    limit: int | None
    used: int
    held: int = 0
    resets_ms: int | None = None
    managed: bool = False  # The limit is the administrator's bound, which nothing lifts.

    @property
    def remaining(self) -> int | None:
        return None if self.limit is None else max(0, self.limit - self.used - self.held)


class Estimate(NamedTuple):
    """What the next request will cost."""

    likely: int = 0
    certain: int = 0  # The prompt alone, which is paid for whatever the model answers.
    output: int = 0
    rewrite: int = 0  # The part that is due to a cold cache.


class Stop(NamedTuple):
    """A refusal. It ends every loop of the session unless it is `alone`."""

    keys: tuple[str, ...]
    text: str
    resets_ms: int | None = None
    alone: bool = False  # It refuses one subagent or one prompt, and is not remembered.
    managed: bool = False  # It holds in any mode, and through a pause.


def need(gauge: Gauge, estimate: Estimate) -> int:
    """How much of a limit the next request would take."""
    # Where nothing is spent yet, a guess from one huge earlier answer would refuse for ever.
    untouched = gauge.used + gauge.held == 0
    if gauge.key == "session_output_tokens":
        return 0 if untouched else estimate.output
    return estimate.certain if untouched else estimate.likely


def headroom(gauges: Iterable[Gauge], estimate: Estimate) -> int | None:
    """How much more the session may spend and still fit one more such request."""
    left = [
        gauge.limit - gauge.used - gauge.held - estimate.likely
        for gauge in gauges
        if gauge.limit is not None and gauge.key.endswith("_usd") and gauge.key != "subagent_usd"
    ]
    return min(left, default=None)


def breaches(gauges: Iterable[Gauge], estimate: Estimate) -> list[Gauge]:
    """The limits that the next request would pass. No request is free, so a spent limit is one."""
    return [
        gauge
        for gauge in gauges
        if gauge.limit is not None
        and gauge.key != "subagents_per_step"
        and gauge.used + gauge.held + max(1, need(gauge, estimate)) > gauge.limit
    ]
