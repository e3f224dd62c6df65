"""The first release, taken from the git history."""

import subprocess

import pytest

from tests.support.home import REPO

COMMIT = "b87ed5d"


def unpack(folder):
    archive = subprocess.run(["git", "-C", REPO, "archive", COMMIT], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy lacks commit {COMMIT}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder
