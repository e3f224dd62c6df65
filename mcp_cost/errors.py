"""The one foreseen failure. Any other exception is a fault."""


class UserError(Exception):
    """Something the person can put right. The message says what and how."""
