"""One budget for a team."""
