from mcp_cost.guard.parts.base import Part

PART = Part()
