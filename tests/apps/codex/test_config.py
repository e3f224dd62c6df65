"""Adding our hooks to a config as users write it, and taking them out again."""

import json
import tomllib

import pytest

from mcp_cost.apps.codex import EVENTS, config
from mcp_cost.errors import UserError

PLUGIN = "/home/o'neil/my plugins/é"
THEIRS = '{type = "command", command = "lint"}'
GROUPS = f"[{{hooks = [{THEIRS}]}}]"
LAYOUTS = {
    "empty": "",
    "no newline": '# Mine.\nmodel = "gpt-5" # Cheap.',
    "tables": (
        '# Mine.\nmodel = "gpt-5"\n\n[[hooks.Stop]] # Lint.\n[[hooks.Stop.hooks]]\n'
        'type = "command"\ncommand = "lint"\n\n[mcp_servers.docs]\ncommand = "docs"\n# The end.\n'
    ),
    "out of order": (
        f"[[hooks.Stop]]\nhooks = [{THEIRS}]\n\n[tui]\ntheme = 'dark' # Mine.\n\n"
        f'[[hooks.PreToolUse]]\nhooks = [{THEIRS}]\n\n[hooks.state."k"]\ntrusted_hash = "h"\n'
    ),
    "inline": f"hooks = {{Stop = {GROUPS}}} # Mine.\nmcp_servers = {{d = {{url = 'u'}}}}\n",
    "dotted": f'hooks.Stop = {GROUPS} # Mine.\nmcp_servers.d.url = "u"\nmodel = "m"\n',
    "array": f"[hooks]\nStop = [\n  # Mine.\n  {{hooks = [{THEIRS}]}},\n]\n",
    "windows": '\ufeff# Mine.\r\nmodel = "gpt-5"\r\n\r\n[tui]\r\ntheme = "dark"\r\n',
    "comment under a table": '[mcp_servers.d]\nurl = "u"\n\n[hooks]\n# Mine.\n',
}


def install(path, plugin=PLUGIN):
    with config.editing(str(path)) as document:
        config.add_hooks(document, plugin)
        config.add_server(document, plugin)


def uninstall(path):
    with config.editing(str(path)) as document:
        config.forget_trust(document, str(path), document.get("hooks", {}))
        config.remove_hooks(document)
        config.remove_server(document)


def parsed(path):
    return tomllib.loads(path.read_bytes().decode("utf-8-sig"))


def comments(text):
    return [line.partition("#")[2] for line in text.splitlines() if "#" in line]


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_the_rest_of_a_config_stays_as_it_was(tmp_path, text):
    path = tmp_path / "config.toml"
    path.write_bytes(text.encode())
    before = parsed(path)
    install(path, "/somewhere/else")
    install(path)
    once, after = path.read_bytes(), parsed(path)
    for event, group in config.hooks(PLUGIN).items():
        assert after["hooks"][event] == [*before.get("hooks", {}).get(event, []), group]
    assert after["mcp_servers"]["mcp-cost"] == config.server(PLUGIN)
    assert comments(once.decode()) == comments(text)
    assert (once.count(b"\r\n") == once.count(b"\n")) == ("\r" in text)
    install(path)
    assert path.read_bytes() == once
    uninstall(path)
    assert {k: v for k, v in parsed(path).items() if v} == {k: v for k, v in before.items() if v}
    assert comments(path.read_bytes().decode()) == comments(text)


def test_a_hook_added_after_ours_is_still_trusted_once_ours_are_gone(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text(f"[[hooks.PreToolUse]]\nhooks = [{THEIRS}]\n")
    install(path)
    keys = [f"{path}:pre_tool_use:{n}:0" for n in range(3)]
    with config.editing(str(path)) as document:
        document["hooks"]["PreToolUse"].append({"hooks": [{"type": "command", "command": "late"}]})
        config.trust(document, dict(zip(keys, ("first", "ours", "late"))))
    uninstall(path)
    hashes = {key: one["trusted_hash"] for key, one in parsed(path)["hooks"]["state"].items()}
    assert hashes == {keys[0]: "first", keys[1]: "late"}


def test_a_comment_that_follows_our_lines_outlives_them(tmp_path):
    path = tmp_path / "config.toml"
    install(path)
    path.write_text(path.read_text() + "\n# My colours.\n[tui]\ntheme = 'dark'\n")
    uninstall(path)
    assert path.read_text().strip() == "# My colours.\n[tui]\ntheme = 'dark'"


def test_hooks_kept_as_json_get_ours_after_their_own(tmp_path):
    path, theirs = tmp_path / "hooks.json", {"hooks": {"Stop": [{"hooks": [{"command": "é"}]}]}}
    path.write_text(json.dumps(theirs))
    with config.editing(str(path)) as document:
        config.add_hooks(document, PLUGIN)
    hooks = json.loads(path.read_text())["hooks"]
    assert (set(hooks), hooks["Stop"][0]) == (set(EVENTS), theirs["hooks"]["Stop"][0])
    uninstall(path)
    assert json.loads(path.read_text()) == theirs


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'model = "a"\nmodel = gpt\n', "line 2"),
        ('model = "a"'.encode("utf-16"), "utf-8"),
        (b'hooks = "yes"\n', "not as Codex has them"),
        (b'[hooks.Stop]\ncommand = "lint"\n', "not as Codex has them"),
    ],
)
def test_a_config_that_makes_no_sense_is_named_and_left_alone(tmp_path, data, cause):
    path = tmp_path / "config.toml"
    path.write_bytes(data)
    with pytest.raises(UserError, match=cause) as raised:
        install(path)
    assert (str(path) in str(raised.value), path.read_bytes()) == (True, data)
