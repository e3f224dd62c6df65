"""Anthropic's usage shapes, model names and prices."""
