import random

import pytest

from mcp_cost.core.usage import MAX_TOKENS, Usage
from mcp_cost.providers.anthropic import usage as anthropic
from mcp_cost.providers.google import usage as google
from mcp_cost.providers.openai import usage as openai

DETAILS = {"cached_tokens": 600, "cache_write_tokens": 300}
FLAT = {"cached_input_tokens": 600, "cache_write_input_tokens": 300}


@pytest.mark.parametrize(
    "raw",
    [
        {"input_tokens": 1000, "input_tokens_details": DETAILS, "output_tokens": 50},
        {"prompt_tokens": 1000, "prompt_tokens_details": DETAILS, "completion_tokens": 50},
        {"input_tokens": 1000, **FLAT, "output_tokens": 50, "reasoning_output_tokens": 20},
    ],
)
def test_openais_prompt_includes_the_cache(raw):
    assert openai.read_usage(raw) == Usage(100, 50, 600, 300)


def test_a_response_tells_its_tier_and_its_searches():
    calls = [{"type": "web_search_call", "action": {"type": t}} for t in ("search", "open_page")]
    response = {"usage": {"input_tokens": 5}, "service_tier": "priority", "output": calls}
    assert openai.read_response(response) == Usage(5, searches=1, fast=True)


def test_googles_prompt_includes_the_cache_and_its_answer_leaves_out_thoughts():
    raw = {
        "promptTokenCount": 1000,
        "cachedContentTokenCount": 600,
        "toolUsePromptTokenCount": 7,
        "candidatesTokenCount": 30,
        "thoughtsTokenCount": 20,
        "trafficType": "ON_DEMAND_PRIORITY",
    }
    candidates = [{"groundingMetadata": {"webSearchQueries": ["a", "b"]}}]
    found = google.read_response({"usageMetadata": raw, "candidates": candidates})
    assert found == Usage(407, 50, 600, searches=2, fast=True)


def test_whatever_a_gateway_sends_gives_counts_that_can_be_priced():
    dice = random.Random(1)
    names = [*FLAT, "input_tokens", "output_tokens", "input_tokens_details", "cache_creation"]
    names += ["promptTokenCount", "cachedContentTokenCount", "serviceTier", "speed"]
    values = [None, -1, 5, 900, 1e99, "12", "x", [], {}, DETAILS, float("nan")]
    for _ in range(500):
        raw = {name: dice.choice(values) for name in names}
        for provider in (anthropic, openai, google):
            assert all(0 <= n <= MAX_TOKENS for n in provider.read_usage(raw))
