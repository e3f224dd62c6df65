"""Estimate the next request from the last few."""

from __future__ import annotations

from collections.abc import Sequence

from mcp_cost.clock import HOUR_MS, MINUTE_MS
from mcp_cost.hints import NamedTuple
from mcp_cost.meter.prices import Prices, canonical
from mcp_cost.meter.usage import Usage
from mcp_cost.money import USD

SAMPLES = 5
# System prompt, tools and a summary: about the size of a context that starts afresh.
FRESH_CONTEXT_TOKENS = 20_000
# About a fresh context on the costliest model. One freak must not refuse the next session.
COSTLIEST_OPENING = USD // 2


class Estimate(NamedTuple):
    """What the next request will cost."""

    likely: int = 0
    certain: int = 0  # The prompt alone, which is paid for whatever the model answers.
    output: int = 0
    rewrite: int = 0  # The part that is due to a cold cache.


class Sample(NamedTuple):
    at_ms: int
    model: str
    usage: Usage


def for_loop(
    own: Sequence[Sample],
    others: Sequence[Sample],
    model: str,
    prices: Prices,
    now_ms: int,
    compacted_ms: int,
) -> Estimate | None:
    """From the loop's own requests, else from the session's other loops', if there are any."""
    if own:
        return next_request(own, model or own[-1].model, prices, now_ms, compacted_ms)
    return first_request(others, model or others[-1].model, prices, now_ms) if others else None


def next_request(
    samples: Sequence[Sample], model: str, prices: Prices, now_ms: int, compacted_ms: int = 0
) -> Estimate:
    """For a loop whose own requests these are, oldest first."""
    last = samples[-1]
    hourly = any(sample.usage.cache_write_1h for sample in samples)
    cached = last.usage.cache_read + last.usage.cache_write
    usage = _like(samples)
    cold = now_ms - last.at_ms > (HOUR_MS if hourly else 5 * MINUTE_MS)
    cold = cold or canonical(model) != canonical(last.model)
    warm = prices.price(model, usage, now_ms).cost
    if compacted_ms >= last.at_ms:
        cached, cold = min(cached, FRESH_CONTEXT_TOKENS), True
        usage = usage._replace(input=min(usage.input, FRESH_CONTEXT_TOKENS))
    if cold:
        usage = usage._replace(
            cache_read=0,
            cache_write_5m=0 if hourly else cached,
            cache_write_1h=cached if hourly else 0,
        )
    likely = prices.price(model, usage, now_ms).cost
    prompt = usage._replace(output=0)
    if not cold:
        prompt = prompt._replace(cache_write_5m=0, cache_write_1h=0)
    rewrite = likely - warm if cold and cached else 0
    return Estimate(likely, prices.price(model, prompt, now_ms).cost, usage.output, max(0, rewrite))


def first_request(samples: Sequence[Sample], model: str, prices: Prices, now_ms: int) -> Estimate:
    """For a loop with no past, from other loops' requests. None of it is certain."""
    usage = _like(samples)
    return Estimate(prices.price(model, usage, now_ms).cost, 0, usage.output)


def _like(samples: Sequence[Sample]) -> Usage:
    last = samples[-1].usage
    outputs = [sample.usage.output for sample in samples]
    # The median, because one large write (a first request, a cold cache) says nothing of the next.
    recent = sorted((sample.usage for sample in samples[-3:]), key=lambda u: u.cache_write)
    typical = recent[(len(recent) - 1) // 2]
    return last._replace(
        output=max(last.output, sum(outputs) // len(outputs)),
        cache_read=last.cache_read + last.cache_write - typical.cache_write
        if last.cache_write > typical.cache_write
        else last.cache_read,
        cache_write_5m=typical.cache_write_5m,
        cache_write_1h=typical.cache_write_1h,
    )


def opening(earlier: Sequence[Sequence[int]], now_ms: int) -> Estimate:
    """For a new session, from the time and cost of other sessions' first requests."""
    recent = sorted(cost for at_ms, cost in earlier if now_ms - at_ms < 24 * HOUR_MS)
    return Estimate(likely=min(recent[(len(recent) - 1) // 2], COSTLIEST_OPENING) if recent else 0)
