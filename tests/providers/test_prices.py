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
    assert build_table(providers, "", date.min)["models"] == load_table()["models"]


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
    ],
)
def test_every_spelling_of_a_model_is_known(spelling, name):
    assert canonical(spelling) == name
    assert PRICES.knows(spelling)


def test_an_unknown_model_is_estimated_and_is_not_taken_for_a_similar_name():
    price = PRICES.price("claude-opus-4-10", Usage(output=1_000_000), NOON_MS)
    assert (price.cost, price.known) == (microcents(20), False)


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
        exact *= Fraction(str(span["us"])) if usage.us else 1
        assert abs(PRICES.price(f"claude-{name}", usage, NOON_MS).cost - exact) <= Fraction(1, 2)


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
