"""Meter Claude Code's spend and stop it before a limit is crossed."""

__version__ = "0.3.0"
