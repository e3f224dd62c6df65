"""What holds for every command."""

import csv
import io
import os
import subprocess
import sys

import click
import pytest

from mcp_cost.cli.app import COMMANDS, cli
from mcp_cost.errors import UserError
from tests.support.lines import response


def every_command(group=cli, path=()):
    for name in group.list_commands(None):
        found = group.get_command(None, name)
        yield (*path, name), found
        if isinstance(found, click.Group):
            yield from every_command(found, (*path, name))


def test_no_command_drops_a_repeated_option(command):
    tried = 0
    for path, found in every_command():
        for option in found.params:
            if isinstance(option, click.Option) and not option.is_flag and not option.multiple:
                flag, tried = option.opts[-1], tried + 1
                with pytest.raises(UserError, match=f"{flag} was given more than once"):
                    command(*path, flag, "1", f"{flag}=2")
    assert tried > 40
    assert command("report", "--json", "--json")["rows"] == []


def test_help_lists_each_command_once_under_a_job(command):
    listed = command("--help").partition("See where the money went:\n")[2]
    names = [line.split()[0] for line in listed.splitlines() if line[:2] == "  " and line[2] != " "]
    assert (names[0], sorted(names)) == ("report", sorted(COMMANDS))


def test_a_mistyped_command_gets_the_nearest(home):
    assert "Did you mean report?" in home.cli("reprot").stderr


def test_every_command_that_looks_back_takes_the_same_periods(home, command):
    home.append(response(1))
    for name in ("report", "why", "save", "replay", "suggest"):
        for period in (["last-week"], ["--since", "last-month", "--until", "month"]):
            assert command(name, *period, "--json")
        with pytest.raises(UserError, match="last-week"):
            command(name, "fortnight")


def test_on_an_old_code_page_drawings_are_plain_and_csv_keeps_its_names(home):
    home.append(response(1, cwd="/work/Łódź/日本語"))

    def printed(*arguments):
        env = {**os.environ, **home.env, "PYTHONIOENCODING": "cp1252"}
        line = [sys.executable, "-m", "mcp_cost", *arguments]
        return subprocess.run(line, env=env, capture_output=True, check=True).stdout

    table = printed("report", "--by", "project").decode("cp1252")
    assert "\n-----" in table
    assert "/work/?ódz/???" in table
    assert b"####" in printed("why")
    data = printed("report", "--by", "project", "--csv")
    assert data.startswith(b"\xef\xbb\xbf")
    (row,) = csv.DictReader(io.StringIO(data.decode("utf-8-sig")))
    assert row["project"] == "/work/Łódź/日本語"
