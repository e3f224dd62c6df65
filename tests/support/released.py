"""The releases, taken from the git history."""

import subprocess

import pytest

from tests.support.home import REPO

COMMITS = ("b87ed5d", "47b530c")


def unpack(folder, commit=COMMITS[0]):
    archive = subprocess.run(["git", "-C", REPO, "archive", commit], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy lacks commit {commit}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder
