"""What genai-prices lacks. Rates are USD per million: input, output, read, 5m write, 1h write."""

DEFAULT_MODEL = "opus-5-6"

# Used only while genai-prices has no entry of its own for the model.
MISSING_MODELS = {
    "opus-5-6": [4, 20, 0.2, 5, 8],
    "sonnet-5-6": [2, 10, 0.1, 2.5, 4],
    "mythos-5": [10, 50, 1, 12.5, 20],
    "mythos-5-1": [10, 50, 0.25, 12.5, 20],
}

# These carry no end date: the API reports `speed: fast` only for a request it served fast.
FAST_MULTIPLES = {"opus-5-6": 2, "opus-4-8": 2, "opus-4-7": 6, "opus-4-6": 6}

LONG_PROMPT_TIERS = {"sonnet-4": {"above": 200_000, "rates": [6, 22.5, 0.6, 7.5, 12]}}

# Claude Code gives these 200K unless they are asked for with `[1m]`.
WINDOWS = {"opus-4-6": 200_000, "sonnet-4-6": 200_000}

US_MULTIPLE = 1.1
US_FROM_VERSION = (4, 6)
