"""Reads a git repository. Nothing here changes it, its index or its working tree."""

import contextlib
import os
import subprocess
from pathlib import Path

from hetbench.support.errors import InputError
from hetbench.support.scratch import scratch_folder

SUBMODULE_MODE = "160000"
# git sets these for its hooks. They would take the place of the folder's own repository.
HOOK_VARIABLES = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


def git(folder: Path, *arguments: str, **variables: str) -> str:
    """The output of a git command in this folder. If it fails, `InputError` has git's reason."""
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    variables = {k: v for k, v in os.environ.items() if k not in HOOK_VARIABLES} | variables
    try:
        done = subprocess.run(command, env=variables, capture_output=True, check=False)
    except FileNotFoundError:
        raise InputError("git is not on PATH") from None
    if done.returncode:
        raise InputError(os.fsdecode(done.stderr).strip().removeprefix("fatal: "))
    return os.fsdecode(done.stdout).removesuffix("\n")


def try_git(folder: Path, *arguments: str) -> str | None:
    with contextlib.suppress(InputError):
        return git(folder, *arguments)
    return None


def export_commit(root: Path, commit: str, target: Path) -> None:
    """Write a commit's files into `target`, with those of the submodules that are checked out.

    `git archive` would leave out the files that are marked `export-ignore`.
    """
    with scratch_folder() as folder:
        index = str(Path(folder, "index"))
        git(root, "read-tree", commit, GIT_INDEX_FILE=index)
        git(root, "checkout-index", "--all", f"--prefix={target}/", GIT_INDEX_FILE=index)
    for entry in filter(None, git(root, "ls-tree", "-r", "-z", commit).split("\0")):
        fields, _, name = entry.partition("\t")
        mode, _, pinned = fields.split()
        if mode == SUBMODULE_MODE and (root / name / ".git").exists():
            try:
                export_commit(root / name, pinned, target / name)
            except InputError as error:
                raise InputError(f"submodule {name}: {error}; fetch its history") from None
