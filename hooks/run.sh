# Starts the guard (`worker APP`, `hook APP EVENT`, `statusline`) or a terminal command (`cli serve`).
# When the guard cannot run, it follows on_error by itself. `fault [WHY]` prints that choice and
# the problem: WHY, if the guard itself can run. hooks.json turns every failure of this script into exit 1: to
# Claude Code, exit 2 from a Stop hook means "keep working".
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
    problem="The guard could not run."
    case $1 in
        hook) "$python" -SI "$package/guard/__main__.py" "$@" && exit ;;
        fault) "$python" -SI "$package/guard/__main__.py" check 2> /dev/null && problem=$2 ;;
        *) exec "$python" -SI "$package/guard/__main__.py" "$@" ;;
    esac
    break
done

case $1:$# in
    hook:2) problem="mcp-cost was updated while this session ran. Start the session again." ;;
    hook:*) ;;
    fault:*) [ -n "$problem" ] || exit 0 ;;
    *) echo "mcp-cost: $problem" >&2 && exit 1 ;;
esac

home=${CLAUDE_CONFIG_DIR:-$HOME/.claude}
home=${MCP_COST_HOME:-${home%%,*}/mcp-cost}
(umask 077 && mkdir -p "$home" && echo "$problem" > "$home/last-fault.txt") 2> /dev/null

# The nearest that a shell can come to core.binding.on_error. UTF-16 has a zero after each letter.
export LC_ALL=C
read_all() { cat "$@" 2> /dev/null | tr -d '\000'; }
says() { printf '%s\n' "$1" | grep -q "^[^/#]*\"$2\"[[:space:]]*:[[:space:]]*\"$3\""; }
own=$(read_all "$home/config.json" | tr ',' '\n')
others=$(read_all /etc/claude-code/mcp-cost.json "$MCP_COST_MANAGED_FILE" \
    "/Library/Application Support/ClaudeCode/mcp-cost.json" | tr ',' '\n')
on_error=ask
[ -n "$MCP_COST_JOB" ] && on_error=block
[ -z "$others$MCP_COST_JOB" ] && says "$own" mode observe && on_error=allow
says "$own" on_error allow && on_error=allow
for choice in ask block; do says "$others" on_error $choice && on_error=$choice; done
says "$own" on_error block && on_error=block
says "$own" mode off && ! says "$others" mode enforce && on_error=off
[ "$1" = fault ] && echo "$on_error $problem" && exit

for event; do :; done
if [ "$2" = codex ]; then # It heeds no output, so its own script holds the request back.
    echo "mcp-cost: $problem" >&2
    case $on_error in ask | block) exit 3 ;; *) exit 1 ;; esac
fi
# The relay has a dialog, and has taken this on.
[ "${MCP_COST_RELAY_ASKS:-none}" = "$CLAUDE_CODE_SESSION_ID" ] && exit

stopped="Work is blocked because on_error is block."
if [ $on_error = ask ]; then
    stopped="Stopped, because limits cannot be checked. To go on unchecked, set on_error to allow."
    if [ "$2:$CLAUDE_CODE_SESSION_ATTENDED" = claude-code:1 ]; then # As guard.faults.was_agreed.
        stopped="Stopped, because limits cannot be checked. Your next prompt goes on unchecked."
        marks=${TMPDIR:-/tmp}/mcp-cost-$(id -u)
        mark=$marks/$CLAUDE_CODE_SESSION_ID
        mkdir -m 700 "$marks" 2> /dev/null
        if [ -O "$marks" ]; then
            [ "$event" = UserPromptSubmit ] && [ -d "$mark.asked" ] && mkdir -p "$mark.agreed"
            case $event in UserPromptSubmit | PostToolBatch) mkdir -p "$mark.asked" ;; esac
            [ -d "$mark.agreed" ] && exit
        fi
    fi
fi
stopped="mcp-cost: $problem $stopped \`mcp-cost doctor\` says more."
case $on_error:$event in
    off:*) ;;
    allow:UserPromptSubmit | allow:PostToolBatch | allow:BeforeModel)
        printf '{"systemMessage": "mcp-cost: %s Spending limits are not being enforced."}\n' "$problem" ;;
    allow:*) ;;
    *:UserPromptSubmit | *:PreCompact)
        printf '{"decision": "block", "reason": "%s"}\n' "$stopped" ;;
    *:PostToolBatch | *:Stop | *:SubagentStop | *:BeforeModel)
        printf '{"continue": false, "stopReason": "%s", "systemMessage": "%s"}\n' "$stopped" "$stopped" ;;
esac
