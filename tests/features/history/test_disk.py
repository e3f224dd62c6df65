"""What `doctor` says is read, and the warning for a ledger on a network file system."""

import pytest

from mcp_cost.features.history import mounts
from mcp_cost.features.history.listener import diagnose
from tests.support import lines
from tests.support.relay import Relay


def mount(home, monkeypatch, *entries):
    listing = home.root / "mounts"
    listing.write_text("".join(f"{entry} 0 0\n" for entry in ("/dev/a / ext4 rw", *entries)))
    monkeypatch.setattr(mounts, "MOUNTS", str(listing))


@pytest.mark.parametrize(
    ("entries", "path", "kind"),
    [
        (["srv:/h /net nfs4 rw"], "/net/ana/ledger.db", "nfs4"),
        (["srv:/h /net nfs4 rw"], "/network/ledger.db", ""),
        (["srv:/h /net nfs rw", "tmpfs /net/ana tmpfs rw"], "/net/ana/ledger.db", ""),
        (["auto /net autofs rw", "srv:/h /net nfs rw"], "/net/ledger.db", "nfs"),
        ([r"//srv/h /my\040share cifs rw"], "/my share/ledger.db", "cifs"),
        (["a@b: /net fuse.sshfs rw"], "/net/ledger.db", "fuse.sshfs"),
        (["C: /mnt/c 9p rw,aname=drvfs;path=C:"], "/mnt/c/ledger.db", "drvfs"),
        (["none /sandbox 9p rw,aname=/"], "/sandbox/ledger.db", ""),
    ],
)
def test_the_mount_that_holds_the_path_decides(home, monkeypatch, entries, path, kind):
    mount(home, monkeypatch, *entries)
    assert mounts.network_kind(path) == kind


def test_a_macs_listing_is_understood():
    listing = "/dev/d1 on / (apfs, sealed)\n//a@s/h on /Volumes/My (old) Home (smbfs, nodev)\n"
    assert mounts.of_macos(listing) == [("/", "apfs"), ("/Volumes/My (old) Home", "smbfs")]


def test_a_session_is_told_once_and_doctor_always(home, monkeypatch):
    (home.root / "share").mkdir()
    home.state.symlink_to(home.root / "share")
    mount(home, monkeypatch, f"srv:/h {home.root}/share nfs4 rw")
    relay = Relay(home)
    relay.prompt()
    relay.request(0.01)
    (told,) = relay.for_user
    assert "network file system (nfs4)" in told
    assert "MCP_COST_HOME" in told
    assert diagnose(home.view(relay.now_ms))[-1][:2] == ("store", "warning")


def test_doctor_lists_what_is_read_and_a_pattern_that_matches_nothing(home):
    home.append(lines.response(1))
    (home.root / "home/tasks/a/projects").mkdir(parents=True)
    home.configure(history_folders=["~/tasks/*", "~/typo"])
    assert [(f.level, f.text) for f in diagnose(home.view(0)) if f.name == "history"][:3] == [
        ("ok", f"Claude Code, {home.claude_dir}/projects: 1 file"),
        ("ok", f"Claude Code, {home.root}/home/tasks/a/projects: 0 files"),
        ("warning", "~/typo in history_folders matches no folder with projects/"),
    ]
