import random

import pytest

from mcp_cost.core import payers
from mcp_cost.features.team import tab


@pytest.mark.parametrize("seed", range(20))
def test_charged_in_any_pieces_every_figure_adds_up_and_plan_use_stays_apart(seed):
    dice, spent, counted, owed, charged = random.Random(seed), {}, {}, {}, {}
    for _ in range(40):
        figures = [dice.randrange(1, 10**9), *(dice.randrange(10**6) for _ in range(7))]
        model = dice.choice(("", "a", "b\tplan"))
        payer = dice.choice((payers.API, payers.PLAN, payers.CREDITS, payers.UNKNOWN))
        tab.add(spent, tab.entry(model, "codex", "openai", payer, *figures))
        more = tab.growth(counted, spent)
        tab.add(counted, more)
        tab.add(owed, more)
        most, plan = dice.randrange(10**9), dice.random() < 0.3
        due, taken = tab.total(owed, plan=plan), tab.take(owed, most, plan=plan)
        assert sum(line["cost"] for line in tab.lines(taken)) == min(most, due)
        assert all((line["payer"] == "plan") == plan for line in tab.lines(taken))
        tab.add(charged, taken)
    tab.add(charged, owed)
    assert charged == spent


def test_a_cost_that_moves_to_another_model_is_not_counted_again():
    def costs(**by_model):
        return tab.of_models(by_model, "codex")

    assert tab.growth(costs(a=5, b=1), costs(a=1, b=7)) == costs(b=2)
