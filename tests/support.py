"""What many tests need: the real command, the devices at hand, and reasons to skip."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hetbench

ROOT = Path(__file__).parent.parent
TOYS = ROOT / "tests" / "toys"
BENCH = [sys.executable, "-m", "hetbench"]

inventory = functools.cache(hetbench.find_devices)


def bench(*arguments, **options):
    command = [*BENCH, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def assert_refused(done, *phrases):
    assert done.returncode == 2, done.stderr
    assert "Traceback" not in done.stderr
    for phrase in phrases:
        assert phrase in done.stderr


def absent(reason):
    """Skip; but in CI, where only a GPU may be absent, fail."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require(backend):
    if reason := inventory().missing.get(backend):
        (pytest.skip if backend == "cuda" else absent)(reason)


def require_program(name):
    return shutil.which(name) or absent(f"{name} is not installed")


def shared(name):
    """A file of the real data, which is not distributed with the project."""
    path = Path(os.environ.get("HETBENCH_SHARED", ROOT.parent / "shared"), name)
    return path if path.exists() else absent(f"{path} is absent; see docs/development.md")


@functools.cache
def runner(plugin, variant):
    require(hetbench.installed_plugins()[plugin].variant(variant).backend)
    return hetbench.Runner(plugin, variant=variant)
