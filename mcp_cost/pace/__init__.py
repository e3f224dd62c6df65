"""The remaining allowance as a way of working."""
