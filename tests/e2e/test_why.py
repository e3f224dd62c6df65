"""`why` and `report` inside the real Claude Code, with the prompt cache's billing."""

import json

import pytest

from tests.support import rig


@pytest.mark.thorough
def test_the_slash_commands_explain_a_session_and_send_no_request(home):
    big = rig.turn(rig.bash("yes 'a long line of a noisy test log' | head -c 28000"))
    small = [rig.turn(rig.bash(f"echo {n}")) for n in range(3)]
    run = home.claude({"main": [big, *small, rig.turn("done")]}, cache=True)

    # What the API was sent and billed: the result is written once, and then read three times.
    sent = [request for request in run.requests if request["script"] == "main"]
    blocks = [b for m in sent[1]["body"]["messages"] for b in m["content"] if isinstance(b, dict)]
    (result,) = [block for block in blocks if block["type"] == "tool_result"]
    written = sent[1]["usage"]["cache_creation"]
    write_rate = 4 if written["ephemeral_1h_input_tokens"] else 2.5
    true_usd = len(json.dumps(result)) // 4 * (write_rate + 3 * 0.2) / 1e6
    found = home.json("why")
    causes = {cause["name"]: cause["usd"] for cause in found["causes"]}
    assert causes["Bash"] == pytest.approx(true_usd, rel=0.1)

    for command, expected in (("why", "By cause"), ("report", "Spend by day")):
        asked = home.claude({}, "--continue", prompt=f"/mcp-cost:{command}")
        assert asked.requests == []
        assert expected in asked.stdout
        assert f"${found['usd']:.2f}" in asked.stdout
