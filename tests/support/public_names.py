"""List every name that a program could rely on. Run as a module, it prints them for a release:

python -m tests.support.public_names > tests/data/public-names-1.txt
"""

import json
import os
import tempfile

import click
from click.testing import CliRunner

from mcp_cost import clock
from mcp_cost.cli.app import cli
from tests.support import lines
from tests.support.home import REPO, Home
from tests.support.relay import Relay

WITH_JSON = (
    *("status", "check", "log", "doctor", "replay", "suggest", "pace", "prices", "report"),
    *(f"report --by {way}" for way in ("session", "project", "model", "day")),
)


def of(home):
    names = {*_commands("mcp-cost", cli), *_fields(home), *_tools(home)}
    names.update(_leaves("config", json.loads((REPO / "config.schema.json").read_text()), _schema))
    names.update(f"skill {path.name}" for path in (REPO / "skills").iterdir())
    return names | {f"agent {path.stem}" for path in (REPO / "agents").iterdir()}


def _commands(name, command):
    yield name
    for option in command.params:
        for flag in (*option.opts, *option.secondary_opts):
            yield f"{name} {flag}"
            yield from (f"{name} {flag}={value}" for value in getattr(option.type, "choices", ()))
    if isinstance(command, click.Group):
        for inner in command.list_commands(None):
            yield from _commands(f"{name} {inner}", command.get_command(None, inner))


def _fields(home):
    home.limit(session_usd=1)
    now_ms = clock.now_ms()
    for n in range(12):
        place = {"session": f"past-{n}"}
        at_ms = now_ms - n * clock.DAY_MS - 9000
        home.append(lines.prompt(at_ms, **place), lines.response(2, at_ms, **place), **place)
    Relay(home, now_ms=now_ms - 5000).spend_until_stopped(0.4)
    for command in WITH_JSON:
        printed = CliRunner(env=home.env).invoke(cli, [*command.split(), "--json"]).stdout
        yield from _leaves(f"{command} --json", json.loads(printed), lambda *_: ())


def _tools(home):
    for tool in home.mcp(lambda client: client.list_tools()).tools:
        yield f"tool {tool.name}"
        yield from _leaves(f"tool {tool.name} takes", tool.input_schema, _schema)
        yield from _leaves(f"tool {tool.name} gives", tool.output_schema, _schema)
        yield f"tool {tool.name} requires {sorted(tool.input_schema.get('required', []))}"


def _schema(path, value):
    return [f"{path}={value}"] if path.endswith((".type", ".enum", ".const")) else []


def _leaves(path, value, leaf):
    if isinstance(value, dict):
        for key, inner in value.items():
            if leaf is not _schema or path.endswith(".properties"):
                yield f"{path}.{key}"
            yield from _leaves(f"{path}.{key}", inner, leaf)
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(path, inner, leaf)
    else:
        yield from leaf(path, value)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print("\n".join(sorted(of(Home(folder)))))
