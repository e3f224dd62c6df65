"""Run every benchmark, or those named: `python -m benchmarks [stops] [turn] ...`."""

import sys

from benchmarks import (
    app_history,
    app_turn,
    history,
    jobs,
    ladder,
    proxy,
    reports,
    save,
    stops,
    team,
    turn,
    weeks,
)

BENCHMARKS = {
    "stops": stops.run,
    "ladder": ladder.run,
    "turn": turn.run,
    "app_turn": app_turn.run,
    "history": history.table,
    "app_history": app_history.table,
    "reports": reports.table,
    "save": save.run,
    "team": team.run,
    "jobs": jobs.run,
    "proxy": proxy.run,
    "weeks": weeks.run,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"There is no benchmark {unknown.pop()!r}. Choose from {', '.join(BENCHMARKS)}.")
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"## {name}\n\n{BENCHMARKS[name]()}\n", flush=True)
