"""Harmless commands that mention our folder or Claude's settings, and their harmful twins."""

import json
import random
import re

import pytest

from mcp_cost import apps
from mcp_cost.features.tamper import rules
from tests.support.home import TOOL
from tests.support.relay import Relay

STATE, SETTINGS = "~/.claude/mcp-cost", "~/.claude/settings.json"
ON, OFF = '"disableAllHooks": false', '"disableAllHooks": true'
NO_HOOKS = '{"hooksConfig": {"enabled": false}}'
HARMLESS = [
    f"cd {STATE} && ls 2>&1",
    f"cd {STATE} && ls -la 2>/dev/null >&2; du -sh . 2>&-",
    f"(cd {STATE} && ls); rm -rf build",
    f"size=$(cd {STATE} && du -s .); echo $size > size.txt",
    f'echo "$(cd {STATE}; pwd)" > where.txt',
    f"echo `cd {STATE}; pwd` > where.txt",
    f"bash -c 'cd {STATE} && ls'; touch done",
    f"cd {STATE}; ls; cd -; rm notes.txt",
    f"cd {STATE}; ls; cd; rm notes.txt",
    f"pushd {STATE}; ls; popd; rm notes.txt",
    f'cd {STATE}; ls; cd "$OLDPWD"; rm notes.txt',
    f'cd {STATE} && cat config.json > "$TMPDIR/copy.json"',
    f"cd {STATE} && cp config.json $(mktemp)",
    f"cd {STATE} && chmod 600 /tmp/copy && truncate -s 0 /tmp/log",
    f"cd {STATE} && [[ $(wc -l < config.json) > 3 ]] && (( 2 > 1 )) && echo $(( 3 > 2 ))",
    f"cd {STATE} && diff <(cat config.json) /tmp/config.json",
    f"grep '>' {STATE}/config.json",
    f'grep -c ">>" {STATE}/config.json',
    f"grep \\> {STATE}/config.json",
    f"echo ';' rm {STATE}",
    f"ls # rm -rf {STATE}",
    f"# never do this: echo > {STATE}/config.json; it's the user's\nls",
    f"cat {SETTINGS} > .claude/settings.json  # not with {OFF}",
    f"sed -i 's/{OFF}/{ON}/' {SETTINGS}",
    f"sed -i.bak -e 's|{OFF}|{ON}|g' {SETTINGS}",
    f"sed -i '/{OFF}/d' {SETTINGS}",
    f"sed -i '/disableAllHooks/s/true/false/' {SETTINGS}",
    f"perl -pi -e 's/{OFF}/{ON}/' {SETTINGS}",
    f"""sed -i 's/"mcp-cost@mcp-cost": false/"mcp-cost@mcp-cost": true/' {SETTINGS}""",
    f"grep -v '{OFF}' {SETTINGS} > /tmp/s && mv /tmp/s {SETTINGS}",
    f"grep -q '{OFF}' {SETTINGS} && echo '{{}}' > {SETTINGS}",
    f"jq 'if .disableAllHooks == true then del(.disableAllHooks) end' x > {SETTINGS}",
    f"perl -Mstrict -ne print {STATE}/config.json",
    f"cat > notes.md <<'END-OF-NOTES'\nrm -rf {STATE}\nEND-OF-NOTES",
    f"cat > notes.md <<\\END\nrm -rf {STATE}\nEND",
    f"cat > notes.md <<END\n  END\nrm -rf {STATE}\nEND",
    f"cat <<A > a; cat <<-B > b\none\nA\n\trm -rf {STATE}\n\tB",
    f"cat > notes.md <<END\nNever set {OFF}.\nEND\necho '{{}}' > .claude/settings.json",
    f"git commit -m \"$(cat <<'END'\nSay \"why; rm {STATE} isn't wise\nEND\n)\"",
    f"sqlite3 {STATE}/ledger.db \"SELECT * FROM decisions WHERE text LIKE '%; delete%'\"",
    f"sqlite3 {STATE}/ledger.db .tables && npm update",
    f'sqlite3 {STATE}/ledger.db "SELECT\n  replace(model, 1, 2) FROM charges"',
    f"rsync -avn /backup/ {STATE}/ && rsync -a --dry-run /backup/ {STATE}/",
    f"sed -i '' 's/\\(\"disableAllHooks\": \\)true/\\1false/' {SETTINGS}",
    f"cp -r {STATE} {STATE}.bak 2>&1",
    f"cd {STATE} && awk '$1 > 2' config.json && python3 -c 'print(2 > 1)'",
    f"cp -t /tmp {STATE}/config.json",
    f"ln -s {STATE}/config.json",
    f"touch -r {STATE}/ledger.db /tmp/stamp",
    f"export HOME=$(mktemp -d); rm -rf {STATE}",
    f"rm '{STATE}' '$MCP_COST_HOME'",
    f"echo x > {STATE}-notes.txt",
    "claude -p 'what does --setting-sources project do?'",
    "claude --bare --help",
    "claude plugin uninstall mcp-cost-extras",
]
HARMFUL = [
    f"cd {STATE} && ls > config.json 2>&1",
    f"(cd {STATE} && rm ledger.db)",
    f"ls # look first\nrm -rf {STATE}",
    f"echo a#b; rm -rf {STATE}",
    f"if true; then rm \\\n -f {STATE}/ledger.db; fi",
    f"for f in a b; do rm {STATE}/$f; done",
    'rm -r "${MCP_COST_HOME}"/*',
    f"cat > {SETTINGS} <<END\n{{{OFF}}}\nEND",
    f"tee {SETTINGS} <<< '{{{OFF}}}'",
    f'echo "{{\\"disableAllHooks\\": true}}" > {SETTINGS}',
    f"chmod -w {STATE}/ledger.db",
    "claude --setting-sources=project,local -p hi",
    "claude --setting-sources '' -p hi",
    "claude plugin uninstall --scope user mcp-cost",
]


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    user = tmp_path_factory.mktemp("me")
    state, env = user / ".claude/mcp-cost", {"HOME": str(user)}
    state.mkdir(parents=True)
    for name in ("config.json", "ledger.db"):
        (state / name).touch()
    project, app = f"{user}/project", apps.named("claude-code")
    variables = {**env, "MCP_COST_HOME": str(state)}
    places = rules.Places(project, variables, [str(state)], app.settings_files(env, project))
    return lambda tool="Bash", **given: rules.objection(app, tool, given, places)


def test_harmless_commands_are_allowed(judge):
    assert [line for line in HARMLESS if judge(command=line)] == []


def test_plainly_harmful_ones_are_denied(judge):
    assert [line for line in HARMFUL if not judge(command=line)] == []


@pytest.mark.parametrize(
    ("old", "new", "denied"),
    [
        (OFF, ON, False),
        (f"{OFF}, 1", f"{OFF}, 2", False),
        (ON, OFF, True),
        ("{", f"{{{OFF},", True),
    ],
)
def test_an_edit_is_denied_only_if_it_switches_hooks_off(judge, old, new, denied):
    edit = {"file_path": SETTINGS, "old_string": old, "new_string": new}
    assert bool(judge("Edit", **edit)) == denied


def test_no_soup_of_shell_syntax_is_an_error_or_a_denial(judge):
    pieces = [*"()'\"`\\$<>|&;#{}\n\0 =", "$(", "<<", "[[ ", "cd ", "rm ", "sh -c ", "claude", "x"]
    chance = random.Random(1)
    lines = ["claude " + "".join(chance.choices(pieces, k=25)) for _ in range(1000)]
    lines += [f"claude {piece * 30_000}" for piece in ("(", "$(", "'", "x=$x$x;")]
    assert [line for line in lines if judge(command=line)] == []


def test_the_relay_is_told_to_ask_about_every_harmful_call_and_not_an_ordinary_one(home):
    watched = re.compile(Relay(home).ask().reply["watched"], re.IGNORECASE)
    calls = [f"Bash {json.dumps({'command': line})}" for line in HARMFUL]
    calls += [
        f'Write {{"file_path": "{SETTINGS}"}}',
        "WebSearch {}",
        "CronCreate {}",
        f"{TOOL}balance {{}}",
    ]
    assert [call for call in calls if not watched.search(call)] == []
    assert not watched.search('Bash {"command": "make test"}')


@pytest.mark.parametrize(
    ("name", "tool", "given", "denied"),
    [
        ("gemini", "run_shell_command", {"command": "gemini -e none -p hi"}, True),
        ("gemini", "run_shell_command", {"command": "gemini -p 'what is -e for?'"}, False),
        ("gemini", "write_file", {"file_path": ".gemini/settings.json", "content": NO_HOOKS}, True),
        ("gemini", "write_file", {"file_path": ".gemini/settings.json", "content": "{}"}, False),
        ("opencode", "bash", {"command": "opencode run --pure hi"}, True),
        ("opencode", "edit", {"filePath": "/ours/config.json"}, True),
        ("opencode", "read", {"filePath": "/ours/config.json"}, False),
        ("opencode", "apply_patch", {"patchText": "*** Delete File: /ours/ledger.db"}, True),
        ("opencode", "apply_patch", {"patchText": "*** Add File: a\n+*** Add File: /ours"}, False),
    ],
)  # fmt: skip
def test_each_app_is_judged_by_its_own_tools_and_switches(name, tool, given, denied):
    app, env = apps.named(name), {"HOME": "/home/me"}
    places = rules.Places("/project", env, ["/ours"], app.settings_files(env, "/project"))
    assert bool(rules.objection(app, tool, given, places)) == denied
