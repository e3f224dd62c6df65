"""Read Claude Code's transcripts."""

from mcp_cost.apps.claude_code.history.transcripts import Transcripts

HISTORY = Transcripts
