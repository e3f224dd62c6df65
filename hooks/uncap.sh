# Run before each Bash command, so that a `claude` started there does not inherit a request's cap.
if [ -n "${MCP_COST_OWN_BODY:-}" ]; then
    export CLAUDE_CODE_EXTRA_BODY="${MCP_COST_OWN_BODY#=}"
    [ -n "$CLAUDE_CODE_EXTRA_BODY" ] || unset CLAUDE_CODE_EXTRA_BODY
    unset MCP_COST_OWN_BODY
fi
