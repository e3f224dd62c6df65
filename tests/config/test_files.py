"""The config file as people really write and save it."""

import json
import os
import subprocess
import sys

import jsonschema
import pytest

from mcp_cost.config import edit, layers
from tests.support.home import REPO

GOOD = '{\n  "limits": {\n    "session_usd": 7\n  }\n}\n'


def load(home, text=None):
    if text is not None:
        home.state.mkdir(exist_ok=True)
        (home.state / "config.json").write_bytes(text if isinstance(text, bytes) else text.encode())
    return layers.load(home.paths, home.env, str(home.project))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_any_way_of_saving_gives_the_same_limits(home, encoding, newline):
    settings = load(home, GOOD.replace("\n", newline).encode(encoding))
    assert (settings["limits.session_usd"], settings.problems) == (7, [])


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        *(("limits.session_usd", typed, 40) for typed in ("40", "$40", " 40.00 ", "40 USD", "40$")),
        ("limits.month_usd", "$1,200.50", 1200.5),
        ("limits.session_usd", "off", None),
        ("limits.rate_usd_per_min", "$2/min", 2),
        ("limits.session_output_tokens", "200k", 200_000),
        ("ceilings.step_usd", "$30", 30),
        ("notices.checkpoint_percent", "85%", 85),
        ("month_starts_on", "15", 15),
        ("context.block", "true", True),
        ("context.handoff", "off", False),
        ("mode", "Observe", "observe"),
        ("mode", "off", "off"),
        ("history_folders", "~/tasks/*", ["~/tasks/*"]),
    ],
)
def test_a_value_in_quotes_means_what_it_does_in_a_command(home, name, typed, meant):
    group, _, leaf = name.rpartition(".")
    settings = load(home, json.dumps({group: {leaf: typed}} if group else {leaf: typed}))
    assert (settings[name], settings.problems) == (meant, [])
    assert edit.parse_setting(name, typed) == (name, meant)


def test_a_price_may_be_in_quotes_too(home):
    settings = load(home, '{"prices": {"m": {"input": "$0.50", "output": "2"}}}')
    assert (settings["prices"], settings.problems) == ({"m": {"input": 0.5, "output": 2}}, [])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('"session_usd": 70,', "line 3 after session_usd: there is a trailing comma"),
        ('"session_usd": "ten"', "line 3: limits.session_usd: 'ten' is not an amount"),
        ('"session_usd": "10,5"', "line 3: limits.session_usd: '10,5' has a decimal comma"),
        ('"session_usd": ""', "line 3: limits.session_usd: '' is not an amount"),
        ('"session_usd": $10', "line 3 after session_usd: write the number with no currency sign"),
        ('"session_usd": NaN', "line 3: limits.session_usd: NaN is not a number"),
        ('"session_usd": 1e999', "line 3: limits.session_usd: Infinity is out of range"),
        ('"session_usd": -1', "line 3: limits.session_usd: -1 is out of range"),
        ('"session_usd": true', "line 3: limits.session_usd: true is not a number"),
        (
            '"sesion_usd": 70',
            'line 3: limits.sesion_usd: there is no such key. Did you mean "session_usd"',
        ),
        ('"session_usd": 70 // more', "line 3 after session_usd: JSON has no comments"),
        ("“session_usd”: 70", "line 3 after limits: JSON needs straight double quotes"),
        ('"session_usd": 70,\n"session_usd": 80', "line 4: 'session_usd' is given twice"),
        (
            '"subagents_per_step": 2.5',
            "line 3: limits.subagents_per_step: 2.5 is not a whole number",
        ),
        ('"session_usd": 70 },\n"session_usd": {', 'Did you mean "session_usd" inside "limits"?'),
    ],
)
@pytest.mark.thorough(first=6)
def test_a_mistake_is_located_and_the_last_good_limits_stay(home, line, expected):
    load(home, GOOD)
    broken = GOOD.replace('"session_usd": 7', line)
    settings = load(home, broken)
    assert expected in settings.problems[0]
    assert (settings["mode"], settings["limits.session_usd"]) == ("enforce", 7)
    done = home.cli("limit", "day_usd", 5)
    assert (done.returncode, expected in done.stderr) == (2, True)
    assert (home.state / "config.json").read_text() == broken


@pytest.mark.parametrize(
    "text",
    ["", "[]", "null", "[" * 99_999, " " * 2_000_000, b"\xe9{}", '{"limits": 5}'],
    ids=range(7),
)
def test_a_file_that_is_no_config_leaves_the_defaults(home, text):
    settings = load(home, text)
    assert (settings["limits.session_usd"], len(settings.problems)) == (100, 1)


def test_a_named_pipe_is_refused_and_not_waited_on(home):
    home.state.mkdir()
    os.mkfifo(home.state / "config.json")
    assert "not a regular file" in load(home).problems[0]


def test_the_valid_part_of_a_broken_file_tightens_but_cannot_loosen(home):
    text = '{"worst_case": false, "limits": {"step_usd": 1, "day_usd": 999, "oops": 1}}'
    settings = load(home, text)
    assert [settings[n] for n in ("worst_case", "limits.step_usd", "limits.day_usd")] == [
        True,
        1,
        200,
    ]


def test_setting_a_limit_mends_it_and_keeps_the_rest_of_the_file_and_its_link(home):
    dotfile = home.root / "dotfile.json"
    dotfile.write_text('{"$schema": "x", "preset": "strict", "limits": {"session_usd": "$10"}}')
    dotfile.chmod(0o640)
    home.state.mkdir()
    (home.state / "config.json").symlink_to(dotfile)
    assert home.cli("limit", "session_usd", "$5.50").returncode == 0
    expected = {"$schema": "x", "preset": "strict", "limits": {"session_usd": 5.5}}
    assert json.loads(dotfile.read_text()) == expected
    assert dotfile.stat().st_mode & 0o777 == 0o640


def test_the_published_schema_is_current_and_agrees_with_the_loader(home):
    script = [sys.executable, "-m", "scripts.generate_schema"]
    schema = json.loads(subprocess.run(script, cwd=REPO, capture_output=True, check=True).stdout)
    assert schema == json.loads((REPO / "config.schema.json").read_text())
    for config in (
        {"limits": {"session_usd": None}, "ceilings": {"step_usd": 1.5}, "mode": "observe"},
        {"prices": {"m": {"input": 1, "output": 2}}},
        {"prices": {"m": {"input": 1}}},
        {"limits": {"session_usd": -1}},
        {"mode": "on"},
        {"limit": {}},
    ):
        valid = jsonschema.Draft202012Validator(schema).is_valid(config)
        assert valid == (not load(home, json.dumps(config)).problems)
