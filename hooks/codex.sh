# Runs the guard for one of Codex's hooks. If the guard cannot run and on_error says to stop, this
# does the stopping: Codex takes a failed hook for a yes, and has no way to refuse a request.
export MCP_COST_APP_PID=$PPID
run=${0%/codex.sh}/run.sh
case $1 in
    PreModelRequest | UserPromptSubmit) ;;
    *) sh "$run" hook codex "$1" && exit || exit 1 ;; # Exit 2 from Stop means "keep working".
esac

is_headless() {
    ps -ww -o args= -p "$PPID" | grep -Eq " (exec|e|review${MCP_COST_JOB:+|app-server})( |\$)"
}

tell() { # As in hooks.py.
    [ -f "/proc/$PPID/fd/2" ] && printf '%400s\n' "" >> "/proc/$PPID/fd/2"
    printf '%s\n' "$1" >> "/proc/$PPID/fd/2"
}

payload=$(cat)
exec 3>&1
while :; do
    problem=$(printf %s "$payload" | sh "$run" hook codex "$1" 2>&1 >&3)
    code=$?
    [ $code = 0 ] && printf %s "$problem" >&2 && exit
    problem=$(printf '%s\n' "$problem" | tail -n 1 | tr -d '"\\')
    if [ $code = 1 ]; then
        [ "$1" = UserPromptSubmit ] || exit 0
        problem="$problem Spending limits are not being enforced."
        is_headless && tell "$problem"
        printf '{"systemMessage": "%s"}\n' "$problem"
        exit
    fi
    problem="$problem Work is stopped, as on_error is not allow."
    if is_headless; then
        [ "$1" = PreModelRequest ] || exit 0
        tell "$problem"
        kill -INT "$PPID"
    elif [ "$1" = UserPromptSubmit ]; then
        printf '{"decision": "block", "reason": "%s"}\n' "$problem"
        exit
    fi
    sleep 5
    kill -0 "$PPID" || exit
done
