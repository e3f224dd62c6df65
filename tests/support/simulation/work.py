"""What a seed stands for: some sessions, their loops, and each request's true size."""

import math
import random
from typing import NamedTuple

# The last has a thinking budget, so it cannot be capped.
MODELS = ["claude-opus-5-5"] * 5 + ["claude-sonnet-5"] * 3 + ["claude-haiku-4-5"]
OWN_MAXIMUM = {"claude-opus-5-5": 128_000, "claude-sonnet-5": 64_000, "claude-haiku-4-5": 32_000}
MOST_LOOPS = 50


class Turn(NamedTuple):
    output: int  # The answer's length, if nothing cuts it.
    result: int  # Tokens that its tool calls bring back,
    pause_ms: int  # and how long they take.
    misses: bool = False  # The cache misses, and nothing foretells it.


class Loop(NamedTuple):
    agent: str
    model: str
    prefix: int  # System prompt, tools and memory files.
    brief: int
    turns: list[Turn]


class Job(NamedTuple):
    """One session. Its subagents all start after the main loop's first answer."""

    name: str
    begins_ms: int
    loops: list[Loop]
    killed_ms: int | None
    shortens: bool = True  # False under an organisation's policy.


class Work(NamedTuple):
    limits: dict[str, float]
    jobs: list[Job]


def work_of(seed, most_loops=MOST_LOOPS, most_sessions=4):
    dice = random.Random(seed)
    loops = round(_between(dice, 1, most_loops + 0.49))
    sessions = dice.randint(1, min(most_sessions, loops))
    owners = [*range(sessions), *(dice.randrange(sessions) for _ in range(loops - sessions))]
    jobs = [_job(dice, f"session-{n}", owners.count(n)) for n in range(sessions)]
    limits = {"day_usd": round(_between(dice, 0.3, 1.5) * max(1, 0.5 * loops), 2)}
    if dice.random() < 0.3:
        limits["session_usd"] = round(limits["day_usd"] * dice.uniform(0.3, 1), 2)
    if dice.random() < 0.2:
        limits["rate_usd_per_min"] = round(limits["day_usd"] * dice.uniform(0.03, 0.2), 2)
    return Work(limits, jobs)


def _job(dice, name, loops):
    prefix = dice.randint(8_000, 35_000)
    main = Loop("", dice.choice(MODELS), prefix, _size(dice, 100, 5_000), _turns(dice))
    # Some kinds of subagent have every tool, and some only a few.
    kinds = [round(prefix * dice.uniform(0.3, 1)) for _ in range(2)]
    agents = [
        Loop(
            f"a{n}", dice.choice(MODELS), dice.choice(kinds), _size(dice, 300, 5_000), _turns(dice)
        )
        for n in range(1, loops)
    ]
    begins_ms = dice.randint(0, 20_000)
    killed_ms = begins_ms + dice.randint(1, 30_000) if dice.random() < 0.15 else None
    return Job(name, begins_ms, [main, *agents], killed_ms, dice.random() > 0.2)


def _turns(dice):
    return [
        Turn(
            round(_between(dice, 8_000, 128_000))
            if dice.random() < 0.06
            else _size(dice, 300, 8_000),
            _size(dice, 500, 30_000),
            400_000 if dice.random() < 0.02 else dice.randint(10, 3_000),
            dice.random() < 0.05,
        )
        for _ in range(dice.randint(2, 10))
    ]


def _size(dice, usual, most):
    return min(most, 1 + round(dice.lognormvariate(math.log(usual), 1.3)))


def _between(dice, least, most):
    return math.exp(dice.uniform(math.log(least), math.log(most)))
