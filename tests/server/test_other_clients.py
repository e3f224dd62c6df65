"""An MCP client that is not Claude Code, and so has no session of its own."""

import anyio
import pytest
from mcp import Client
from mcp.types import ElicitResult, ErrorData

from mcp_cost import clock
from mcp_cost.server.app import build
from tests.support.relay import Relay

MORE = {"usd": 3, "reason": "a long job"}


@pytest.fixture(scope="module")
def server():
    return build()


@pytest.fixture
def call(home, server, monkeypatch):
    home.configure(limits={"session_usd": 1}, ceilings={"session_usd": 2})
    monkeypatch.chdir(home.project)
    for name, value in home.env.items():
        monkeypatch.setenv(name, value)

    def call(tool, answer=None, mode="auto", **arguments):
        async def dialog(context, params):
            return answer

        async def talk():
            async with Client(server, mode=mode, elicitation_callback=answer and dialog) as client:
                return await client.call_tool(tool, arguments)

        result = anyio.run(talk)
        return result.content[0].text if result.is_error else result.structured_content

    return call


@pytest.fixture
def somebody(home, call):
    relay = Relay(home, "somebody", clock.now_ms())
    relay.request(0.25)
    return relay


def test_unless_it_names_a_session_it_changes_nobodys(call, somebody):
    answers = [
        call("request_budget", usd=1, reason="x"),
        call("reserve", id="a", usd=1.5),
        call("settle", id="b", usd=0.4),
    ]
    assert {answer["session"] for answer in answers} == {"no-session"}
    assert answers[1]["status"] == "held"
    assert call("balance")["session"] == "somebody"
    own = call("balance", session="no-session")["limits"]
    assert (own["session_usd"]["remaining"], own["day_usd"]["used"]) == (0.1, 0.65)
    assert somebody.spend_until_stopped(0.25) == 3


def test_it_acts_on_a_session_that_it_names(call, somebody):
    assert call("request_budget", usd=1, reason="x", session="some")["session"] == "somebody"
    assert call("settle", id="b", usd=0.5, session="somebody")["session"] == "somebody"
    assert "There is no session 'nobody'" in call("settle", id="b", usd=1, session="nobody")
    accept = ElicitResult(action="accept", content={})
    assert call("request_budget", accept, session="somebody", **MORE)["outcome"] == "elsewhere"
    assert somebody.spend_until_stopped(0.25) == 5


def test_claude_code_cannot_name_another_session(home, call, somebody, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "mine")
    assert "only on its own session" in call("settle", id="b", usd=1, session="somebody")
    assert home.ledger_usd() == 0.25


def test_what_it_settled_yesterday_does_not_count_against_it_today(home, call):
    call("settle", id="a", usd=1)
    assert call("reserve", id="b", usd=1)["status"] == "refused"
    home.db.execute("UPDATE charges SET at_ms = at_ms - ?", (clock.DAY_MS,))
    assert call("reserve", id="b", usd=1)["status"] == "held"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize(
    ("action", "outcome", "says"),
    [
        ("accept", "granted", "is now $4.00"),
        ("decline", "declined", "The user declined."),
        ("cancel", "cancelled", "cancelled"),
        (None, "unsupported", "/mcp-cost limit KEY VALUE`"),  # A path: it is not on PATH here.
    ],
)
def test_each_end_of_a_dialog_has_its_own_answer(call, mode, action, outcome, says):
    answer = action and ElicitResult(action=action, content={} if action == "accept" else None)
    grant = call("request_budget", answer, mode, **MORE)
    assert (grant["outcome"], says in grant["message"]) == (outcome, True)
    assert call("reserve", id="a", usd=4)["granted"] == grant["granted"] == (action == "accept")


def test_a_dialog_that_fails_in_the_client_is_the_tools_error(call):
    said = call("request_budget", ErrorData(code=-32601, message="no screen"), "legacy", **MORE)
    assert "could not show a dialog (no screen)" in said
