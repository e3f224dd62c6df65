"""`prices`, and `prices refresh` against a server on the loopback address."""

import json
import threading
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from genai_prices.data_units import unit_data

from mcp_cost import clock
from mcp_cost.errors import UserError
from tests.support.lines import response


def published(**rates):
    models = [
        {
            "id": f"claude-{name}-9",
            "match": {"equals": f"claude-{name}-9"},
            "prices": {"input_mtok": rate, "output_mtok": 5 * rate},
        }
        for name, rate in rates.items()
    ]
    return [{"id": "anthropic", "name": "Anthropic", "api_pattern": "x", "models": models}]


@pytest.fixture
def mirror(monkeypatch):
    """`mirror(body, status)` gives a URL that serves it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    reply = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body, status = reply
            if status:
                self.send_response_only(status)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def serve(body, status=200):
        reply[:] = body, status
        return f"http://127.0.0.1:{server.server_port}/prices"

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield serve
        server.shutdown()


def test_the_table_shows_its_age_and_the_users_own_rates(home, command, monkeypatch):
    home.configure(prices={"claude-sonnet-5": {"input": 1, "output": 3}})
    as_of = command("prices", "--json")["as_of"]
    monkeypatch.setattr(clock, "now_ms", lambda: clock.parse_iso(as_of) + 40 * clock.DAY_MS)
    table = command("prices", "--json")
    assert table["age_days"] == 40
    assert [table["models"]["sonnet-5"][name] for name in ("output", "own")] == [3, True]
    rows = [line.split() for line in command("prices").splitlines()]
    assert ["opus-5-6", "4", "20", "0.2", "5", "8", "fast", "x2"] in rows
    assert "(40 days old)" in command("prices")


def test_the_table_names_each_provider_and_a_change_to_come(command, monkeypatch):
    monkeypatch.setattr(clock, "now_ms", lambda: clock.parse_iso("2026-12-31"))
    models = command("prices", "--json")["models"]
    names = ("opus-5", "gpt-5.5", "gemini-3.8-flash")
    assert [models[name]["provider"] for name in names] == ["anthropic", "openai", "google"]
    flash = models["gemini-3.8-flash"]
    assert (flash["input"], flash["next"]["input"], flash["next"]["from"]) == (
        0.75,
        1.5,
        "2027-01-01",
    )


def test_a_refresh_brings_another_providers_model_and_passes_over_a_free_one(command, mirror):
    (provider,) = published(novel=7, free=0)
    for model in provider["models"]:
        model["id"] = model["match"]["equals"] = model["id"].replace("claude", "gpt")
    url = mirror([{**provider, "id": "openai"}])
    assert command("prices", "refresh", "--url", url, "--json")["added"] == ["gpt-novel-9"]
    assert command("prices", "--json")["models"]["gpt-novel-9"]["cache_read"] == 7


@pytest.mark.parametrize("with_units", [False, True])
def test_a_refresh_reprices_unpriced_history_and_nothing_else(home, command, mirror, with_units):
    home.append(response(1, model="claude-novel-9"), response(1))
    before = command("report", "--json")
    assert (before["totals"]["usd"], before["unpriced_models"]) == (6, ["claude-novel-9"])
    home.transcript().unlink()

    data = published(novel=7)
    url = mirror({"units": unit_data, "providers": data} if with_units else data)
    news = command("prices", "refresh", "--url", url, "--json")
    assert (news["added"], news["repriced"]) == (["novel-9"], ["claude-novel-9"])
    assert date.fromisoformat(news["as_of"]) >= date.today()
    assert home.ledger_usd() == 4.5
    after = command("report", "--json")
    assert (after["totals"]["usd"], after["unpriced_models"]) == (4.5, [])

    command("prices", "refresh", "--url", mirror(published(other=1)))
    assert {"novel-9", "other-9", "sonnet-5"} <= set(command("prices", "--json")["models"])


def test_a_price_of_the_users_own_also_reprices_history(home, command):
    home.append(response(1, model="local-model"))
    assert command("report", "--json")["totals"]["usd"] == 5
    assert command("prices", "--json")["unpriced_models"] == ["local-model"]
    home.configure(prices={"local-model": {"input": 1, "output": 1}})
    assert command("report", "--json")["totals"]["usd"] == 0.1


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (published(novel=1), 500),
        (b"", None),
        (b"<html>Sign in to this network</html>", 200),
        (json.dumps(published(novel=1)).encode()[:-20], 200),
        ([], 200),
        ([{"id": "anthropic"}], 200),
        (published(novel=0), 200),
        (published(novel=1e12), 200),
    ],
)
def test_a_failed_refresh_leaves_the_table_as_it_was(home, command, mirror, body, status):
    command("prices", "refresh", "--url", mirror(published(novel=7)))
    kept = (home.state / "prices.json").read_bytes()
    with pytest.raises(UserError, match=r"could not be refreshed: .+ stays in use"):
        command("prices", "refresh", "--url", mirror(body, status))
    assert (home.state / "prices.json").read_bytes() == kept
    assert command("prices", "--json")["models"]["novel-9"]["input"] == 7
