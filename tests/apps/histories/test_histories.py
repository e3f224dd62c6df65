"""Codex, Gemini CLI and OpenCode: histories that the real apps wrote, against what was served."""

import json
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from mcp_cost.apps import reading
from mcp_cost.ledger import scan
from tests.support.home import DATA

FOLDERS = {"codex": ".codex", "gemini": ".gemini", "opencode": ".local/share/opencode"}
TRUTH = {
    (app, case): [request for request in served if request["script"] != "side"]
    for app in FOLDERS
    for case, served in json.loads((DATA / f"apps/{app}/truth.json").read_text())["cases"].items()
}


def put(home, app, case, folder=None):
    folder = shutil.copytree(
        DATA / "apps" / app / case, home.root / "home" / (folder or FOLDERS[app])
    )
    if app == "opencode":
        with closing(sqlite3.connect(folder / "opencode.db")) as db:
            db.executescript((folder / "opencode.sql").read_text())
    return folder


def booked(home):
    home.scan()
    query = """SELECT model, input + cache_write_5m, cache_read, cache_write_5m, output,
        agent != '' FROM charges WHERE priced"""
    return sorted(home.db.execute(query))


def served(app, case):
    return sorted(
        (
            r["model"],
            r["input"] + r["cache_write"],
            r["cached"],
            r["cache_write"],
            r["output"] + r["reasoning"],
            r["script"] == "worker",
        )
        for r in TRUTH[app, case]
    )


@pytest.mark.parametrize(("app", "case"), TRUTH)
def test_every_request_is_booked_as_it_was_served(home, app, case):
    put(home, app, case)
    assert booked(home) == served(app, case)
    place = home.db.execute("SELECT DISTINCT app, project, payer, limited FROM charges").fetchall()
    assert place == [(app, "/home/dev/project", "unknown", 0)]
    history = reading.history_of(app, home.env)
    assert scan.unread(home.db, history, history.files()) == []


@pytest.mark.parametrize(("app", "case"), [key for key in TRUTH if key[0] != "opencode"])
def test_a_file_that_grows_in_any_pieces_gives_the_same(home, app, case):
    dice = random.Random(case)
    rest = {path: path.read_bytes() for path in sorted(put(home, app, case).rglob("*.jsonl"))}
    for path in rest:
        path.write_bytes(b"")
    while waiting := [path for path in rest if rest[path]]:
        path, size = dice.choice(waiting), dice.randint(1, 2500)
        with path.open("ab") as file:
            file.write(rest[path][:size])
        rest[path] = rest[path][size:]
        home.scan()
    assert booked(home) == served(app, case)


@pytest.mark.parametrize("app", ["codex", "gemini"])
def test_damaged_lines_lose_nothing_else(home, app):
    for path in put(home, app, "plain").rglob("*.jsonl"):
        lines = path.read_bytes().splitlines()
        torn = [line[:90] + line if b'okens"' in line else line for line in lines]
        path.write_bytes(b"\xef\xbb\xbf" + b"\r\n\0\xff\n[1]\n".join(torn))
    assert booked(home) == served(app, "plain")


@pytest.mark.parametrize("app", ["codex", "gemini"])
def test_no_value_in_any_field_stops_a_scan(home, app):
    dice, odd = random.Random(app), [None, -1, 1e99, 10**30, "", "\ud800", [], {}, [{}], True]

    def spoiled(value):
        if dice.random() < 0.06:
            return dice.choice(odd)
        return {k: spoiled(v) for k, v in value.items()} if isinstance(value, dict) else value

    for path in list(put(home, app, "branched").rglob("*.jsonl")):
        records = [json.loads(line) for line in path.read_bytes().splitlines()]
        for n in range(15):
            lines = (json.dumps(spoiled(record)) + "\n" for record in records)
            path.with_name(f"{n}-{path.name}").write_text("".join(lines))
    assert len(booked(home)) >= len(served(app, "branched"))


@pytest.mark.parametrize(
    ("app", "variable", "value", "folder"),
    [
        ("codex", "CODEX_HOME", "else [where]", "else [where]"),
        ("gemini", "GEMINI_CLI_HOME", "else [where]", "else [where]/.gemini"),
        ("gemini", "SANDBOX", "", ".cache/.gemini"),
        ("opencode", "XDG_DATA_HOME", "50% ?#[x]", "50% ?#[x]/opencode"),
        ("opencode", "OPENCODE_DB", "mine/opencode.db", "mine"),
    ],
)
def test_each_apps_own_variable_moves_its_history(home, app, variable, value, folder):
    put(home, app, "plain", folder)
    home.env[variable] = str(home.root / "home" / value)
    assert booked(home) == served(app, "plain")


@pytest.mark.parametrize(("app", "title"), [("codex", "go"), ("gemini", "go"), ("opencode", "ok")])
def test_a_session_has_a_title_and_its_subagents_requests(home, app, title):
    put(home, app, "branched")
    home.scan()
    ((session,),) = home.db.execute("SELECT DISTINCT session FROM charges WHERE agent != ''")
    history = reading.history_of(app, home.env)
    main = next((path for path in history.files() if session[-8:] + "." in path), "")
    main = main or next((path for path in history.files() if session[:8] + "." in path), "")
    for transcript in ("", main):
        assert history.title(session, transcript) == title
        assert len([*history.of_session(session, transcript)]) == (1 if app == "opencode" else 2)


def test_gemini_counts_a_whole_document_once_though_a_resume_copies_it(home):
    (path,) = put(home, "gemini", "plain").rglob("*.jsonl")
    head, *rest = map(json.loads, path.read_text().splitlines())
    messages = {record["id"]: record for record in rest if "id" in record}
    document, lines = (
        json.dumps({**head, "messages": [*messages.values()]}, indent=2),
        path.read_text(),
    )
    path.unlink()
    path.with_suffix(".json").write_text(document[:-50])
    assert booked(home) == []
    path.with_suffix(".json").write_text(document)
    assert booked(home) == served("gemini", "plain")
    path.write_text(lines + json.dumps({"$rewindTo": next(iter(messages))}) + "\n")
    assert booked(home) == served("gemini", "plain")
