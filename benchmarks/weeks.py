"""How early, and how rightly, the outlook says that a week will run out: seeded, made-up weeks.

Each person has a level of demand, around which weeks, days and hours vary. Work stops when the
week is spent. The forecast sees what the plugin would: whole percents, and this machine's use,
after each hour worked on this machine. Nobody heeds a warning, so that each can be judged.
"""

import random
from collections import Counter

from mcp_cost.clock import DAY_MS, HOUR_MS
from mcp_cost.features.pace import allowance, rhythm

PEOPLE, WEEKS, SEED = 100, 10, 2
HOURS, SIZE = 168, 1_000_000
MONDAY = 2900 * HOURS + 96  # In hours since the epoch.


def working_day(chance, first, last, amount):
    hours = range(first + chance.randint(-1, 1), last + chance.randint(-1, 1))
    amount *= varied(chance, 0.3) / len(hours)
    return {hour: amount * varied(chance, 0.5) for hour in hours}


def varied(chance, spread):
    """A factor whose mean is 1."""
    return chance.lognormvariate(-(spread**2) / 2, spread)


# Each gives a day's demand by hour, as shares of a usual week: on this machine, and on another.
def steady(chance, _):
    return working_day(chance, 9, 21, 1 / 7), {}


def bursty(chance, _):
    if chance.random() < 0.3:
        first = chance.randint(8, 16)
        return working_day(chance, first, first + 6, 0.75 / 7 / 0.3), {}
    return working_day(chance, 10, 18, 0.25 / 7 / 0.7), {}


def weekdays_only(chance, day):
    return working_day(chance, 9, 18, 1 / 5) if day < 5 else {}, {}


def two_machines(chance, day):
    office = working_day(chance, 9, 17, 0.65 / 5) if day < 5 else {}
    return office, working_day(chance, 19 if day < 5 else 11, 23, 0.35 / 7)


KINDS = {
    "Steady": steady,
    "Bursty": bursty,
    "Weekdays only": weekdays_only,
    "Two machines": two_machines,
}


class Plugin:
    """The product's own rules, with lists in place of the ledger."""

    def __init__(self):
        self.tokens, self.rises, self.this_week = {}, [], 0
        self.calibration = self.rhythm = self.learnt_on = None

    def work(self, hour, percent):
        self.tokens[hour] = round(percent * SIZE / 100)
        self.this_week += self.tokens[hour]

    def read(self, used, resets_ms, now_ms):
        reading = allowance.Reading("weekly", int(used), resets_ms, now_ms, "relay")
        if self.calibration and (rise := allowance.rise_between(self.calibration.anchor, reading)):
            self.rises.append(rise)
        self.calibration = allowance.learn(self.calibration, reading, self.this_week, void=False)

    def is_too_fast(self, used, resets_ms, now_ms):
        self.read(used, resets_ms, now_ms)
        if self.learnt_on != now_ms // DAY_MS:
            self.learnt_on = now_ms // DAY_MS
            self.rhythm = rhythm.learn(self.tokens, self.rises, self.calibration, now_ms, 0)
        out_ms = self.rhythm.runs_out_ms(int(used), resets_ms, now_ms)
        return self.rhythm.is_too_fast(out_ms, resets_ms, now_ms)


def weeks_of(chance, kind, weeks):
    """For each week: the hour in which it ran out, and that of each forecast's first warning."""
    level, first = 80 * chance.lognormvariate(0, 0.45), MONDAY + chance.randrange(HOURS)
    plan = [kind(chance, day % 7) for day in range(7 * weeks + 7)]
    plugin = Plugin()
    for start in range(first, first + weeks * HOURS, HOURS):
        demand, resets_ms = level * varied(chance, 0.2), (start + HOURS) * HOUR_MS
        used, ran_out, warned, plugin.this_week = 0, None, {}, 0
        for hour in range(start, start + HOURS):
            day, of_day = divmod(hour - MONDAY, 24)
            here, elsewhere = (demand * machine.get(of_day, 0) for machine in plan[day])
            used += here + elsewhere
            if used >= 100:
                ran_out = hour
                break
            if not here:
                continue
            plugin.read(used - here, resets_ms, hour * HOUR_MS)
            plugin.work(hour, here)
            if plugin.is_too_fast(used, resets_ms, (hour + 1) * HOUR_MS - 1):
                warned.setdefault("outlook", hour)
            if int(used) * HOURS / (hour + 1 - start) > 100:
                warned.setdefault("linear", hour)
        yield ran_out, warned


def tally(kind, people=PEOPLE, weeks=WEEKS, seed=SEED):
    chance, counts = random.Random(f"{seed} {kind.__name__}"), Counter()
    for _ in range(people):
        for ran_out, warned in weeks_of(chance, kind, weeks):
            counts["ran out" if ran_out else "lasted"] += 1
            for forecast, hour in warned.items():
                counts[forecast, "warned"] += 1
                counts[forecast, "false"] += not ran_out
                counts[forecast, "in time"] += bool(ran_out and ran_out - hour >= 24)
    return counts


def run():
    rows = [
        "| Weeks | Ran out | Forecast | Warned a day ahead | Warnings that were false "
        "| Lasting weeks warned |",
        "|---|---|---|---|---|---|",
    ]
    tallies = {name: tally(kind) for name, kind in KINDS.items()}
    for name, n in {**tallies, "All": sum(tallies.values(), Counter())}.items():
        lead = f"{name} | {n['ran out']:,} of {n['ran out'] + n['lasted']:,}"
        for forecast in ("outlook", "linear"):
            false = n[forecast, "false"]
            shares = (n[forecast, "in time"] / n["ran out"], false / n[forecast, "warned"])
            figures = " | ".join(f"{share:.0%}" for share in (*shares, false / n["lasted"]))
            rows.append(f"| {lead} | {forecast} | {figures} |")
            lead = "|"
    return "\n".join(rows)
