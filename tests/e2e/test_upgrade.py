"""An update arrives in the middle of people's work."""

import shutil

from tests.support.home import costing, runaway, served_usd


def test_a_session_begun_on_the_first_release_resumes_with_its_totals(home, first_release):
    home.limit(session_usd=2)
    begun = {"main": [*runaway(0.4, turns=2), costing(0.4, "done")]}
    first = home.claude(begun, plugin_dir=first_release)
    second = home.claude({"main": runaway(0.4)}, "--continue")
    assert (served_usd(first), served_usd(first, second)) == (1.2, 2.0)
    assert "$2.00 of $2.00" in second.result["result"]


def test_the_first_releases_relay_works_with_this_worker(home, plugin, first_release):
    shutil.copy(first_release / "hooks/relay.js", plugin / "hooks")
    home.limit(session_usd=1)
    run = home.claude({"main": runaway(0.4)}, plugin_dir=plugin)
    assert served_usd(run) == 0.8
    assert "$0.80 of $1.00" in run.result["result"]
