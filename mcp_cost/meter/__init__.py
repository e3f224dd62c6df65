"""Transcript lines to priced requests."""
