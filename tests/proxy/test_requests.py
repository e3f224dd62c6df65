"""What the proxy sends on, what it turns away, and what it books."""

import gzip
import http.client
import json
import os
import random
import threading

import pytest

from mcp_cost import clock
from mcp_cost.errors import UserError
from mcp_cost.proxy import Proxy, holding
from mcp_cost.proxy.apis import APIS
from mcp_cost.proxy.calls import MAX_BODY_BYTES
from mcp_cost.proxy.prompts import Prompts
from tests.proxy.conftest import KEY
from tests.support.relay import Relay

OPUS, GPT = "claude-opus-5-5", "gpt-6.3-astra"  # Their answers cost $20 and $40 a million.


def message(text="hello", **more):
    said = [{"role": "user", "content": text}]
    return {"model": OPUS, "max_tokens": 64_000, "messages": said, **more}


def post(proxy, body, path="/v1/messages", **options):
    base = proxy.anthropic if path.startswith("/v1") else proxy.openai
    return proxy.client.post(base + path, json=body, **options)


def sent(provider):
    return json.loads(provider.requests[-1]["data"])


def charges(home, columns):
    return home.db.execute(f"SELECT {columns} FROM charges ORDER BY rowid").fetchall()


@pytest.mark.parametrize("encoding", ["", "gzip"])
def test_a_request_that_fits_goes_as_it_came_and_nothing_of_it_is_kept(
    home, provider, start, encoding, capfd
):
    data = json.dumps(message("a private prömpt"), indent=3, ensure_ascii=False).encode()
    data = gzip.compress(data) if encoding else data
    headers = {"anthropic-beta": "x"} | ({"content-encoding": encoding} if encoding else {})
    provider.usual = {"headers": {"set-cookie": "a=b", "request-id": "r"}}
    proxy = start(5)
    for _ in range(2):
        proxy.client.cookies.clear()
        answer = post(proxy, None, "/v1/messages?beta=true", content=data, headers=headers)
    got = provider.requests[1]
    assert (got["path"], got["data"]) == ("/gateway/v1/messages?beta=true", data)
    assert {name.lower() for name in got["headers"]} == {*answer.request.headers} - {"connection"}
    assert (got["headers"]["x-api-key"], answer.headers["request-id"]) == (KEY, "r")
    proxy.stop()
    kept = b"".join(path.read_bytes() for path in home.root.rglob("*") if path.is_file())
    kept += "".join(capfd.readouterr()).encode()
    assert (KEY.encode() in kept, b"private" in kept) == (False, False)
    assert charges(home, "key, app, provider, payer")[1] == (
        answer.json()["id"],
        "proxy",
        "anthropic",
        "api",
    )


def test_a_cap_takes_a_thinking_budget_down_with_it_and_a_cut_is_a_stop(provider, start):
    provider.script, proxy = [{"output": 60_000}], start(0.2)
    post(proxy, message(thinking={"type": "enabled", "budget_tokens": 50_000}))
    assert 9_000 < sent(provider)["max_tokens"] == sent(provider)["thinking"]["budget_tokens"] + 1
    assert [stop[0] for stop in proxy.stop().sessions.values()] == ["cut"]


def test_an_answer_that_ends_at_the_callers_own_maximum_is_no_stop(provider, start):
    provider.script, proxy = [{"output": 60_000}], start(0.2)
    assert post(proxy, message(max_tokens=500)).json()["stop_reason"] == "max_tokens"
    assert list(proxy.stop().sessions.values()) == [None]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/chat/completions", {**message(), "model": GPT, "n": 5}),
        ("/v1/messages", message(speed="fast")),
        ("/responses", {"model": GPT, "input": "hello", "service_tier": "priority"}),
    ],
)
def test_choices_and_premiums_shorten_the_answer_in_proportion(provider, start, path, body):
    post(start(1), body, path)
    most = sent(provider).get("max_tokens") or sent(provider)["max_output_tokens"]
    assert 0.95 < most * {"/chat/completions": 200, "/v1/messages": 40}.get(path, 80) / 1e6 < 1


@pytest.mark.parametrize(
    ("path", "body", "reason"),
    [
        ("/v1/messages/batches", {"requests": []}, "cannot price POST /v1/messages/batches"),
        ("/embeddings", {"model": "text-embedding-3-small"}, "cannot price"),
        ("/responses", {"model": GPT, "background": True}, "background"),
        ("/responses", {"model": GPT, "tools": [{"type": "image_generation"}]}, "image_generation"),
        ("/v1/messages", message(tools=[{"type": "advisor_20260301"}]), "advisor"),
        ("/v1/messages", message([{"type": "input_audio"}]), "audio"),
        ("/v1/messages", message(model=None), "no model"),
        ("/v1/messages", message(max_tokens="64000"), "whole number"),
        ("/v1/messages", [], "JSON object"),
        ("/v1/files/%2e%2e/messages", message(), "plain paths"),
        ("/v1/messages/", message(), "cannot price"),
    ],
)
def test_what_it_cannot_price_or_bound_is_refused_with_a_reason(
    provider, start, path, body, reason
):
    answer = post(start(50), body, path)
    assert (answer.is_client_error, provider.requests) == (True, [])
    assert reason in answer.json()["error"]["message"]


def test_what_is_free_passes_but_only_with_the_secret(home, provider, start):
    proxy = start(0.000001)
    provider.count = 7
    assert post(proxy, message(), "/v1/messages/count_tokens").json() == {"input_tokens": 7}
    assert proxy.client.get(f"{proxy.openai}/models").json() == {"data": []}
    for path in ("/v1/models", "/guess/1/models", "/secret/2/models", "/"):
        assert proxy.client.get(proxy.root + path).status_code == 403
    upgrade = {"connection": "Upgrade", "upgrade": "websocket"}
    assert proxy.client.get(f"{proxy.openai}/responses", headers=upgrade).status_code == 426
    assert (len(provider.requests), proxy.stop().sessions) == (2, {})


def test_a_body_past_the_limit_is_refused_before_it_is_sent(start):
    connection = http.client.HTTPConnection(start(1).root.removeprefix("http://"), timeout=30)
    length = {"content-length": MAX_BODY_BYTES + 1}
    connection.request("POST", "/secret/0/v1/messages", headers=length)
    assert connection.getresponse().status == 413
    connection.close()


def test_an_error_costs_nothing_and_a_redirect_is_not_passed_on(home, provider, start):
    elsewhere = {"location": f"{provider.url}/v1/messages"}
    provider.script = [{"status": 529}, {"status": 307, "headers": elsewhere}, {}]
    proxy = start(1)
    assert [post(proxy, message()).status_code for _ in range(3)] == [529, 402, 200]
    assert "redirected" in proxy.stop().refused[0]
    assert charges(home, "output") == [(100,)]


@pytest.mark.parametrize("path", ["/v1/messages", "/responses", "/chat/completions"])
@pytest.mark.parametrize("who_ends", ["caller", "job"])
def test_a_stream_passes_as_it_comes_and_one_cut_off_is_charged_an_estimate(
    home, provider, start, path, who_ends
):
    provider.script = [{"gate": (gate := threading.Event()), "repeat": 600, "fresh": 2_000}]
    proxy, text = start(9), "some words " * 500
    body = {**message(text, stream=True), "input": text}
    url = (proxy.anthropic if path.startswith("/v1") else proxy.openai) + path
    with proxy.client.stream("POST", url, json=body) as answer:
        lines = (line for line in answer.iter_lines() if 'lo"' in line)
        assert len([next(lines) for _ in range(600)]) == 600
        if who_ends == "job":
            proxy.stop()
    if who_ends == "caller":  # There is room for this one only when the other's hold has gone.
        assert post(proxy, message(max_tokens=128_000, speed="fast")).is_success
    proxy.stop()
    gate.set()
    ((prompt, output, cost),) = home.db.execute(
        "SELECT input + cache_write_5m, output, cost FROM charges WHERE kind = 'estimate'"
    )
    assert (1_400 < prompt < 3_000, 400 <= output < 20_000, cost > 0) == (True, True, True)


def test_a_stream_that_fails_before_it_begins_costs_nothing(home, provider, start):
    provider.script = [{"events": [{"type": "error", "error": {"type": "overloaded_error"}}]}]
    proxy = start(1)
    assert "overloaded" in post(proxy, message(stream=True)).text
    proxy.stop()
    assert charges(home, "kind") == []


def test_a_caller_that_times_out_pays_for_its_time_up_to_its_maximum(
    home, provider, start, monkeypatch
):
    monkeypatch.setattr(holding, "TOKENS_PER_S", 10**9)
    provider.script, proxy = [{"gate": (gate := threading.Event())}], start(1)
    connection = http.client.HTTPConnection(proxy.root.removeprefix("http://"))
    connection.request("POST", "/secret/0/v1/messages", json.dumps(message(max_tokens=30_000)))
    while not provider.served:
        gate.wait(0.01)
    connection.close()
    post(proxy, message())  # It waits for that hold, and gets what the estimate leaves.
    gate.set()
    assert 19_000 < sent(provider)["max_tokens"] < 20_000


def test_an_answer_with_no_usage_is_charged_an_estimate(home, provider, start):
    provider.script, proxy = [{"instead": {"usage": None}}], start(1)
    post(proxy, message())
    proxy.stop()
    assert charges(home, "kind, cost > 0") == [("estimate", True)]


@pytest.mark.parametrize(("count", "status"), [(150_000, 200), (None, 402), (900_000, 402)])
def test_a_long_prompt_is_counted_where_its_bytes_would_not_fit(provider, start, count, status):
    provider.count = count
    assert post(start(1), message("word " * 100_000)).status_code == status
    assert len(provider.served) == (status == 200)


def test_a_conversation_is_held_by_what_it_adds(provider, start):
    provider.usual, proxy = {"cached": 25_000}, start(0.5)
    body = message([{"type": "text", "text": "word " * 20_000}], max_tokens=1_000)
    for _ in range(8):
        assert post(proxy, body).is_success
        body["messages"] += [
            {"role": role, "content": "x" * 9_000} for role in ("assistant", "user")
        ]


def test_the_users_other_limits_hold_too(home, start):
    home.limit(day_usd=0.001)
    assert "daily limit" in post(start(5), message()).text


def test_a_session_that_hooks_hold_is_left_to_them(home, provider, start):
    proxy = start(5)
    Relay(home, "hooked", clock.now_ms(), proxy.env, pid=os.getppid()).request(0.1)
    for session in ("hooked", "bare"):
        post(proxy, message(), headers={"x-claude-code-session-id": session})
    assert (len(provider.served), list(proxy.stop().sessions)) == (2, ["bare"])
    assert charges(home, "session, app") == [("hooked", "claude-code"), ("bare", "claude-code")]


def test_no_prompt_has_more_bytes_of_text_than_its_bound():
    dice, prompts, api = random.Random(1), Prompts(), APIS["messages"]
    pasts = [[]]
    for _ in range(300):
        text = "".join(dice.choices('a "é語\n\ud83d', k=dice.randrange(3_000)))
        said = [*dice.choice(pasts), {"role": "user", "content": text}]
        if dice.random() < 0.3:
            said[dice.randrange(len(said))] = {"role": "user", "content": text * 2}
        size = sum(len(one["content"].encode(errors="replace")) for one in said)
        bound = prompts.bound(api, {"model": OPUS, "messages": said})
        assert size <= bound.tokens(0)
        prompts.settle(bound, "", size, 0)
        pasts.append(said)


@pytest.mark.parametrize(
    ("block", "least", "most"),
    [
        ({"type": "image", "source": {"data": "A" * 900_000}}, 4_784, 7_000),
        ({"type": "tool_result", "content": [{"type": "image", "source": {}}] * 3}, 14_352, 17_000),
        ({"type": "document", "source": {"type": "url"}}, 10**6, 10**6),
        ({"type": "document", "source": {"type": "text", "data": "A" * 5_000}}, 5_000, 7_000),
        ({"type": "tool_use", "input": {"type": "image", "x": "A" * 50_000}}, 50_000, 52_000),
    ],
)
def test_an_attachment_is_not_measured_by_its_bytes(block, least, most):
    assert least <= Prompts().bound(APIS["messages"], message([block])).tokens(10**6) <= most


def test_a_stored_conversation_is_as_large_as_the_window_until_it_has_been_seen():
    prompts, api = Prompts(), APIS["responses"]
    body = {"model": GPT, "input": "more", "previous_response_id": "resp_1"}
    assert prompts.bound(api, body).tokens(10**6) == 10**6
    prompts.settle(prompts.bound(api, {"model": GPT, "input": "first"}), "resp_1", 50_000, 9_000)
    assert 59_000 < prompts.bound(api, body).tokens(10**6) < 61_000


def test_the_job_is_pointed_at_it_and_past_any_http_proxy():
    proxy = Proxy()
    env = proxy.environment({"OPENAI_BASE_URL": "https://gateway.example/v1/", "NO_PROXY": "a"})
    assert proxy.route("openai", "https://gateway.example/v1") == env["OPENAI_BASE_URL"]
    assert proxy.route("anthropic", "https://api.anthropic.com") == env["ANTHROPIC_BASE_URL"]
    assert env["no_proxy"] == env["NO_PROXY"] == "a,127.0.0.1"
    with pytest.raises(UserError, match="base URL"):
        proxy.environment({"ANTHROPIC_BASE_URL": "gateway.example"})
