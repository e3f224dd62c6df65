"""Who pays for a request."""

API = "api"  # Billed for each token.
PLAN = "plan"  # Taken from a subscription's allowance.
CREDITS = "credits"  # A subscriber's real money: fast mode, and use past the allowance.
UNKNOWN = "unknown"  # The history does not say. It is never guessed.
