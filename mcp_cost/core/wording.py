"""What a stop, a question or a wait says: why, the figures, and how to go on."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from mcp_cost import clock
from mcp_cost.core.estimate import Estimate
from mcp_cost.core.events import Abilities, Event
from mcp_cost.core.limits import AGENT, LIMITS, MONEY, SHARE, SPAWNS, WEEK_SHARE
from mcp_cost.core.periods import STEP, WINDOW
from mcp_cost.core.queue import STOP_HERE, Question
from mcp_cost.core.session import Session
from mcp_cost.core.standing import Fault, Gauge, need
from mcp_cost.core.step import Stop
from mcp_cost.money import USD, show_usd
from mcp_cost.text import plural

WAS_CUT = "The last answer was cut short to keep within it."
WAITING_FOR_AGENTS = "Near a limit: waiting for the subagents under way to finish"
NO_ROOM = "There is no room for this call within the session's limits."
WAITED_TOO_LONG = "Stopped: a request waited for as long as this app lets it. Send a new prompt."
NO_CREDITS = "Stopped before paid extra usage. Your next prompt asks again."
NO_LIMIT, SEND, AFRESH = "No limit for this step", "Send it anyway", "Start afresh"
COLD_CACHE, CREDITS, ON_ERROR = "cold_cache", "credits", "on_error"


def stop_for(
    breached: Sequence[Gauge], estimate: Estimate, session: Session, now_ms: int, agent: str
) -> Stop:
    can = session.can
    if breached[0].row.unit == SPAWNS:
        return _spawn_stop(breached[0])
    shared = [gauge for gauge in breached if gauge.row.scope != AGENT]
    if not shared:
        return _subagent_stop(breached[0], estimate, can)
    # The limit that takes longest to lift by itself is the one to act on.
    first, *others = sorted(shared, key=lambda g: (g.managed, _lifts_at(g, now_ms)), reverse=True)
    keys = tuple(gauge.key for gauge in (first, *others))
    lines = [f"{_heading(first, estimate)} {_reset(first, session, now_ms)}"]
    lines += [f"Also at the {g.row.title} limit: {standing(g, estimate)}." for g in others]
    if agent in session.tally.cuts:
        lines.append(WAS_CUT)
    lines += _if_only_too_long(first, estimate, can)
    if first.managed and not first.of_job:
        lines.append("Your administrator set this limit, so no command lifts it.")
    elif not first.managed:
        more = sensible_usd(shared, estimate)
        wanted = first.used + first.held + need(first, estimate)
        lasting = _round_up(first.row.from_units(max(2 * (first.limit or 0), wanted, 1)))
        raised = limit_command(can, first.key, str(lasting))
        lines.append(
            f"To go on, type /mcp-cost:extend {more} ({show_more(keys, more * USD)} more, "
            f"this session only) or {raised} (lasting)."
            if can.slash
            else f"To go on, run {raised} in a terminal, and start the session again."
        )
    resets = [gauge.resets_ms or 0 for gauge in shared]
    resets_ms = max(resets) if all(resets) else None
    return Stop(keys, "\n".join(lines), resets_ms, managed=first.managed, estimate=estimate)


def restated(stop: Stop, gauges: Sequence[Gauge], session: Session, now_ms: int) -> Stop:
    """With the figures as they are now. Requests that were in flight at a stop settle after it."""
    for gauge in gauges:
        if gauge.key == stop.keys[0] and stop.estimate and gauge.row.period != WINDOW:
            now = gauge._replace(held=gauge.reserved)
            first_line = f"{_heading(now, stop.estimate)} {_reset(now, session, now_ms)}"
            return stop._replace(text="\n".join([first_line, *stop.text.split("\n")[1:]]))
    return stop


def stop_at_fault(fault: Fault, choice: str, can: Abilities) -> Stop:
    return Stop((ON_ERROR, fault.key), blocked(fault.text, choice, can), managed=True)


def blocked(why: str, choice: str, can: Abilities) -> str:
    if choice == "block":
        return f'{why} Work is blocked because "on_error" is "block". `mcp-cost doctor` says more.'
    how = 'To go on unchecked instead, set "on_error" to "allow".'
    if can.attended:
        how = "Your next prompt " + ("asks again." if can.holds else "goes on unchecked.")
    return f"Stopped, because limits cannot be checked. {why} {how} `mcp-cost doctor` says more."


def about_fault(ticket: str, fault: Fault) -> Question:
    text = f"{fault.text} Go on, though your limits may not hold?"
    return Question(ticket, (), text, (STOP_HERE, "Go on unchecked"), about=fault.key)


def about_credits(ticket: str, fast: bool) -> Question:
    why = "Fast mode is not part of your plan" if fast else "Your plan's allowance is used up"
    text = f"{why}, so this is paid extra usage, under your dollar limits. Go on?"
    return Question(ticket, (), text, (STOP_HERE, "Go on, and pay"), about=CREDITS)


def about_cold_cache(ticket: str, estimate: Estimate) -> Question:
    text, about = f"{cold_cache(estimate)} Send it?", f"{COLD_CACHE}:{ticket}"
    return Question(ticket, (), text, (STOP_HERE, SEND, AFRESH), about=about)


def cold_cache(estimate: Estimate) -> str:
    cost = show_usd(estimate.certain)
    return f"The prompt cache is cold, so this prompt rewrites it for about {cost}."


def about_limit(
    event: Event, breached: Sequence[Gauge], estimate: Estimate, session: Session, now_ms: int
) -> Question:
    gauges = [gauge for gauge in breached if gauge.row.scope != AGENT]
    running = len(session.step.at_work(now_ms))
    amount = USD * sensible_usd(gauges, estimate, max(1, running))
    if event.agent in session.tally.cuts:  # Enough that the next answer is not cut too.
        amount = max(amount, USD * (estimate.bound(event.size.longest) // USD + 1))
    for gauge in gauges:
        if gauge.bound is not None and not gauge.row.is_whole:
            amount = min(amount, gauge.bound - max(gauge.limit or 0, gauge.used))
    keys = tuple(gauge.key for gauge in gauges)
    lines = [f"At the {g.row.title} limit: {standing(g, estimate)}." for g in gauges]
    lines += _if_only_too_long(gauges[0], estimate, session.can)
    working = plural(running, "subagent") if running else "the main conversation alone"
    lines.append(f"Running: {working}.")
    lines.append(f"Go on? To add another amount, type it in {unit_to_type(keys)}.")
    options = [STOP_HERE, f"Add {show_more(keys, amount)} and go on"]
    options += [] if any(gauge.bound is not None for gauge in gauges) else [NO_LIMIT]
    return Question(event.ticket, keys, "\n".join(lines), tuple(options), amount)


def _if_only_too_long(gauge: Gauge, estimate: Estimate, can: Abilities) -> list[str]:
    """For a request that is refused because its longest answer cannot be shortened."""
    fits = gauge.used + gauge.held + need(gauge, estimate._replace(fixed=0)) <= (gauge.limit or 0)
    text = f"Its answer cannot be shortened here, so all {estimate.fixed:,} tokens must fit."
    return [f"{text} {can.shorter}".strip()] if estimate.fixed and fits else []


def how_held(can: Abilities, *, worst_case: bool = True) -> str:
    """How well limits hold, in one line."""
    if not can.gates:
        return "checked between tool calls; one response can pass a limit"
    if not worst_case:
        return 'every request is checked; as "worst_case" is false, one response can pass a limit'
    if can.shortens:
        return "every request is checked, and shortened to fit; a limit is a ceiling"
    return (
        "every request is checked, and a limit is a ceiling; answers cannot be shortened, so work "
        "stops when a longest answer no longer fits"
    )


def limit_command(can: Abilities, key: str, value: str = "N") -> str:
    if key in LIMITS and (row := LIMITS[key]).budget:
        return f"`mcp-cost budget set {row.budget} --{row.period}-usd {value}`"
    return f"/mcp-cost:limit {key} {value}" if can.slash else f"`mcp-cost limit {key} {value}`"


def sensible_usd(gauges: Sequence[Gauge], estimate: Estimate, loops: int = 1) -> int:
    """A quarter of the limit more, or enough for each running loop's next two requests."""
    amounts = [gauge for gauge in gauges if not gauge.row.is_whole]
    quarter = max(((gauge.limit or 0) / 4 for gauge in amounts), default=0)
    likely = estimate.likely if _in_dollars([gauge.key for gauge in gauges]) else 0
    each = max([likely, *(need(gauge, estimate) for gauge in amounts)])
    # Only one of them need hold its worst case, as the rest can wait.
    return _round_up(max(each + (2 * loops - 1) * (likely or each), quarter, USD) / USD)


def show_more(keys: Collection[str], amount: int) -> str:
    """One number is added to every limit in the way: dollars, or percent of the week."""
    shown = [show_usd(amount).removesuffix(".00")] if _in_dollars(keys) else []
    shown += [f"{LIMITS[WEEK_SHARE].show(amount)} of the week"] if WEEK_SHARE in keys else []
    return " and ".join(shown)


def unit_to_type(keys: Collection[str]) -> str:
    return "dollars" if _in_dollars(keys) else "percent"


def _in_dollars(keys: Collection[str]) -> bool:
    return set(keys) != {WEEK_SHARE}


def for_parent(stop: Stop, agent: str, can: Abilities) -> str:
    """What a subagent that was cut short hands back in place of its result."""
    how = f" with {can.resumes_with} to {agent}" if can.resumes_with else ""
    return (
        f"{stop.text.splitlines()[0]}\nThis subagent has not finished, and its work is kept. "
        f"Once the user goes on, resume it{how}; do not start it afresh."
    )


def waiting_for_holds(count: int) -> str:
    return f"Near a limit: waiting for {plural(count, 'request')} under way to finish"


def waiting_for_rate(gauge: Gauge, left_ms: int) -> str:
    seconds = math.ceil(left_ms / 1000)
    wait = f"{seconds}s" if seconds < 90 else clock.show_duration(left_ms)
    return f"At the rate limit of {gauge.row.show(gauge.limit or 0)}: waiting about {wait}"


def standing(gauge: Gauge, estimate: Estimate) -> str:
    row, limit, needed = gauge.row, gauge.limit or 0, need(gauge, estimate)
    text = f"{row.show(gauge.used)} of {row.show(limit)}"
    text += " spent" if row.unit == MONEY else " used"
    if row.unit == SHARE:
        text = f"{row.show(gauge.used)} of your week used, of {row.show(limit)} allowed"
    if gauge.used >= limit:
        return text
    if row.unit != MONEY:
        return f"{text}, and the next response would take about {row.show(needed)}"
    if gauge.held:
        text += f", {show_usd(gauge.held)} held for work under way"
    if row.period != WINDOW and gauge.used + gauge.held + estimate.likely <= limit:
        return f"{text}, and the next request could cost up to {show_usd(needed)}"
    return f"{text}, and the next request would cost about {show_usd(estimate.likely)}"


def _heading(gauge: Gauge, estimate: Estimate) -> str:
    title = "job's" if gauge.of_job else gauge.row.title
    return f"Stopped at the {title} limit: {standing(gauge, estimate)}."


def _spawn_stop(gauge: Gauge) -> Stop:
    text = (
        f"This step has started {gauge.used} subagents, and the limit is {gauge.limit}. "
        "Do the remaining work without new ones."
    )
    return Stop((gauge.key,), text, alone=True, managed=gauge.managed)


def _subagent_stop(gauge: Gauge, estimate: Estimate, can: Abilities) -> Stop:
    text = (
        f"Stopped one subagent at the subagent limit: {standing(gauge, estimate)}. "
        "Its work is unfinished. Do the rest directly, or give a new subagent a smaller task."
    )
    if not gauge.managed:
        text += f" The user can allow more with {limit_command(can, gauge.key)}."
    return Stop((gauge.key,), text, alone=True, managed=gauge.managed)


def _reset(gauge: Gauge, session: Session, now_ms: int) -> str:
    if gauge.of_job:
        return "Only a new job, with a higher --usd, can go further."
    if gauge.resets_ms:
        word = "by" if gauge.row.period == WINDOW else "at"
        return (
            f"It resets {word} {clock.show_moment(gauge.resets_ms, now_ms, session.settings.zone)}."
        )
    if gauge.row.period == STEP:
        return "It resets with your next prompt."
    return f"It resets with a new session{' (/clear)' * session.can.slash}."


def _lifts_at(gauge: Gauge, now_ms: int) -> int:
    if gauge.row.period == STEP:
        return 0
    return gauge.resets_ms or now_ms + 5 * clock.MINUTE_MS + 1


def _round_up(amount: float) -> int:
    """To a figure a person would type: two significant digits at most."""
    step = 10 ** max(0, len(str(math.ceil(amount))) - 2)
    return int(math.ceil(amount / step) * step)
