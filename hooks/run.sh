# Starts the guard (`worker`, `hook EVENT`, `statusline`) or any terminal command (`cli serve`).
root=${0%/hooks/run.sh}

# `mcp-cost install` writes the interpreter's path here, which spares every hook a PATH search
# through shims and project environments.
pinned=
[ -f "$root/hooks/python" ] && IFS= read -r pinned < "$root/hooks/python"

for python in "$pinned" "$MCP_COST_PYTHON" python3 python; do
    [ -n "$python" ] && command -v "$python" > /dev/null || continue
    [ "$1" = cli ] && shift && exec "$python" -E "$root/mcp_cost/launch.py" "$@"
    exec "$python" -SI "$root/mcp_cost/guard/__main__.py" "$@"
done

problem="mcp-cost: No Python was found, so spending limits are not enforced. Install Python 3.9 or later."
config=${CLAUDE_CONFIG_DIR:-$HOME/.claude}
config=${MCP_COST_HOME:-${config%%,*}/mcp-cost}/config.json
if [ "$1" = hook ] && grep -qs '"on_error"[[:space:]]*:[[:space:]]*"block"' "$config" \
        /etc/claude-code/mcp-cost.json "/Library/Application Support/ClaudeCode/mcp-cost.json"; then
    case $2 in UserPromptSubmit | PreToolUse | PostToolBatch | PreCompact)
        echo "$problem Work is blocked because \"on_error\" is \"block\"." >&2
        exit 2
    esac
fi
case $1:$2 in
    hook:SessionStart | hook:UserPromptSubmit | hook:PostToolBatch) echo "{\"systemMessage\": \"$problem\"}" ;;
    hook:*) ;;
    *) echo "$problem" >&2; exit 1 ;;
esac
