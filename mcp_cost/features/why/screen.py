"""An explanation as one screen of plain text, for the terminal and for Claude Code alike."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import tzinfo
from unicodedata import east_asian_width

from mcp_cost.features.why import causes, splits
from mcp_cost.features.why.change import Change
from mcp_cost.features.why.explanation import Explanation
from mcp_cost.money import show_usd
from mcp_cost.spend import words
from mcp_cost.spend.scope import Scope
from mcp_cost.text import plural, printable

MOST_CAUSES = 8
_BAR_CELLS = 24
_KINDS = {
    "cache_write_5m": "cache write, 5 minutes",
    "cache_write_1h": "cache write, 1 hour",
    "input": "uncached input",
    "unitemised": "counted, but not logged",
}


def render(found: Explanation, scope: Scope, tz: tzinfo | None, width: int) -> str:
    total = found.total
    ranked = sorted(total.by_kind.items(), key=lambda entry: -entry[1])
    by_kind = {_KINDS.get(kind, kind.replace("_", " ")): cost for kind, cost in ranked if cost}
    by_cause = named_causes(total.by_cause, MOST_CAUSES)
    longest = max(map(_cells, (*by_kind, *by_cause)), default=0)
    spent = show_usd(
        round(total.cost / words.CENT) * words.CENT if total.cost >= words.CENT else total.cost
    )
    head = f"{spent} in {plural(found.session_count, 'session')}, {words.covered(scope, tz)}."
    if found.week:
        share = words.percent(found.week.share(found.figures))
        head += f" That is an estimated {share} of a week's allowance."
    lines = _wrap(head, width)
    if found.change:
        lines += ["", *_change(found.change, total.cost, width)]
    lines += ["", "By kind of token", *_bars(by_kind, longest, width)]
    lines += ["", "By cause", *_bars(by_cause, longest, width)]
    lines += ["", "Sessions that cost most" if found.session_count > 1 else "The session"]
    projects = words.short_names(one.project for one in found.sessions)
    for one in found.sessions:
        name = f"{words.short_id(one.id)}  {projects[one.project]}  {one.title}".rstrip()
        lines += _item(one.cost, name, one.advice, width)
    if found.steps:
        whose = "Their" if found.session_count > 1 else "Its"
        lines += [
            "",
            *_wrap(f"{whose} costliest steps, with later reads of what each added", width),
        ]
    for step in found.steps:
        name = f"{words.short_id(step.session)}  step {step.number}, {words.moment(step.at_ms, tz)}"
        lines += _item(step.cost, name, step.advice, width)
    notes = [words.STEP_NOTE] if found.steps else []
    if not scope.since_ms and not scope.session:
        notes.append("With a period, such as `mcp-cost why week`, it also tells what changed.")
    notes += [*words.payer_note(found.figures), *words.price_notes(found.unpriced_models)]
    return "\n".join([*lines, "", *(line for note in notes for line in _wrap(note, width))])


def named_causes(by_cause: Mapping[str, int], most: int) -> dict[str, int]:
    """The largest causes by name, and the rest as one."""
    shown, others, rest = splits.largest(by_cause, most)
    named = splits.summed((printable(causes.label(c), 40), n) for c, n in shown.items())
    return {
        **{name: int(n) for name, n in named.items()},
        **({f"{others} more": rest} if others else {}),
    }


def _change(change: Change, cost: int, width: int) -> list[str]:
    usual = f"the average of {plural(change.periods, f'earlier {change.length}')}"
    usual = usual if change.periods > 1 else f"an earlier {change.length}"
    # From the rounded totals, so that every figure on the screen agrees with the others.
    earlier, cents = round(change.earlier / words.CENT), round(cost / words.CENT)
    more, costs = cents - earlier, {one: one.cost / words.CENT for one in change.reasons}
    how = f"{show_usd(abs(more) * words.CENT)} {'less' if more < 0 else 'more'} than"
    head = f"{how if more else 'The same as'} {usual}, {show_usd(earlier * words.CENT)}"
    lines = _wrap(head, width)
    for reason, amount in words.apportion(costs, more).items():
        signed = "+" * (amount > 0) + show_usd(amount * words.CENT)
        detail = f" ({reason.detail})" if reason.detail else ""
        text = _wrap(printable(reason.name + detail), width, " " * 13)
        lines += [f"{signed:>11}{text[0][11:]}", *text[1:]] if amount else []
    return lines


def _bars(costs: Mapping[str, int], longest: int, width: int) -> list[str]:
    total = sum(costs.values()) or 1
    room = max(0, min(_BAR_CELLS, width - longest - 20))
    lines = []
    for name, rounded in words.in_cents(costs).items():
        share = costs[name] / total
        if not rounded and share < 0.005:
            continue  # It would read as $0.00 and 0%.
        bar = " " * (longest - _cells(name) + 2) + "█" * round(share * room)
        lines.append(_cut(f"{show_usd(rounded):>11} {share:>4.0%}  {name}{bar}".rstrip(), width))
    return lines


def _item(cost: int, name: str, advice: str, width: int) -> list[str]:
    head = _cut(f"{show_usd(cost):>11}  {name}", width)
    return [head, *_wrap(printable(advice, 400), width, " " * 13)]


def _wrap(text: str, width: int, indent: str = "") -> list[str]:
    """By cells, which `textwrap` does not count, and the guard has no other library."""
    lines: list[str] = []
    for word in text.split():
        if lines and _cells(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(_cut(indent + word, width))
    return lines


def _cut(line: str, width: int) -> str:
    if _cells(line) <= width:
        return line
    while line and _cells(line) >= width:
        line = line[:-1]
    return f"{line}…"


def _cells(text: str) -> int:
    return sum(1 + (east_asian_width(character) in "WF") for character in text)
