"""Seeded, uneven work under one limit: for the core alone, the whole guard, or the real CLI."""
