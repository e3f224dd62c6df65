"""The official SDKs through the proxy, judged by what the provider served."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest

from mcp_cost.proxy import holding
from tests.proxy.conftest import KEY

HELLO = [{"role": "user", "content": "hello"}]
# Dollars for a million tokens of fresh input, cached input and output.
CLAUDE, GPT = ("claude-opus-5-5", 4, 0.2, 20), ("gpt-6.3-astra", 8, 0.4, 40)


def messages(proxy, stream):
    client = anthropic.Anthropic(api_key=KEY, base_url=proxy.anthropic, http_client=proxy.client)
    answer = client.messages.create(
        model=CLAUDE[0], max_tokens=64_000, messages=HELLO, stream=stream, timeout=30
    )
    if not stream:
        return answer.content[0].text
    return "".join(one.delta.text for one in answer if one.type == "content_block_delta")


def responses(proxy, stream):
    client = openai.OpenAI(api_key=KEY, base_url=proxy.openai, http_client=proxy.client)
    answer = client.responses.create(model=GPT[0], input="hello", stream=stream)
    return "".join(getattr(one, "delta", "") for one in answer) if stream else answer.output_text


def chat(proxy, stream):
    client = openai.OpenAI(api_key=KEY, base_url=proxy.openai, http_client=proxy.client)
    answer = client.chat.completions.create(model=GPT[0], messages=HELLO, stream=stream)
    if not stream:
        return answer.choices[0].message.content
    return "".join(one.choices[0].delta.content or "" for one in answer)  # As everyone writes it.


def served_usd(provider, ask):
    _, *rates = CLAUDE if ask is messages else GPT
    return sum(n * rate for used in provider.served for n, rate in zip(used, rates)) / 1e6


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("ask", [messages, responses, chat])
@pytest.mark.thorough(first=4)
def test_work_goes_on_to_the_cap_and_is_then_refused_once(home, provider, start, ask, stream):
    provider.script = [{"output": n, "cached": 700} for n in (300, 9_000, 40, 120_000)]
    proxy = start(1)
    assert [ask(proxy, stream) for _ in range(4)] == ["hello"] * 4
    with pytest.raises((anthropic.APIStatusError, openai.APIStatusError)) as refused:
        ask(proxy, stream)
    assert "Stopped at the job's limit" in str(refused.value)
    assert refused.value.request.headers["x-stainless-retry-count"] == "0"
    assert [stop[0] for stop in proxy.stop().sessions.values()] == ["session_usd"]
    assert 0.97 < served_usd(provider, ask) <= 1
    assert home.ledger_usd() == pytest.approx(served_usd(provider, ask))


def test_callers_at_once_wait_for_room_and_all_finish(home, provider, start):
    provider.script = [{"output": 30_000 if n % 8 == 7 else 500} for n in range(24)]
    proxy = start(3)
    with ThreadPoolExecutor(12) as pool:
        assert set(pool.map(messages, [proxy] * 24, [True, False] * 12)) == {"hello"}
    assert list(proxy.stop().sessions.values()) == [None]
    assert home.ledger_usd() == pytest.approx(served_usd(provider, messages))


@pytest.mark.parametrize("ask", [messages, responses, chat])
def test_a_caller_that_was_pinged_while_it_waited_still_hears_why_it_is_refused(
    provider, start, ask, monkeypatch
):
    gate, ping = threading.Event(), holding.Paid._ping

    async def ping_and_go_on(paid):
        await ping(paid)
        gate.set()

    monkeypatch.setattr(holding, "PING_AFTER_S", 0)
    monkeypatch.setattr(holding, "PING_EVERY_S", 0.01)
    monkeypatch.setattr(holding.Paid, "_ping", ping_and_go_on)
    provider.script = [{"output": 128_000, "gate": gate}]
    proxy = start(0.5)
    with ThreadPoolExecutor(2) as pool:
        errors = [one.exception() for one in [pool.submit(ask, proxy, True) for _ in range(2)]]
    assert [("job's limit" in str(error)) for error in errors if error] == [True]
    assert [json.loads(one["data"])["stream"] for one in provider.requests] == [True]
