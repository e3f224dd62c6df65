"""The rules. Facts in, decision out: no files, no clock, nothing of Claude Code."""
