"""Fills numba's cache on several cores. numba itself compiles one function at a time."""

import contextlib
import hashlib
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from subprocess import DEVNULL

import numba
from llvmlite import binding

from hetbench.plugin.numba_cache import folder_for
from hetbench.support.cache import read_entry, try_to_store
from hetbench.support.subprocesses import python_command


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
    machine = numba.__version__, sys.version, binding.get_host_cpu_name()
    digests = {key: hashlib.sha256(ascii((key, machine)).encode()).hexdigest() for key in parts}
    marks = {key: folder_for(compile_part) / f"{digest}.done" for key, digest in digests.items()}
    new = [key for key in parts if read_entry(marks[key]) is None]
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


def _compile_parts() -> None:
    compile_part, keys = pickle.loads(bytes.fromhex(sys.argv[1]))
    for key in keys:
        compile_part(key)
