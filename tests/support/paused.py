"""Sessions with pauses, billed by the prompt cache's rules without any of the product's code."""

from tests.support import lines, rig

OPUS = "claude-opus-5-5"
# Dollars for a million tokens.
OUTPUT, READ, WRITE = 20, 0.2, {300: 5, 3600: 8}
REFRESH_AFTER = {300: 270, 3600: 3540}
BEGAN_MS = lines.NOON_MS - 30 * 86_400_000


def usage(read, written, lifetime=300, output=100):
    split = {"ephemeral_1h_input_tokens": written if lifetime == 3600 else 0}
    return {
        "output_tokens": output,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "cache_creation": split,
    }


def billed(steps, lifetime=300, refreshes=0):
    """Each step is the seconds before a request and the tokens it adds.

    Returns each request's second and usage, and what they and the refreshes cost in dollars.
    """
    requests, now, size, usd = [], 0, 0, 0
    for pause, added in steps:
        made = min(refreshes, pause // REFRESH_AFTER[lifetime])
        read = size if pause - made * REFRESH_AFTER[lifetime] <= lifetime else 0
        usd += made * (size * READ + OUTPUT)
        now, size = now + pause, size + added
        usd += read * READ + (size - read) * WRITE[lifetime] + 100 * OUTPUT
        requests.append((now, usage(read, size - read, lifetime)))
    return requests, usd / 1e6


def write(home, steps, lifetime=300, session=lines.SESSION, began_ms=BEGAN_MS, model=OPUS):
    """Put such a session in the history, and return what it cost."""
    requests, usd = billed(steps, lifetime)
    records = [
        lines.response(0, began_ms + at_s * 1000, model=model, usage=used, session=session)
        for at_s, used in requests
    ]
    home.append(*records, session=session)
    return usd


def with_pauses(seconds, pauses=10, context=150_000):
    """Three quick requests after each pause."""
    return [(0, context), *[(seconds, 500), (10, 500), (10, 500)] * pauses]


def refresh(at_ms, read, written=0, session=lines.SESSION):
    """The two lines that Claude Code logs for one of our refreshes."""
    call = {"type": "model_call", "source": "complete", "plugin": "mcp-cost"}
    came = {"requestId": f"req_{at_ms}", "usage": usage(read, written, output=1)}
    return [
        lines.record("attachment", at_ms, session, "model-calls", attachment={**call, **half})
        for half in ({"sent": {"model": OPUS}}, {"came": came})
    ]


def wordy(n):
    """A tool call that adds about 6,000 tokens."""
    return rig.turn(rig.bash(f"yes 'plain words of part {n}' | head -c 24000 | tr '\\n' ' '"))


def served_usd(run):
    """At the list prices of Opus, from what the scripted API served."""
    (used,) = run.usage.values()
    rates = {
        "input_tokens": 4,
        "output_tokens": OUTPUT,
        "cache_read_input_tokens": READ,
        "ephemeral_5m_input_tokens": WRITE[300],
        "ephemeral_1h_input_tokens": WRITE[3600],
    }
    return sum(used[name] * rate for name, rate in rates.items()) / 1e6
