"""What many tests need: the real command, the devices at hand, and reasons to skip."""

import functools
import gzip
import os
import re
import shutil
import subprocess
import sys
import time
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


def without_progress(stderr):
    return re.sub(r"(?m)^(compiling, once: .*|.* done)\n", "", stderr)


def wait_for(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("the condition did not become true within a minute")


def is_dead(pid):
    try:
        return "zombie" in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def absent(reason):
    """Skip; but in CI, where only a GPU may be absent, fail."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require(backend):
    if reason := inventory().missing.get(backend):
        (pytest.skip if backend == "cuda" else absent)(reason)


def require_program(name):
    return shutil.which(name) or absent(f"{name} is not installed")


def rendered(path):
    """A page's DOM, after a browser has loaded it."""
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={path.parent / 'profile'}"]
    command = [require_program("chromium"), *flags, "--dump-dom", path.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def shared(name):
    """A file of the real data, which is not distributed with the project."""
    path = Path(os.environ.get("HETBENCH_SHARED", ROOT.parent / "shared"), name)
    return path if path.exists() else absent(f"{path} is absent; see docs/development.md")


@functools.cache
def runner(plugin, variant, **options):
    require(hetbench.installed_plugins()[plugin].variant(variant).backend)
    return hetbench.Runner(plugin, variant=variant, options=options)


def install(site, package, **entry_points):
    """Make what is in the folder `site` look installed, to a process that has it on its path."""
    (about := site / f"{package}-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
    lines = [f"{name} = {module}" for name, module in entry_points.items()]
    (about / "entry_points.txt").write_text("\n".join(["[hetbench]", *lines, ""]))


def with_path(*folders):
    """The environment of a process that also imports from these folders."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [*folders, *sys.path]))}


def bgzf_blocks(content, size=60_000):
    """The blocks that bgzip would write, the last of which is empty."""
    parts = [*(content[at : at + size] for at in range(0, len(content), size)), b""]
    header = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0"
    bodies = (gzip.compress(part, 1)[10:] for part in parts)
    return [header + (len(body) + 17).to_bytes(2, "little") + body for body in bodies]


def git(folder, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments]
    return subprocess.check_output(command, cwd=folder, text=True).strip()
