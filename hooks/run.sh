# Starts the guard (`worker APP`, `hook APP EVENT`, `statusline`) or any terminal command (`cli serve`).
# hooks.json turns every failure of this script into exit 1: to Claude Code, exit 2 from a Stop
# hook means "keep working".
root=${0%/hooks/run.sh}
package=$root/mcp_cost
[ -d "$package" ] || package=$root/.. # A wheel carries the plugin inside the package.

# `mcp-cost install` writes the interpreter's path here, which spares every hook a PATH search
# through shims and project environments. The relay names its first worker's for later ones.
pinned=
[ -f "$root/hooks/python" ] && IFS= read -r pinned < "$root/hooks/python"

problem="No Python was found. Install Python 3.9 or later."
for python in "$pinned" "$MCP_COST_GUARD_PYTHON" "$MCP_COST_PYTHON" python3 python; do
    case $python in
        "") continue ;;
        */*) [ -x "$python" ] || continue ;;
        *) command -v "$python" > /dev/null || continue ;;
    esac
    # Windows has a python3 that only advertises its Store, beside a real one from that Store.
    case $python:$PATH in
        *WindowsApps*)
            case $(command -v "$python") in
                *WindowsApps*) "$python" -c "" < /dev/null > /dev/null 2>&1 || continue ;;
            esac ;;
    esac
    [ "$1" = cli ] && shift && exec "$python" -E "$package/launch.py" "$@"
    [ "$1" = hook ] || exec "$python" -SI "$package/guard/__main__.py" "$@"
    "$python" -SI "$package/guard/__main__.py" "$@" && exit
    problem="The guard could not run. /mcp-cost:doctor says why."
    break
done

if [ "$1" != hook ]; then
    echo "mcp-cost: $problem" >&2
    exit 1
fi

config=${CLAUDE_CONFIG_DIR:-$HOME/.claude}
config=${MCP_COST_HOME:-${config%%,*}/mcp-cost}/config.json
on_error=allow
grep -qs '"on_error"[[:space:]]*:[[:space:]]*"block"' "$config" /etc/claude-code/mcp-cost.json \
    "/Library/Application Support/ClaudeCode/mcp-cost.json" && on_error=block
blocked="mcp-cost: $problem Work is blocked because on_error is block."
case $on_error:$3 in
    block:UserPromptSubmit | block:PreCompact)
        printf '{"decision": "block", "reason": "%s"}\n' "$blocked" ;;
    block:PostToolBatch | block:Stop | block:SubagentStop)
        printf '{"continue": false, "stopReason": "%s"}\n' "$blocked" ;;
    allow:UserPromptSubmit | allow:PostToolBatch)
        printf '{"systemMessage": "mcp-cost: %s Spending limits are not being enforced."}\n' "$problem" ;;
esac
