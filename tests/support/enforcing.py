"""Every module that a hook or the worker can come to import."""

import grimp


def enforcing_modules():
    graph = grimp.build_graph("mcp_cost", cache_dir=None)
    graph.remove_module("mcp_cost.apps.claude_code.history.quick")  # Only the terminal asks for it.
    entries = [
        *graph.find_descendants("mcp_cost.guard"),
        *graph.find_matching_modules("mcp_cost.features.*.listener"),
    ]
    return sorted(
        {*entries, *(found for one in entries for found in graph.find_upstream_modules(one))}
    )
