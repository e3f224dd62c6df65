"""Every module that a hook or the worker can come to import."""

import grimp


def enforcing_modules():
    graph = grimp.build_graph("mcp_cost", cache_dir=None, exclude_type_checking_imports=True)
    for name in ("quick", "one_pass"):  # Only the terminal asks for these.
        graph.remove_module(f"mcp_cost.apps.claude_code.history.{name}")
    entries = [
        *graph.find_descendants("mcp_cost.guard"),
        "mcp_cost.apps.driver",
        *graph.find_matching_modules("mcp_cost.apps.*.hooks"),
        *graph.find_matching_modules("mcp_cost.apps.*.worker"),
        *graph.find_matching_modules("mcp_cost.apps.*.history"),
        *graph.find_matching_modules("mcp_cost.features.*.listener"),
    ]
    return sorted(
        {*entries, *(found for one in entries for found in graph.find_upstream_modules(one))}
    )
