"""An update arrives in the middle of people's work."""

from tests.support.home import costing, runaway, served_usd


def test_a_session_begun_on_the_first_release_resumes_with_its_totals(home, first_release):
    home.limit(session_usd=2)
    begun = {"main": [*runaway(0.4, turns=2), costing(0.4, "done")]}
    first = home.claude(begun, plugin_dir=first_release)
    second = home.claude({"main": runaway(0.4)}, "--continue")
    assert (served_usd(first), served_usd(first, second)) == (1.2, 2.0)
    assert "$2.00 of $2.00" in second.result["result"]
