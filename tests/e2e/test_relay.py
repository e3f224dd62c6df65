"""What the relay does to save time changes nothing else: asking early, and reading ahead."""

import json
import shutil

import pytest

from tests.support import rig
from tests.support.home import REPO
from tests.support.uneven import OPUS, reply, spent, work

HOLDS = (
    "python3 -c \"import sqlite3; db = sqlite3.connect('$CLAUDE_CONFIG_DIR/mcp-cost/ledger.db'); "
    "print(len(db.execute('SELECT * FROM holds').fetchall()))\""
)


def beneath(home, other, scenario, **options):
    """Run with another plugin, whose hooks are called before ours."""
    return home.claude(scenario, "--plugin-dir", REPO, plugin_dir=other, **options)


def at_fourth_step(code):
    body = f"if (e.index === 3) {{ {code} }}; return yield* next(e)"
    return f"on('turn.step', async function* ($, e, next) {{ {body} }})"


def before_each_exchange(plugin, line):
    worker = plugin / "mcp_cost/apps/claude_code/worker.py"
    worker.write_text(worker.read_text().replace("del line\n", f"del line\n        {line}\n"))


@pytest.mark.thorough
def test_the_early_answer_is_the_only_one_that_a_request_needs(home, plugin):
    log = home.root / "events"
    before_each_exchange(plugin, f"print(json.dumps(given), file=open({str(log)!r}, 'a'))")
    run = home.claude({"main": work(20)}, plugin_dir=plugin, model=OPUS)
    events = [json.loads(line) for line in log.read_text().splitlines()]
    early = {event["ticket"] for event in events if event.get("early")}
    answered = {event["ticket"] for event in events if event.get("response")}
    assert len(early) == 20
    assert len(early & answered) > 10  # On a busy machine some go stale, and are put again.
    assert home.ledger_usd() == pytest.approx(spent(run), abs=0.0001)


def test_a_request_that_moves_to_a_dearer_model_is_weighed_again(home):
    home.limit(session_usd=1)
    other = home.other_plugin(at_fourth_step(f"e = {{ ...e, model: '{OPUS}' }}"))
    scenario = {"main": [*work(3), reply("long", out=128_000)]}
    run = beneath(home, other, scenario, model="claude-haiku-4-5")
    assert run.requests[3]["model"] == OPUS
    assert 0.8 < spent(run) <= 1


@pytest.mark.thorough
def test_a_request_that_comes_late_is_weighed_again(home):
    home.limit(session_usd=50)
    tighten = f"""sleep 0.5; sed -i s/50/0.01/ {home.state}/config.json"""
    other = home.other_plugin(at_fourth_step(f"await $.process.run(['sh', '-c', '{tighten}'])"))
    run = beneath(home, other, {"main": work(6)}, model=OPUS)
    assert (len(run.requests), "Stopped at" in run.result["result"]) == (3, True)


@pytest.mark.thorough
def test_a_compaction_does_not_wait_for_the_request_that_follows_it(home):
    home.limit(session_usd=4.5)  # Room for one longest answer, not two.
    full = reply(rig.bash("true"), read=180_000)
    scenario = {"main": [*work(3), full, reply("finished")], "compact": [reply("summary")]}
    env = {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "200000"}
    run = home.claude(scenario, model=OPUS, env=env, timeout=60)
    assert (run.scripts[-2:], run.result["result"]) == (["compact", "main"], "finished")


@pytest.mark.thorough
def test_money_held_for_a_request_that_never_comes_is_given_back(home):
    stop = {"type": "command", "command": """echo '{"continue": false, "stopReason": "halted"}'"""}
    poll = f"for n in $(seq 40); do sleep 0.5; [ $({HOLDS} | tee held) = 0 ] && break; done"
    run = home.claude(
        {"main": work(3)},
        model=OPUS,
        settings={"hooks": {"PostToolBatch": [{"hooks": [stop]}]}},
        steps=[{"say": "go"}, {"wait": "halted"}, {"sh": poll}],
    )
    assert (run.scripts.count("main"), (home.project / "held").read_text()) == (1, "0\n")


def test_a_worker_that_fails_on_the_early_question_stops_the_work(home, plugin):
    before_each_exchange(plugin, "assert not given.get('early')")
    run = home.claude({"main": work(3)}, plugin_dir=plugin, model=OPUS)
    assert (len(run.requests), "stopped answering" in run.result["result"]) == (1, True)


def test_a_slow_response_uses_none_of_the_hooks_time(home):
    """Claude Code drops a hook that has run for 10 seconds, and many answers take longer."""
    step = """async function* ($, e, next) {
      const result = yield* untouched($, 't', next(e))
      await $.fs.write('used', String(next.budget.ms - next.budget.remainingMs))
      return result
    }"""
    other = home.other_plugin(
        f"on('turn.step', {step})", imports="import { untouched } from './stream.js'"
    )
    for name in ("stream.js", "pipe.js", "clip.js", "save.js"):
        shutil.copy(REPO / "hooks" / name, other / "hooks")
    run = home.claude({"main": [rig.turn("one", "two", "three", delay=2)]}, plugin_dir=other)
    assert run.result["result"] == "onetwothree"
    assert float((home.project / "used").read_text()) < 2000  # Of 4,000 spent waiting.


@pytest.mark.thorough
def test_a_response_that_another_plugin_breaks_off_is_hung_up_on(home):
    step = """async function* ($, e, next) {
      for await (const chunk of next(e)) if (chunk.kind === 'text') break
      yield { kind: 'text', index: 0, text: 'enough' }
      return { ...e, answer: 'enough', toolUses: [], usage: null, stopReason: 'end_turn' }
    }"""
    linger = "async ($, e, next) => (await $.process.run(['sleep', '5']), next(e))"
    other = home.other_plugin(f"on('turn.step', {step}); on('turn.complete', {linger})")
    run = beneath(home, other, {"main": [rig.turn(*"abcdefgh", delay=0.5)]})
    assert (run.result["result"], run.requests[0]["complete"]) == ("enough", False)
