"""What a request will likely cost, and the most that it can.

Its prompt follows from the loop's last request and what has been added since. Its answer is a
guess, and is bounded only by the tokens that it is allowed.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mcp_cost.clock import HOUR_MS
from mcp_cost.core.events import Size
from mcp_cost.core.usage import Counts, PriceList, Usage
from mcp_cost.money import USD

SAMPLES = 5
# System prompt, tools and a summary or a brief: about the size of a context that starts afresh.
FRESH_CONTEXT_TOKENS = 20_000
# Of real answers, 9 in 10 are shorter than the first of these and 999 in 1,000 than the second.
SHORT_TOKENS, LONG_TOKENS = 1_000, 16_000
# Reminders and the like, which an app adds to a prompt unannounced.
_UNSEEN_TOKENS = 1_000
# About a fresh context on the costliest model. One freak must not refuse the next session.
_COSTLIEST_OPENING = USD // 2
_SENDING_MS = 5_000  # A cache that is about to expire may be gone when the request arrives.
_MILLION = 1_000_000
BYTES_PER_TOKEN = 2.2
# An app that measures a prompt by itself allows about four bytes a token.
_MEASURED_LOW_BY = 0.7
_ADVICE_TOKENS = 8_000  # An advisor's answer, which no maximum of the request's bounds.


class Estimate(NamedTuple):
    likely: int = 0
    certain: int = 0  # The prompt alone, which is paid for whatever the model answers.
    output: int = 0  # The likely answer, in tokens.
    rewrite: int = 0  # The part that is due to a cold cache.
    margin: int = 0  # How much more than `certain` the prompt may cost.
    per_million: int = 0  # The price of the answer's tokens.
    fixed: int = 0  # The longest answer, if the request cannot be given a lower maximum.
    unsure: bool = False  # The prompt's size is a guess that the app could measure.
    retries: int = 0  # How often it is sent again, unseen, while its answer is cut.
    whole: int = 0  # An answer that may be this long is trusted not to be cut.
    risk: int = 0  # What a cache that misses unforeseen would add.
    by_likely: bool = False  # With nothing else in flight, it goes if its likely cost fits.

    @property
    def worth_sending(self) -> int:
        """The room without which it is not sent."""
        if self.by_likely:
            return self.likely + self.margin
        if self.fixed or self.retries:
            return self.bound(self.fixed or self.output or 1)
        return self.likely + self.margin + self.risk

    def bound(self, tokens: int) -> int:
        """The most that it costs with an answer of at most so many tokens."""
        prompts, per_million = self._tariff(self.retries if tokens > self.whole else 0)
        return prompts - (-tokens * per_million // _MILLION)

    def tokens_for(self, money: int) -> int:
        """The longest answer that so much money covers."""
        once, retried = (
            (money - prompts) * _MILLION // max(1, per_million)
            for prompts, per_million in (self._tariff(0), self._tariff(self.retries))
        )
        return max(min(once, self.whole), retried)

    def _tariff(self, retries: int) -> tuple[int, int]:
        """The most for all tries' prompts, and the price of the tokens that each is allowed."""
        prompt, tries = self.certain + self.margin, 1 + retries
        # Each try carries the answers before it, at up to a quarter of their price.
        carried = self.per_million * retries * tries // 8
        prompts = prompt + self.risk + retries * (prompt - self.rewrite)
        return prompts, self.per_million * tries + carried


class Sample(NamedTuple):
    at_ms: int
    model: str
    usage: Usage


class Loop(NamedTuple):
    """What is known of a loop before its next request. Samples are oldest first."""

    own: Sequence[Sample] = ()
    siblings: Sequence[Sample] = ()  # For a new subagent: other subagents' first requests,
    parent: Sequence[Sample] = ()  # and the main loop's last.
    pending: int = 0  # Tokens of tool results and prompts that no request has carried yet.
    compacted_ms: int = 0
    measured: int | None = None  # The whole prompt, by the app's own count.
    cut: int = 0  # The length at which its last answer was cut.
    hourly: bool = False  # The account's cache lasts an hour, unless the samples show otherwise.
    lifetime: str | None = None  # The one that its next write is to have, if we chose it.
    refreshed_ms: int = 0
    worst_case: bool = False
    cappable: bool = False
    fast: bool = False
    advisor: str = ""


def next_request(loop: Loop, model: str, prices: PriceList, now_ms: int) -> Estimate:
    past = loop.own or loop.siblings or loop.parent
    last = past[-1] if past else Sample(now_ms, model, Usage(cache_write_5m=1))
    if not prices.knows(model):  # A cloud's id, say. Responses name the model behind it.
        model = last.model if loop.own or not model else model
    writes = [one.usage for one in past if one.usage.cache_write]
    hourly = bool(writes and writes[-1].cache_write_1h) if past else loop.hourly
    writes_hourly = loop.lifetime == "1h" if loop.lifetime else hourly
    compacted = bool(loop.own) and loop.compacted_ms >= last.at_ms
    cached, fresh, unseen = _prompt(loop, last.usage, compacted)

    like = last.usage._replace(fast=last.usage.fast or loop.fast)

    def cost(read: int, written: int, output: int = 0, like: Usage = like) -> int:
        return prices.amounts(model, _like(like, writes_hourly, read, written, output), now_ms)[0]

    lifetime_ms = HOUR_MS if hourly else prices.cache_ms(model)
    cold = now_ms + _SENDING_MS - max(last.at_ms, loop.refreshed_ms) > lifetime_ms
    cold = cold or (model != last.model and prices.canonical(model) != prices.canonical(last.model))
    prompt = (0, cached + fresh) if cold else (cached, fresh)
    certain, most = cost(*prompt), cost(prompt[0], prompt[1] + unseen)
    worst, dearest = (prompt[0], prompt[1] + unseen), like
    if loop.worst_case:  # Only a response shows a region's premium.
        worst = (0, cached + fresh + unseen + int(_MEASURED_LOW_BY * (loop.measured or 0)))
        dearest = like if past else like._replace(us=True)
    advice = 0
    if loop.advisor:  # It reads the prompt with no cache, and the model then reads it again.
        usage = Usage(input=sum(worst), output=_ADVICE_TOKENS)
        advice = prices.amounts(loop.advisor, usage, now_ms)[0] + cost(sum(worst), _ADVICE_TOKENS)
    output = max(loop.cut, _likely_output(loop.own or loop.siblings, loop.cappable) if past else 0)
    return Estimate(
        likely=cost(*prompt, output),
        certain=certain,
        output=output,
        rewrite=certain - cost(cached, fresh) if cold else 0,
        margin=max(0, most - certain) + advice,
        per_million=cost(*worst, _MILLION, dearest) - cost(*worst, 0, dearest),
        risk=max(0, cost(*worst, 0, dearest) - most),
        unsure=loop.measured is None and (compacted or not past),
    )


def at_most(own: Sequence[Sample], prices: PriceList, now_ms: int) -> tuple[int, int]:
    """Money and answer tokens that `next_request` never passes, margin included, for a loop that
    keeps its model and has nothing pending. It is far quicker, and a replay asks it first."""
    _, model, last = own[-1]
    output = usual = hourly = 0
    for _, _, (_, answer, read, short, hour, _, _, _) in own:
        output, hourly = max(output, answer), hourly or hour
        usual = max(usual, short + hour) if read else usual
    size = last.prompt + last.output + usual + _UNSEEN_TOKENS
    counts = _like(last, hourly > 0, size, size, output + 1)  # Read or written, whichever it is.
    return prices.amounts(model, counts, now_ms)[0] + 2, output  # The 2 is for rounding.


def _like(last: Usage, hourly: bool, read: int, new: int, output: int) -> Counts:
    """New tokens are billed as the last request's were: as cache writes, or as plain input."""
    if not (last.cache_read or last.cache_write):
        return new, output, read, 0, 0, 0, last.fast, last.us
    return 0, output, read, 0 if hourly else new, new if hourly else 0, 0, last.fast, last.us


def _prompt(loop: Loop, last: Usage, compacted: bool) -> tuple[int, int, int]:
    """Tokens that the cache has had, tokens that are new to it, and how many more there may be."""
    if not last.prompt:  # Whatever serves this session charges for answers alone.
        return 0, 0, 0
    if loop.measured:
        return 0, loop.measured, _UNSEEN_TOKENS + loop.measured // 10
    unseen = _UNSEEN_TOKENS + loop.pending // 4
    if loop.own and not compacted:
        cached = last.cache_read + last.cache_write
        # A request that read nothing wrote its whole prompt, which says nothing of the next.
        usual = _median(one.usage.cache_write for one in loop.own if one.usage.cache_read)
        new = last.input + last.output + loop.pending
        return cached, new, unseen + max(0, usual - new)
    # It shares the tools and memory files of the context that it came from, and little else.
    source = loop.parent[-1].usage if loop.parent else last
    guess = min(source.prompt, FRESH_CONTEXT_TOKENS)
    most = min(source.prompt, 2 * FRESH_CONTEXT_TOKENS)
    if loop.siblings:  # They may all be of a kind that has fewer tools.
        guess = _median(one.usage.prompt for one in loop.siblings)
        most = max(most, min(2 * guess, max(one.usage.prompt for one in loop.siblings)))
    return 0, guess + loop.pending, unseen + most - guess


def _likely_output(samples: Sequence[Sample], cappable: bool) -> int:
    """One long answer does not set it. It leans long, and more so where no cap backs it."""
    outputs = [one.usage.output for one in samples] or [SHORT_TOKENS]
    if len(outputs) == 1:
        return min(outputs[0], LONG_TOKENS) if cappable else outputs[0]
    usual = max(_median(outputs), min(outputs[-2:])) if cappable else sorted(outputs)[-2]
    return max(usual, min(max(outputs), SHORT_TOKENS))


def _median(values: Iterable[int]) -> int:
    ordered = sorted(values) or [0]
    return ordered[(len(ordered) - 1) // 2]


def sized(found: Estimate, size: Size, *, is_ceiling: bool = True) -> Estimate:
    """For a request whose own maximum is known. Under a ceiling, a fixed one must fit whole."""
    if size.fixed and not is_ceiling:
        found = found._replace(by_likely=True)
    if not size.longest:
        return found
    output = min(found.output, size.top or size.longest)
    likely = found.likely - (found.bound(found.output) - found.bound(output))
    fixed = size.longest if size.fixed and is_ceiling else 0
    return found._replace(likely=likely, output=output, fixed=fixed, retries=size.retries)


def opening(estimate: Estimate, earlier: Sequence[Sequence[int]], now_ms: int) -> Estimate:
    """A session's first request, given the time and cost of other sessions' first requests."""
    usual = _median(cost for at_ms, cost in earlier if now_ms - at_ms < 24 * HOUR_MS)
    return estimate._replace(likely=max(estimate.likely, min(usual, _COSTLIEST_OPENING)))


def of_usage(usage: Usage, model: str, prices: PriceList, now_ms: int) -> Estimate:
    """For a request outside any loop, that is likely to use this much."""
    likely, certain, dear = (
        prices.price(model, usage._replace(output=output), now_ms).cost
        for output in (usage.output, 0, _MILLION)
    )
    return Estimate(likely, certain, usage.output, per_million=dear - certain)


def of_prompt(prompt: Usage, loop: Loop, model: str, prices: PriceList, now_ms: int) -> Estimate:
    """For a request whose prompt is bounded already. Only its answer is guessed from its loop."""
    output = max(loop.cut, _likely_output(loop.own or loop.siblings, loop.cappable))
    return of_usage(prompt._replace(output=output), model, prices, now_ms)


def tokens_in(size_bytes: int) -> int:
    return int(size_bytes / BYTES_PER_TOKEN)
