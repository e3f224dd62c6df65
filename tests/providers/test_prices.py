import json
import random
from datetime import date
from fractions import Fraction

import pytest
from genai_prices.data import providers

from mcp_cost import clock
from mcp_cost.core.usage import Usage
from mcp_cost.errors import UserError
from mcp_cost.features.prices.table import build_table
from mcp_cost.ledger import charges
from mcp_cost.money import microcents, parse_amount, show_usd
from mcp_cost.providers.prices import Prices, canonical, load_table
from tests.support.lines import NOON_MS, response

PRICES = Prices(load_table())


def test_the_shipped_table_is_what_the_script_generates():
    shipped = load_table()
    assert (
        build_table(providers, shipped["source"], date.fromisoformat(shipped["as_of"])) == shipped
    )


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("claude-opus-5-5[1m]", "opus-5-5"),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "sonnet-4-5"),
        ("global.anthropic.claude-opus-4-6-v1", "opus-4-6"),
        (
            "arn:aws:bedrock:us-east-1:1:inference-profile/eu.anthropic.claude-opus-4-1-20250805-v1:0",
            "opus-4-1",
        ),
        ("claude-haiku-4-5@20251001", "haiku-4-5"),
        ("claude-3-5-sonnet-v2@20241022", "sonnet-3-5"),
        ("anthropic/claude-sonnet-4.6", "sonnet-4-6"),
        ("claude-3-5-haiku-latest", "haiku-3-5"),
        ("claude-opus-4-20250514", "opus-4"),
        ("Claude-Opus-4-0", "opus-4"),
        ("anthropic/claude-4-6-sonnet", "sonnet-4-6"),
        ("openrouter/openai/GPT-6.3-astra", "gpt-6.3-astra"),
        ("azure/gpt-5-4-mini-2026-03-17", "gpt-5.4-mini"),
        ("us.openai.gpt-5.5", "gpt-5.5"),
        ("gpt-5.1-codex-max", "gpt-5.1-codex-max"),
        ("gpt-4o-2024-05-13", "gpt-4o-2024-05-13"),
        ("openai/o3-2025-04-16", "o3"),
        ("gemini-3.1-pro-preview-customtools", "gemini-3.1-pro-preview"),
        (
            "projects/p/locations/global/publishers/google/models/gemini-3.8-flash",
            "gemini-3.8-flash",
        ),
        ("models/gemini-2.0-flash-001", "gemini-2.0-flash"),
    ],
)
def test_every_spelling_of_a_model_is_known(spelling, name):
    assert canonical(spelling) == name
    assert PRICES.knows(spelling)


@pytest.mark.parametrize(
    ("model", "provider", "name"),
    [
        ("eu.anthropic.claude-opus-4-6-v1", "anthropic", "claude-opus-4-6"),
        ("anthropic/claude-opus-4.6-fast", "anthropic", "claude-opus-4-6-fast"),
        ("openai/gpt-9-2027-01-01", "openai", "gpt-9"),
        ("google/gemini-9", "google", "gemini-9"),
        ("ollama/gpt-oss:20b", "", "ollama/gpt-oss:20b"),
        ("Olmo3", "", "Olmo3"),
    ],
)
def test_a_name_tells_the_provider(model, provider, name):
    assert (PRICES.provider(model), PRICES.full_name(model)) == (provider, name)


@pytest.mark.parametrize(
    ("model", "usage", "day", "usd"),
    [
        ("gpt-6.3-astra", Usage(100_000, 10_000, 100_000, 72_000), "2026-12-30", 1.96),
        ("gpt-6.3-astra", Usage(100_000, 10_000, 100_000, 73_000), "2026-12-30", 3.74),
        ("gpt-6.3-astra", Usage(output=100_000, fast=True), "2026-12-30", 8),
        ("gpt-5.5", Usage(output=100_000, fast=True), "2026-12-30", 7.5),
        ("gpt-5.2-codex", Usage(100_000, searches=2), "2026-01-30", 0.195),
        ("gemini-3.1-pro-preview", Usage(100_000, 10_000, 100_000), "2026-12-30", 0.34),
        ("gemini-3.1-pro-preview", Usage(100_000, 10_000, 200_000), "2026-12-30", 0.66),
        ("gemini-3.5-flash-lite", Usage(output=100_000, fast=True), "2026-12-30", 0.45),
        ("gemini-3.8-flash", Usage(output=100_000, searches=1), "2026-12-31", 0.389),
        ("gemini-3.8-flash", Usage(output=100_000), "2027-01-01", 0.75),
    ],
)
def test_tiers_and_dates_of_openai_and_google(model, usage, day, usd):
    price = PRICES.price(model, usage, clock.parse_iso(day))
    assert (price.cost, price.known) == (microcents(usd), True)


@pytest.mark.parametrize(
    ("model", "usd_per_million"),
    [
        ("claude-opus-4-10", 50),
        ("claude-opus-4-1-thinking", 75),
        ("claude-fable-5-2-fast", 80),
        ("anthropic/claude-opus-4.6-fast", 150),
        ("claude-sonnet-5-20260101-fast[1m]", 20),
        ("claude-novel-9-fast", 100),
        ("gpt-6.3-astra-fast", 80),
        ("gpt-7", 50),
        ("gpt-7-pro", 180),
        ("gemini-5-pro", 20),
        ("our-gateways-best", 50),
        ("qwen3-coder:30b", 20),
    ],
)
def test_a_guess_errs_high_and_leaves_the_apps_own_total_alone(model, usd_per_million):
    price = PRICES.price(model, Usage(output=1_000_000), NOON_MS)
    assert price == (microcents(usd_per_million), microcents(20), False)


def test_a_guess_is_dearer_in_fast_mode():
    assert PRICES.price("claude-novel-9", Usage(output=10**6, fast=True), 0).cost == microcents(100)


@pytest.mark.parametrize(
    ("model", "window", "longest", "minutes"),
    [
        ("claude-haiku-4-5", 200_000, 64_000, 5),
        ("claude-opus-4-6[1m]", 1_000_000, 128_000, 5),
        ("gpt-6.3-astra", 1_050_000, 128_000, 30),
        ("gpt-5-codex", 400_000, 128_000, 5),
        ("gemini-3.1-pro-preview", 1_048_576, 65_536, 5),
        ("unheard-of", 200_000, 128_000, 5),
    ],
)
def test_sizes_and_cache_lifetimes(model, window, longest, minutes):
    found = PRICES.window(model), PRICES.longest(model), PRICES.cache_ms(model)
    assert found == (window, longest, minutes * clock.MINUTE_MS)


@pytest.mark.parametrize(("as_of", "opus_output"), [("2020-01-01", 25), ("2099-01-01", 30)])
def test_a_table_refreshed_with_anthropics_models_alone_still_opens(tmp_path, as_of, opus_output):
    span = {"from_ms": 0, "rates": [6, 30, 0.6, 7.5, 12], "fast": 1, "window": 500_000, "us": 1.1}
    models = {"opus-5": [span], "novel-9": [span]}
    saved = {"source": "refreshed", "as_of": as_of, "default": "opus-5-6", "models": models}
    (tmp_path / "prices.json").write_text(json.dumps(saved))
    prices, million = Prices(load_table(str(tmp_path / "prices.json"))), Usage(output=1_000_000)
    names = ("claude-opus-5", "claude-novel-9", "gpt-5-codex")
    costs = [prices.price(name, million, NOON_MS).cost for name in names]
    assert costs == [microcents(usd) for usd in (opus_output, 30, 10)]
    assert (prices.longest("claude-novel-9"), prices.cache_ms("claude-opus-5")) == (
        128_000,
        300_000,
    )


def test_a_long_prompt_tier_ends_on_its_date():
    def cost(day):
        return PRICES.price("claude-opus-4-6", Usage(input=300_000), clock.parse_iso(day)).cost

    assert [cost("2026-03-12"), cost("2026-03-13")] == [microcents(3), microcents(1.5)]


def test_history_is_repriced_once_the_user_gives_a_rate(home):
    home.append(response(1, model="gateway/llama"))
    home.scan()
    assert (home.ledger_usd(), charges.unpriced_models(home.db)) == (2, ["gateway/llama"])
    home.configure(prices={"gateway/llama": {"input": 1, "output": 3}})
    home.scan()
    assert (home.ledger_usd(), charges.unpriced_models(home.db)) == (0.3, [])


def test_a_request_is_rounded_once_to_the_nearest_microcent():
    dice = random.Random(1)
    for _ in range(3000):
        name, spans = dice.choice(list(PRICES.table["models"].items()))
        tokens = [dice.randint(0, 19_000) for _ in range(5)]
        usage, span = Usage(*tokens, 0, dice.random() < 0.3, dice.random() < 0.3), spans[-1]
        exact = sum(n * Fraction(str(rate)) * 100 for n, rate in zip(tokens, span["rates"]))
        exact *= Fraction(str(span["fast"])) if usage.fast else 1
        exact *= Fraction(str(span.get("us", 1))) if usage.us else 1
        assert abs(PRICES.price(name, usage, 2**50).cost - exact) <= Fraction(1, 2)


def test_an_amount_reads_back_from_how_it_is_shown():
    dice = random.Random(2)
    for _ in range(3000):
        amount = dice.randrange(10 ** dice.randint(1, 8)) * 1_000_000
        assert microcents(parse_amount(show_usd(amount))) == amount


@pytest.mark.parametrize(
    ("typed", "amount"),
    [
        ("$5", 5),
        ("5.50", 5.5),
        (" $ 5 ", 5),
        ("5$", 5),
        (".5", 0.5),
        ("1,200", 1200),
        ("200k", 200_000),
        ("5 USD", 5),
    ],
)
def test_amounts_are_read_as_people_type_them(typed, amount):
    assert parse_amount(typed) == amount


@pytest.mark.parametrize(
    "typed", ["", "-5", "nan", "inf", "1e9", "5,50", "0,500", "five", "9" * 99, "€5"]
)
def test_an_amount_that_is_doubtful_is_refused(typed):
    with pytest.raises(UserError):
        parse_amount(typed)
