"""Fills numba's cache on several cores. numba itself compiles one function at a time."""

import contextlib
import hashlib
import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from subprocess import DEVNULL

import numba
from llvmlite import binding

from hetbench.plugin.numba_cache import INSTALLED_VARIABLE, folder_for, installed_folder
from hetbench.support.cache import read_entry, try_to_store
from hetbench.support.errors import HetbenchError, InputError
from hetbench.support.files import CACHE_VARIABLE
from hetbench.support.scratch import scratch_folder
from hetbench.support.subprocesses import SubprocessFailedError, call_in_subprocess, python_command


@contextlib.contextmanager
def compiling_ahead(
    compile_part: Callable[[str], None],
    parts: Mapping[str, str],
    processes: int,
    *,
    is_quiet: bool = False,
) -> Iterator[None]:
    """On a first use, run `compile_part(key)` for each key of `parts` while this block runs.

    It is a module's own function, and calls compiled functions with the types that the block will
    use. Other processes run it, and the block's calls wait for their code. A line on standard
    error lists the values of `parts`, which should come with the slowest first.
    """
    machine = numba.__version__, sys.version, numba.config.CPU_NAME or binding.get_host_cpu_name()
    digests = {key: hashlib.sha256(ascii((key, machine)).encode()).hexdigest() for key in parts}
    marks = {key: folder_for(compile_part) / f"{digest}.done" for key, digest in digests.items()}
    installed = installed_folder() / folder_for(compile_part).name
    new = [
        key
        for key, mark in marks.items()
        if read_entry(mark) is None and read_entry(installed / mark.name) is None
    ]
    if new and not is_quiet:
        print(f"compiling, once: {', '.join(parts[key] for key in new)}", file=sys.stderr)
    command, environment = python_command(_compile_parts)
    count = min(processes, len(new)) if processes > 1 else 0
    with contextlib.ExitStack() as stack:
        children = []
        for number in range(count):
            task = pickle.dumps((compile_part, new[number::count])).hex()
            # A part that fails there is compiled here when it is needed, and shows its error then.
            child = subprocess.Popen(
                [*command, task], stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, env=environment
            )
            children.append(stack.enter_context(child))
            stack.callback(child.kill)
        yield
        for child in children:
            child.wait()
    for key in new:
        try_to_store(marks[key], b"")


def compile_for_all_users(use: Callable[[], None]) -> Path:
    """Run `use` in a fresh process, and keep what it compiles with the installation.

    `use` is a module's own function. Anyone can read the folder that is returned, and code that
    is not in a user's own cache is loaded from there.
    """
    target = installed_folder()
    with contextlib.suppress(OSError):
        for folder in (folder for folder in [*target.parents[::-1], target] if not folder.exists()):
            folder.mkdir()
            folder.chmod(0o755)
    if not (target.is_dir() and os.access(target, os.W_OK)):
        raise InputError(
            f"{target}: cannot be written; run this as the owner of the installation, or set "
            f"{INSTALLED_VARIABLE} to another folder, now and when the code is used"
        )
    with scratch_folder(target) as cache:
        variables = {CACHE_VARIABLE: str(cache), INSTALLED_VARIABLE: str(cache / "nothing")}
        try:
            call_in_subprocess(use, variables=variables)
        except SubprocessFailedError as error:
            raise HetbenchError(f"compiling failed: {error}") from None
        for folder in (cache / "numba").iterdir():
            for path in (folder, *folder.rglob("*")):
                path.chmod(0o755 if path.is_dir() else 0o644)
            shutil.rmtree(target / folder.name, ignore_errors=True)
            folder.rename(target / folder.name)
    return target


def _compile_parts() -> None:
    compile_part, keys = pickle.loads(bytes.fromhex(sys.argv[1]))
    for key in keys:
        compile_part(key)
