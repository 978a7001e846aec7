"""Runs nvcc or a C compiler, and keeps the result until a file that the compiler read changes."""

import hashlib
import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hetbench.devices.compilers.kernel_source import INCLUDE_FOLDER
from hetbench.support.cache import read_entry, try_to_store
from hetbench.support.cache_entries import cache_folder, cache_path
from hetbench.support.errors import CompileError
from hetbench.support.files import fingerprint
from hetbench.support.scratch import scratch_folder

OUTPUT = "output"
# Names a folder that the parent deletes. A worker may be killed while it is compiling.
SCRATCH_VARIABLE = "HETBENCH_SCRATCH"
# The pointer by which a source is made to emit a template's instance or a static function.
ENTRY = "hetbench_entry"
# The preprocessor names each file that it reads in such a line.
_FILE_MARK = re.compile(rb'^# \d+ "([^<].*)"[ \d]*$', re.MULTILINE)
_SYSTEM_FOLDERS = ("/usr/include/", "/usr/lib/")


class Build(NamedTuple):
    image: bytes
    facts: Any  # what `inspect` returned
    files: Mapping[Path, str]  # the digest of each file that went into it


def build(
    command: Sequence[str],
    source: str,
    path: Path,
    *,
    name: str,
    folder: str,
    inspect: Callable[[Path], Any],
    target: str = "",
) -> Build:
    """Compile `source`, which came from `path`, into the cache's `folder`.

    The command reads the file `name`, writes `OUTPUT`, and keeps its preprocessed text. `inspect`
    gets the folder of those files, and returns JSON. `target` is what else the binary depends on.
    """
    version = subprocess.run([command[0], "--version"], capture_output=True, check=False).stdout
    entry = cache_path(folder, f"{_digest(source, command, version, target)}.build")
    if stored := read_entry(entry):
        head, _, image = stored.partition(b"\n")
        facts, files = json.loads(head)
        found = Build(image, facts, _digests(map(Path, files)))
        if [*found.files.values()] == [*files.values()]:
            return found
    with scratch_folder(os.environ.get(SCRATCH_VARIABLE)) as work:
        (work / name).write_text(source, encoding="utf-8", errors="surrogateescape")
        (work / "hetbench.h").symlink_to(INCLUDE_FOLDER / "hetbench.h")
        start = time.time()
        done = subprocess.run(
            [*command, "-I."],
            cwd=work,
            env={**os.environ, "TMPDIR": str(work)},
            capture_output=True,
            errors="replace",
            check=False,
        )
        if done.returncode:
            raise CompileError(f"{path} does not compile:\n{done.stderr or done.stdout}".strip())
        digests = _digests(_files_read(work, command, path.parent))
        built = Build((work / OUTPUT).read_bytes(), inspect(work), digests)
    # A file that was edited meanwhile may not be what the compiler read.
    if not any(file.exists() and start < file.stat().st_mtime < time.time() for file in digests):
        head = json.dumps([built.facts, {str(file): digests[file] for file in digests}]).encode()
        try_to_store(entry, head + b"\n" + built.image)
    return built


def opencl_cache_folders() -> dict[str, Path]:
    """Where PoCL, NVIDIA's driver and, for other drivers, PyOpenCL keep what they compile."""
    return {name: cache_folder("opencl", name) for name in ("pocl", "nvidia", "other")}


def _files_read(work: Path, command: Sequence[str], home: Path) -> list[Path]:
    """The user's sources, headers and libraries, and the paths where others could replace them."""
    texts = (file.read_bytes() for pattern in ("*.i", "*.ii") for file in work.glob(pattern))
    names = {os.fsdecode(name) for text in texts for name in _FILE_MARK.findall(text)}
    files = {
        Path(name) if os.path.isabs(name) else (work / name).resolve()  # noqa: PTH117
        for name in (*names, *command[1:])
        if not name.startswith(_SYSTEM_FOLDERS)
        and not name.endswith(".py")  # only `#line` names it
    }
    files = {f for f in files if f.is_file() and not f.is_relative_to(work.resolve())}
    values = {
        flag: [word[2:] for word in command if word[:2] == flag] for flag in ("-I", "-L", "-l")
    }
    libraries = [f"lib{name}{suffix}" for name in values["-l"] for suffix in (".a", ".so")]
    return sorted(
        files
        | {Path(folder, file.name) for folder in (str(home), *values["-I"]) for file in files}
        | {Path(folder, name) for folder in values["-L"] for name in libraries}
    )


def _digests(files: Iterable[Path]) -> dict[Path, str]:
    return {file: fingerprint([file]) for file in files}


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
