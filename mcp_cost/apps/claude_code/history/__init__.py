"""Read Claude Code's transcripts."""
