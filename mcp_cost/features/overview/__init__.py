"""The bare `mcp-cost`: one screen of where things stand."""

from mcp_cost.manifest import Feature

FEATURE = Feature()
