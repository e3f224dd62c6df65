"""Harness events to facts, and verdicts to harness answers. Standard library only."""
