"""Seeded mutations of real input, through each parser we wrote."""

import contextlib
import json
import random

import pytest

from mcp_cost import clock
from mcp_cost.apps import driver, reading
from mcp_cost.apps.claude_code import hooks, ways
from mcp_cost.config import layers
from mcp_cost.config.known import KEYS
from mcp_cost.errors import UserError
from mcp_cost.guard.guard import Guard
from mcp_cost.ledger import decisions
from mcp_cost.money import MAX_USD, parse_amount
from tests.support import lines
from tests.support.home import DATA

ODD = [
    None,
    True,
    -1,
    0,
    1.5,
    10**30,
    float("nan"),
    float("inf"),
    "",
    "\0",
    "\ud800",
    "../x",
    "x" * 5000,
    [],
    [[]],
    {},
    {"type": {}},
]
PAYLOADS = [json.loads(path.read_text()) for path in sorted(DATA.glob("claude-code/hooks/*"))]
LINES = [
    line
    for path in sorted(DATA.glob("claude-code/transcripts/**/*.jsonl*"))
    for line in path.read_bytes().splitlines()
    if any(mark in line for mark in (b'"usage"', b'"cost-state"', b'"role":"user"', b"model_call"))
]


def mutate(value, dice):
    if isinstance(value, dict) and value and dice.random() < 0.85:
        key = dice.choice(list(value))
        return {**value, key: mutate(value[key], dice)}
    if isinstance(value, list) and value and dice.random() < 0.85:
        return [mutate(value[0], dice), *value[1:]]
    return dice.choice(ODD)


def scramble(data, dice):
    at = dice.randrange(len(data) + 1)
    return (
        data[:at]
        + dice.choice([b"", b"\0", b'"', b"{", b",", b"\\", dice.randbytes(3)])
        + data[at + dice.randint(0, 9) :]
    )


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.thorough(first=2)
def test_no_transcript_line_stops_the_meter_or_lowers_a_total(home, seed):
    dice = random.Random(seed)
    for _ in range(600):
        record = json.loads(dice.choice(LINES))
        if isinstance(record.get("message"), dict) and dice.random() < 0.6:
            record["message"] = mutate(record["message"], dice)
        else:
            record = mutate(record, dice)
        data = json.dumps(record).encode()
        home.append((scramble(data, dice) if dice.random() < 0.3 else data) + b"\n")
    home.append(lines.response(0.25, session="after"))
    home.scan()
    assert home.db.execute("SELECT cost FROM agent_sums WHERE session = 'after'").fetchall() == [
        (25_000_000,)
    ]
    assert home.db.execute("SELECT count(*) FROM charges WHERE cost < 0").fetchone() == (0,)
    assert home.json("report")["totals"]["usd"] == pytest.approx(home.ledger_usd())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.thorough(first=1)
def test_no_hook_payload_makes_the_guard_fail_or_allow(home, monkeypatch, seed):
    home.configure(on_error="allow")  # Or the first missing transcript would stop the rest.
    monkeypatch.setattr(reading, "LINE_WAIT_S", 0)
    monkeypatch.setattr(reading.time, "sleep", lambda _: None)
    dice, guard = random.Random(seed), Guard(home.env, ways.hooks(home.env, 0, scans=False))
    place = {"transcript_path": str(home.transcript()), "cwd": str(home.project)}
    now_ms = lines.NOON_MS

    def after(wait_ms):
        nonlocal now_ms
        now_ms += 1 + 2000 * wait_ms  # So that a hold which nothing ends soon expires.
        return now_ms

    for _ in range(300):
        event = json.dumps(mutate({**dice.choice(PAYLOADS), **place}, dice)).encode()
        if isinstance(driver.read(event), dict):
            output = json.dumps(driver.respond(guard, hooks.HOOKS(home.env), "", event, after))
            assert "failed" not in output, event
            assert "cannot be used" not in output, event
            assert '"permissionDecision": "allow"' not in output
    assert {entry.key for entry in decisions.recent(home.db, 999, kind="error")} <= {
        "history",
        "config",
    }


@pytest.mark.parametrize(("on_error", "blocked"), [("allow", False), ("block", True)])
@pytest.mark.parametrize(
    "fields", [{"session": None}, {"prompt": "x" * 2**26}], ids=["bad", "huge"]
)
def test_an_unusable_payload_is_named_and_on_error_decides(home, on_error, blocked, fields):
    home.configure(on_error=on_error)
    answer = home.hook("UserPromptSubmit", **fields)
    assert "a hook's input" in answer["systemMessage"]
    assert ("decision" in answer) == blocked


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.thorough(first=1)
def test_no_config_file_crashes_the_loader_or_loosens_while_broken(home, seed):
    dice, good = random.Random(seed), {"limits": {"session_usd": 7}}
    for _ in range(250):
        home.configure(**good)
        layers.load(home.paths, {})
        group, _, leaf = dice.choice(list(KEYS)).rpartition(".")
        odd = {leaf: dice.choice(ODD)}
        data = json.dumps(
            {"limits": {"session_usd": 70}, **({group: odd} if group else odd)}
        ).encode()
        (home.state / "config.json").write_bytes(
            scramble(data, dice) if dice.random() < 0.5 else data
        )
        settings = layers.load(home.paths, {})
        if settings.problems:
            assert settings["limits.session_usd"] <= 7


def test_typed_amounts_and_times_are_read_or_refused():
    dice, read = random.Random(0), 0
    pieces = [*"0123456789" * 2, *"$.,-+ekmhds%'\"<>|;\\\n \0٣", "min", "usd", "<<E", "sh -c "]
    for _ in range(20_000):
        text = "".join(dice.choices(pieces, k=dice.randint(0, 7)))
        with contextlib.suppress(UserError):
            assert 0 <= parse_amount(text) <= MAX_USD
            read += 1
        with contextlib.suppress(UserError):
            assert clock.parse_duration(text) >= 0
    assert read > 500
