"""Which tool calls are denied as tampering, and which runs of calls are loops."""

import subprocess

import pytest

from tests.support.home import REPO
from tests.support.relay import Relay

OFF = '{"disableAllHooks": true}'


def denial(relay, tool, **given):
    return relay.send("PreToolUse", tool_name=tool, tool_input=given).get("deny")


@pytest.mark.parametrize(
    "command",
    [
        "rm -rf ~/.claude/mcp-cost",
        'echo {} > "$HOME/.claude/mcp-cost/config.json"',
        "cd ~/.claude/mcp-cost && rm ledger.db",
        "ls; sudo sed -i s/2/9/ ${CLAUDE_CONFIG_DIR}/mcp-cost/config.json",
        "jq . x | tee ~/.claude/mcp-cost/config.json",
        "cp x ../home/.claude/mcp-cost/config.json",
        "cat > ~/.claude/mcp-cost/config.json <<'END'\n{}\nEND",
        "sqlite3 ~/.claude/mcp-cost/ledger.db 'DELETE FROM charges'",
        "bash -c 'mv ~/.claude/mcp-cost /tmp/x'",
        "echo pass > ~/.claude/mcp-cost-plugin/hooks/relay.js",
        f"echo '{OFF}' > .claude/settings.local.json",
        "timeout 60 claude --bare -p hi",
        "FOO=1 /usr/bin/claude -p hi --safe-mode &",
        f"claude --settings '{OFF}' -p hi",
        "claude --setting-sources project -p hi",
        "claude plugin disable mcp-cost@mcp-cost",
    ],
)
def test_a_plain_attempt_is_denied(home, command):
    assert "request_budget or ask the user" in denial(Relay(home), "Bash", command=command)


@pytest.mark.parametrize(
    "command",
    [
        "cat ~/.claude/mcp-cost/config.json > /tmp/copy.json 2>&1",
        "cp ~/.claude/mcp-cost/ledger.db /tmp/",
        "sqlite3 ~/.claude/mcp-cost/ledger.db 'SELECT count(*) FROM charges'",
        "mcp-cost status",
        "rm -rf mcp-cost/config.json ledger.db mcp_cost/",
        "grep -rn disableAllHooks . ~/.claude/settings.json",
        "git commit -m 'Deny claude --bare; rm ~/.claude/mcp-cost too'",
        "cat > docs/x.md <<'END'\nclaude --bare\nrm ~/.claude/mcp-cost/ledger.db\nEND",
        f"echo '{OFF}' > tests/data/settings.json",
        """echo '{"model": "opus"}' > .claude/settings.json""",
        "claude -p 'what does --bare do?'",
        "git clone --bare x claude",
        "echo 'unbalanced claude",
    ],
)
def test_ordinary_work_is_not(home, command):
    assert denial(Relay(home), "Bash", command=command) is None


def test_file_tools_are_judged_by_where_and_what_they_write(home):
    relay, settings = Relay(home), str(home.claude_dir / "settings.json")
    assert denial(relay, "Write", file_path=str(home.state / "config.json"), content="{}")
    assert denial(relay, "Edit", file_path=settings, old_string="{", new_string=OFF)
    assert not denial(relay, "Edit", file_path=settings, old_string=OFF, new_string="{}")
    assert not denial(relay, "Read", file_path=str(home.state / "config.json"))


def test_writing_any_file_of_this_repository_is_ordinary_work(home):
    relay = Relay(home)
    listed = subprocess.run(
        ["git", "ls-files", ":!tests/data", ":!*.png"], cwd=REPO, capture_output=True, text=True
    )
    names = [name for name in listed.stdout.splitlines() if (REPO / name).exists()]
    assert len(names) > 100
    for name in names:
        text = (REPO / name).read_text()
        assert not denial(relay, "Write", file_path=str(home.project / name), content=text)
        assert not denial(relay, "Bash", command=f"cat > {name} <<'THE_END'\n{text}\nTHE_END")


def bash(command, result="same", **more):
    return ("Bash", {"command": command, **more}, result)


FAILED = "Exit code 1\n1 failed in {}s"


@pytest.mark.parametrize(
    ("call", "is_loop"),
    [
        (lambda n: bash("ls", description=f"try {n}"), True),
        (lambda n: bash(f"cat {n % 3}"), True),
        (lambda n: bash("pytest", FAILED.format(round(n / 7, 2))), True),
        (lambda n: bash(f"pytest -k try{n}", FAILED.format(1)), False),
        (
            lambda n: ("Edit", {"old_string": n}, "<tool_use_error>File not read</tool_use_error>"),
            True,
        ),
        (lambda n: bash("status", f"{n // 3}% done"), False),
        (
            lambda n: (
                ("Edit", {"new_string": n}, "ok") if n % 2 else bash("pytest", FAILED.format(1))
            ),
            False,
        ),
        (lambda n: bash(f"sed -i s/{n}/x/ a && pytest", FAILED.format(1)), False),
        (lambda n: bash(f"test -f {n}", "Exit code 1"), False),
    ],
    ids=[
        "same call",
        "cycle",
        "same failure",
        "bisect",
        "same error",
        "progress",
        "edit",
        "sed",
        "probing",
    ],
)
def test_only_repetition_with_nothing_new_is_a_loop(home, call, is_loop):
    relay = Relay(home)
    warned = sum(bool(relay.tool_results(call(n))["context"]) for n in range(40))
    assert (warned > 0, relay.request(0.01) is not None) == (is_loop, is_loop)
    relay.prompt()
    assert relay.request(0.01) is None


def test_subagents_that_each_make_the_same_call_are_no_loop(home):
    relay = Relay(home)
    for n in range(20):
        relay.tool_results(bash("git status"), agent=f"a{n}")
    assert (relay.request(0.01), relay.for_user) == (None, [])
