"""What only Codex's history has: an older format, replays, archives, tiers and an allowance."""

import json
import shutil

import pytest
import zstandard

from mcp_cost import clock
from mcp_cost.apps import reading
from mcp_cost.ledger import sessions
from tests.support.home import DATA, SHARED

DAY_MS = clock.parse_iso("2026-04-11")


def made(second, n=0):
    """An id that begins with its time, as Codex makes them."""
    digits = f"{DAY_MS + second * 1000:012x}"
    return f"{digits[:8]}-{digits[8:]}-7000-8000-{n:012}"


def meta(thread, **more):
    return "session_meta", {"id": thread, "cwd": "/shop", "cli_version": "0.118.0", **more}


def turn(name=None, model="gpt-5.4"):
    return "turn_context", {"turn_id": name, "model": model}


def counted(total, last, limits=None):
    usage = {"total": {"input_tokens": total}, "last": {"input_tokens": last}}
    info = {f"{name}_token_usage": {**given, "output_tokens": 0} for name, given in usage.items()}
    return "event_msg", {"type": "token_count", "info": info, "rate_limits": limits}


def recorded(name, tokens):
    return "token_usage_record", {"response_id": name, "usage": {"input_tokens": tokens}}


def write(home, thread, *timed):
    """Each of `timed` is a second of the day, and the lines written in it."""
    path = home.root / f"home/.codex/sessions/2026/04/11/rollout-{thread}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        for second, *lines in timed:
            for kind, payload in lines:
                at = clock.iso(DAY_MS + second * 1000)
                print(json.dumps({"timestamp": at, "type": kind, "payload": payload}), file=file)
    home.scan()


def booked(home, fields="input"):
    return home.db.execute(f"SELECT {fields} FROM charges ORDER BY at_ms, agent").fetchall()


@pytest.mark.parametrize("fork_first", [False, True])
@pytest.mark.parametrize("turns", [(made(1), made(50, 1)), ("a" * 20, "b" * 20), (None, None)])
def test_a_forks_replay_stays_its_parents_and_keeps_its_time(home, turns, fork_first):
    parent, fork = made(0), made(50)
    past = (meta(parent), turn(turns[0]), counted(100, 100), counted(100, 100))
    opening = (meta(fork, forked_from_id=parent), *past, turn(turns[1]), counted(100, 100))
    files = [(parent, (1, *past)), (fork, (50, *opening), (60, counted(250, 150)))]
    for file in reversed(files) if fork_first else files:
        write(home, *file)
    expected = [(parent, 100, 1), (fork, 150, 60)]
    assert booked(home, f"session, input, (at_ms - {DAY_MS}) / 1000") == expected


def test_two_subagents_with_equal_totals_both_count(home):
    parent = made(0)
    source = {"subagent": {"thread_spawn": {"parent_thread_id": parent}}}
    for n in (1, 2):
        opening = (meta(made(5, n), forked_from_id=parent, source=source), turn(made(6, n)))
        write(home, made(5, n), (6, *opening), (9, counted(100, 100)))
    assert booked(home, "session, agent") == [(parent, made(5, 1)), (parent, made(5, 2))]


def test_a_thread_that_goes_from_one_format_to_the_other_and_back(home):
    write(home, made(0), (0, meta(made(0)), turn(made(1)), counted(100, 100)))
    write(home, made(0), (10, counted(100, 100), recorded("resp_1", 200)))
    write(home, made(0), (11, counted(300, 200), recorded("resp_1", 300), counted(600, 300)))
    write(home, made(0), (20, counted(1000, 400)))
    assert booked(home) == [(100,), (200,), (300,), (400,)]


def test_a_newer_fork_does_not_count_the_total_that_it_starts_at(home):
    opening = meta(made(5), forked_from_id=made(0), cli_version="0.177.3")
    write(home, made(5), (5, opening, turn(made(6)), counted(100, 100)))
    write(home, made(5), (9, recorded("resp_1", 200), counted(300, 200)))
    assert booked(home) == [(200,)]


def test_a_tier_prices_only_what_follows_it(home):
    write(home, made(0), (0, meta(made(0)), turn(model="gpt-6.2-astra")))
    for second, tier in enumerate([None, "priority", "ultrafast", None]):
        settings = {"type": "thread_settings_applied", "thread_settings": {"service_tier": tier}}
        write(home, made(0), (second, ("event_msg", settings), recorded("", 100_000)))
    assert booked(home, "cost / 1e8") == [(0.8,), (1.6,), (2.4,), (0.8,)]


def test_the_allowance_tells_who_paid_and_is_kept_for_pace(home):
    resets = DAY_MS // 1000 + 3600

    def limits(used, **more):
        window = {"used_percent": used, "window_minutes": 299, "resets_at": resets}
        return {"primary": window, "credits": {"has_credits": True}, **more}

    write(home, made(0), (0, meta(made(0)), turn()))
    given = [{"primary": None}, {"plan_type": "team"}, limits(100), limits(3, limit_id="spark")]
    for n, each in enumerate(given[:2], 1):  # Read while the tools run, and again afterwards.
        write(home, made(0), (n, recorded("", 1)))
        assert len(booked(home)) == n
        write(home, made(0), (n, counted(n, 1, each)))
    for n, each in enumerate(given[2:], 3):
        write(home, made(0), (n, recorded("", 1), counted(n, 1, each)))
    assert booked(home, "payer") == [("unknown",), ("plan",), ("credits",), ("plan",)]
    (kept,) = sessions.allowances(home.db, "codex")
    assert (kept.used, kept.minutes, kept.resets_ms) == (100, 300, resets * 1000)


@pytest.mark.parametrize("read_before", [False, True])
def test_a_compressed_archive_counts_once(home, read_before):
    folder = shutil.copytree(DATA / "apps/codex/plain", home.root / "home/.codex")
    (path,) = folder.rglob("*.jsonl")
    if read_before:
        home.scan()
    archive, data = folder / "archived_sessions", path.read_bytes()
    archive.mkdir()
    frames = zstandard.compress(data[:5000]) + zstandard.compress(data[5000:])
    (archive / f"{path.name}.zst").write_bytes(frames)
    (archive / "damaged.jsonl.zst").write_bytes(b"not compressed")
    path.unlink()
    home.scan()
    assert booked(home, "output") == [(120,), (230,), (340,)]
    assert reading.history_of("codex", home.env).title(path.stem[-36:], "") == "go"


def test_the_last_name_given_to_a_thread_is_its_title(home):
    write(home, made(0), (0, meta(made(0))))
    names = [json.dumps({"id": made(0), "thread_name": name}) for name in ("Old", "New\x1b\nname")]
    (home.root / "home/.codex/session_index.jsonl").write_text("\n".join(names))
    assert reading.history_of("codex", home.env).title(made(0), "") == "New name"


@pytest.mark.skipif(not SHARED.is_dir(), reason="the published sessions are not here")
def test_published_sessions_are_exact(home):
    folder = home.root / "home/.codex"
    shutil.unpack_archive(SHARED / "data/real/codex-sessions.tar.xz", folder)
    home.scan()
    expected = json.loads((folder / "expected.json").read_text())
    sums = ", ".join(f"sum({name})" for name in expected)
    assert booked(home, f"{sums}, min(priced)") == [(*expected.values(), 1)]
