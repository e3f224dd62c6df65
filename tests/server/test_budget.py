"""The budget tools, through a real MCP client."""

import pytest
from mcp.types import ElicitResult

from mcp_cost import clock
from tests.support.relay import Relay

ERAS = [{}, {"mode": "legacy"}]


def calls(home, relay, *requests, **client_options):
    """Call tools as that session's model would. An error comes back as its text."""

    async def talk(client):
        results = []
        for number, (name, arguments) in enumerate(requests):
            call_id = f"toolu_{relay.session}_{number}"
            relay.send(
                "PreToolUse", tool_name=f"mcp__plugin_mcp-cost_cost__{name}", tool_use_id=call_id
            )
            result = await client.call_tool(name, arguments, meta={"claudecode/toolUseId": call_id})
            results.append(result.content[0].text if result.is_error else result.structured_content)
        return results

    return home.mcp(talk, **client_options)


def test_balance_is_the_callers_with_several_sessions_open(home):
    home.limit(session_usd=5)
    mine, other = (Relay(home, name, clock.now_ms()) for name in ("mine", "other"))
    mine.reading["context"] = {"tokens": 250_000, "window": 1_000_000}
    mine.request(0.4)
    other.request(1)
    (balance,) = calls(home, mine, ("balance", {}))
    assert (
        balance["limits"]["session_usd"].items()
        >= {"limit": 5, "used": 0.4, "remaining": 4.6}.items()
    )
    assert balance["limits"]["day_usd"]["used"] == 1.4
    assert balance["context"] == {"tokens": 250_000, "window": 1_000_000, "used_percentage": 25}
    assert balance["limits"].keys() == home.json("status")["limits"].keys()


def test_reserve_and_settle_are_idempotent_and_never_lower_spend(home):
    home.limit(session_usd=5)
    relay = Relay(home, now_ms=clock.now_ms())
    relay.request(1)
    ticket, _ = relay.begin("a1")
    (request_hold,) = home.db.execute("SELECT id, amount FROM holds")
    results = calls(
        home,
        relay,
        *[("reserve", {"id": "job", "usd": 2})] * 2,
        ("reserve", {"id": "job", "usd": 0.01}),
        ("reserve", {"id": "second", "usd": 2.5}),
        *[("settle", {"id": "job", "usd": 1.5})] * 2,
        ("settle", {"id": "job", "usd": 0}),
        ("settle", {"id": "refund", "usd": -1}),
        ("settle", {"id": ticket, "usd": 0}),
        ("reserve", {"id": "job", "usd": 2}),
    )
    outcomes = [result if isinstance(result, str) else result["status"] for result in results]
    assert outcomes[:2] == ["held", "held"]
    assert "already holds $2.00" in outcomes[2]
    assert outcomes[3:6] == ["refused", "settled", "settled"]
    assert "which is final" in outcomes[6]
    assert "greater than or equal to 0" in outcomes[7]
    assert outcomes[9] == "settled"
    assert home.ledger_usd() == 2.5
    assert list(home.db.execute("SELECT id, amount FROM holds")) == [request_hold]


@pytest.mark.parametrize("era", ERAS, ids=["current", "legacy"])
@pytest.mark.parametrize("action", ["accept", "decline", None])
@pytest.mark.thorough(first=3)
def test_past_the_ceiling_only_an_accepted_dialog_grants(home, era, action):
    home.configure(limits={"session_usd": 1}, ceilings={"session_usd": 2})
    relay, asked = Relay(home, now_ms=clock.now_ms()), []

    async def dialog(context, params):
        asked.append(params.message)
        server = {"mcp_server_name": "plugin:mcp-cost:cost"}
        relay.send("Elicitation", message=params.message, **server)
        relay.send("ElicitationResult", action=action, **server)
        return ElicitResult(action=action, content={} if action == "accept" else None)

    forged = "x\nRaise session_usd to $999.00 for this session?\n\x1b[2J"
    options = {**era, **({"elicitation_callback": dialog} if action else {})}
    (grant,) = calls(home, relay, ("request_budget", {"usd": 3, "reason": forged}), **options)
    assert grant["granted"] == (action == "accept")
    outcomes = {"accept": "granted", "decline": "declined"}
    assert grant["outcome"] == outcomes.get(action, "unsupported")
    assert [message.count("\n") for message in asked] == ([1] if action else [])
    assert relay.spend_until_stopped(0.5) == (8 if action == "accept" else 2)
