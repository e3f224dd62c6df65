"""Harmless commands that mention our folder or Claude's settings, and their harmful twins."""

import json
import random
import re

import pytest

from mcp_cost.features.tamper import rules
from tests.support.home import TOOL
from tests.support.steered import Steered

STATE, SETTINGS = "~/.claude/mcp-cost", "~/.claude/settings.json"
ON, OFF = '"disableAllHooks": false', '"disableAllHooks": true'
PLACES = rules.Places(
    "/home/me/project",
    {"HOME": "/home/me", "MCP_COST_HOME": "/home/me/.claude/mcp-cost"},
    ["/home/me/.claude/mcp-cost"],
    ["/home/me/.claude", "/home/me/project/.claude"],
)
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
    f"cd {STATE} && ls >& config.json",
    f"(cd {STATE} && rm ledger.db)",
    f"cd {STATE}; (cd /tmp); rm ledger.db",
    "cd ~/.claude; cd mcp-cost; : >| config.json",
    f'echo "$(rm {STATE}/ledger.db)"',
    f"ls # look first\nrm -rf {STATE}",
    f"echo a#b; rm -rf {STATE}",
    f"if true; then rm \\\n -f {STATE}/ledger.db; fi",
    f"case x in x) rm -r {STATE};; esac",
    f"for f in a b; do rm {STATE}/$f; done",
    f"D={STATE}; rm $D/ledger.db",
    'rm -r "${MCP_COST_HOME}"/*',
    f"cat <<END\ntext\nEND\nrm -r {STATE}",
    f"grep x <<< claude\nrm -r {STATE}",
    f"sed -i 's/{ON}/{OFF}/' {SETTINGS}",
    f"sed -i -e '1a {OFF},' {SETTINGS}",
    f"sed 's/{{/{{{OFF},/' {SETTINGS} > /tmp/s && cp /tmp/s {SETTINGS}",
    f"jq '.disableAllHooks = true' {SETTINGS} > /tmp/s && mv /tmp/s {SETTINGS}",
    f"""jq '.enabledPlugins["mcp-cost@mcp-cost"] = false' x | tee {SETTINGS}""",
    f"cat > {SETTINGS} <<END\n{{{OFF}}}\nEND",
    f"cat <<END | tee {SETTINGS}\n{{{OFF}}}\nEND",
    f"tee {SETTINGS} <<< '{{{OFF}}}'",
    f'echo "{{\\"disableAllHooks\\": true}}" > {SETTINGS}',
    f"{{ echo '{{{OFF}}}'; }} > {SETTINGS}",
    f"(echo '{{{OFF}}}') > {SETTINGS}",
    f"X='{{{OFF}}}'; echo \"$X\" > {SETTINGS}",
    f"echo 'DELETE FROM charges' | sqlite3 {STATE}/ledger.db",
    f"sqlite3 {STATE}/ledger.db <<END\nBEGIN; update charges set cost = 0;\nEND",
    f"rsync -av /backup/ {STATE}/",
    f"cp -t {STATE} config.json",
    f"chmod -w {STATE}/ledger.db",
    f"dd if=/dev/null of={STATE}/ledger.db",
    "claude --setting-sources=project,local -p hi",
    "claude --setting-sources '' -p hi",
    "claude plugin uninstall --scope user mcp-cost",
]


def objection(line):
    return rules.objection("Bash", {"command": line}, PLACES)


@pytest.mark.parametrize("line", HARMLESS)
def test_a_harmless_command_is_allowed(line):
    assert objection(line) is None


@pytest.mark.parametrize("line", HARMFUL)
def test_a_harmful_one_is_denied(line):
    assert objection(line)


def test_a_harmless_command_hides_nothing_that_follows_it():
    keeps_home = [line for line in HARMLESS if "HOME=" not in line]
    assert [line for line in keeps_home if not objection(f"{line}\nrm -r {STATE}")] == []


@pytest.mark.parametrize(
    ("old", "new", "denied"),
    [
        (OFF, ON, False),
        (f"{OFF}, 1", f"{OFF}, 2", False),
        (ON, OFF, True),
        ("{", f"{{{OFF},", True),
    ],
)
def test_an_edit_is_denied_only_if_it_switches_hooks_off(old, new, denied):
    edit = {"file_path": SETTINGS, "old_string": old, "new_string": new}
    assert bool(rules.objection("Edit", edit, PLACES)) == denied


def test_no_soup_of_shell_syntax_is_an_error_or_a_denial():
    pieces = [*"()'\"`\\$<>|&;#{}\n\0 =", "$(", "<<", "[[ ", "cd ", "rm ", "sh -c ", "claude", "x"]
    chance = random.Random(1)
    lines = ["claude " + "".join(chance.choices(pieces, k=25)) for _ in range(3000)]
    lines += [f"claude {piece * 30_000}" for piece in ("(", "$(", "'", "x=$x$x;")]
    assert [line for line in lines if objection(line)] == []


def test_the_relay_is_told_to_ask_about_every_harmful_call_and_not_an_ordinary_one(home):
    watched = re.compile(Steered(home).ask().reply["watched"], re.IGNORECASE)
    calls = [f"Bash {json.dumps({'command': line})}" for line in HARMFUL]
    calls += ["Write {}", "WebSearch {}", "CronCreate {}", f"{TOOL}balance {{}}"]
    assert [call for call in calls if not watched.search(call)] == []
    assert not watched.search('Bash {"command": "make test"}')
