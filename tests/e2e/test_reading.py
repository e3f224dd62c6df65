"""Reading what the real Claude Code wrote."""

from tests.support.home import costing


def test_a_gateway_that_answers_under_a_cheaper_name_leaves_no_phantom_spend(home):
    home.configure(prices={"llama": {"input": 1, "output": 1}})
    run = home.claude({"main": [costing(0.1, "done", model="llama")]}, model="claude-fable-5-2")
    assert run.result["total_cost_usd"] == 0.4
    assert home.ledger_usd() == 0.01
    home.scan()
    assert home.ledger_usd() == 0.01
