"""Waiting for something slow is not a loop, until it has cost too much."""

import pytest

from tests.support.relay import HEADLESS, Relay


def rounds_until_stopped(home, usd, call, most=100):
    relay = Relay(home, env=HEADLESS)
    for number in range(most):
        if refusal := relay.request(usd):
            return number, refusal
        relay.tool_results(call(number))
    return most, None


@pytest.mark.parametrize(
    "call",
    [
        ("Bash", {"command": "sleep 30; gh run view 12"}, "in_progress"),
        ("Bash", {"command": "gh pr checks 4"}, "pending"),
        ("Bash", {"command": "kubectl wait --for=condition=ready pod/x"}, "Exit code 1\ntimed out"),
        ("TaskOutput", {"task_id": "b1"}, "still running"),
    ],
)
def test_polling_goes_on_until_it_has_cost_two_dollars(home, call):
    rounds, refusal = rounds_until_stopped(home, 0.05, lambda _: call)
    assert rounds == 40
    assert "Stopped a loop: waiting on an unchanged result has cost $2.00" in refusal


def test_a_sleep_and_a_look_in_turns_is_polling_too(home):
    calls = [("Bash", {"command": "sleep 20"}, ""), ("Read", {"file_path": "log"}, "building")]
    assert 40 <= rounds_until_stopped(home, 0.05, lambda n: calls[n % 2])[0] <= 43


@pytest.mark.parametrize("command", ["cat missing", "sleep 0; cat missing"])
def test_a_tight_repeat_stops_at_ten(home, command):
    call = ("Bash", {"command": command}, "Exit code 1\nno such file")
    assert rounds_until_stopped(home, 0.001, lambda _: call)[0] == 10


def test_different_commands_that_fail_in_the_same_words_are_no_loop(home):
    def bisect(number):
        return "Bash", {"command": f"sh check.sh commit{number}"}, "Exit code 1\nFAIL: no match"

    assert rounds_until_stopped(home, 0.05, bisect) == (100, None)
