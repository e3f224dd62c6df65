"""The tier cap, in the real Claude Code."""

import pytest

from mcp_cost import clock
from tests.support import lines, rig


@pytest.mark.parametrize("version", [rig.PINNED, *rig.OLDER])
@pytest.mark.thorough(but=[rig.PINNED])
def test_in_the_real_cli_a_low_pace_starts_dear_agents_on_sonnet_and_says_so(home, version):
    home.configure(limits={"day_usd": 10}, routing={"enforce": True})
    home.append(lines.response(8, clock.now_ms()))
    home.scan()
    types = {"a": "mcp-cost:architect", "q": "mcp-cost:quick", "g": "general-purpose"}
    main = [rig.turn(rig.agent(name, subagent_type=kind)) for name, kind in types.items()]
    stream = ("--output-format", "stream-json", "--verbose")
    run = home.claude({"main": main}, *stream, model="opus", version=version)
    asked = {r["script"]: r["body"]["model"].split("-")[1] for r in run.requests}
    assert asked == {"main": "opus", "a": "sonnet", "q": "haiku", "g": "sonnet"}
    # The oldest shows a hook's message only in its terminal UI, which it draws from the transcript.
    shown = run.stdout
    if version == rig.OLDER[1]:
        shown = "".join(path.read_text() for path in run.transcripts)
    assert "Started mcp-cost:architect on sonnet instead of fable. The pace is low" in shown
