"""Loads a problem's or a candidate's code, and compiles the candidates ahead, side by side."""

import contextlib
import functools
import hashlib
import importlib.util
import linecache
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import msgspec

from hetbench import (
    HetbenchError,
    InputError,
    UnsupportedError,
    available_memory,
    cache_folder,
    hold_lock,
    usable_cores,
)
from kernel_suites.definitions import CompileOptions, Solution, read_solution
from kernel_suites.suite import Source

COMPILER_BYTES = 4 << 30  # nvcc may take this much for PyTorch's headers
POLL_SECONDS = 0.2
CPP_SUFFIXES = (".cu", ".cpp", ".cc", ".cxx", ".c")
# The module that each language needs, and the package that has it.
PACKAGES = {
    "triton": ("triton", "triton"),
    "cute_dsl": ("cutlass", "nvidia-cutlass-dsl"),
    "cutile": ("cuda.tile", "cuda-tile"),
    "cudnn_frontend": ("cudnn", "nvidia-cudnn-frontend"),
}
ANYWHERE = {"pytorch", "python", "cpp"}  # the languages that need no GPU
_T = TypeVar("_T")


class CompileError(HetbenchError):
    """hetbench gives a row the failure `compile error` for an exception of this name."""


def run_module(path: str, text: str) -> ModuleType:
    """Import a file from its text. Triton and tracebacks find that text too."""
    module = ModuleType(f"kernel_suites_{_digest(text)}")
    module.__file__, sys.modules[module.__name__] = path, module
    linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
    exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    return module


def member(module: ModuleType, name: str, place: str) -> Any:
    if not callable(found := getattr(module, name, None)):
        raise InputError(f"{place}: defines no {name}")
    return found


def _once(load: Callable[[Source], _T]) -> Callable[[Source], _T]:
    """An error is kept too: PyTorch takes a failed build for done, and would then hide it."""
    outcomes: dict[str, _T | Exception] = {}

    @functools.wraps(load)
    def loaded(source: Source) -> _T:
        if source.path not in outcomes:
            try:
                outcomes[source.path] = load(source)
            except Exception as error:
                outcomes[source.path] = error
        if isinstance(outcome := outcomes[source.path], Exception):
            raise outcome
        return outcome

    return loaded


@_once
def load_candidate(source: Source) -> ModuleType:
    """A KernelBench candidate. Many name their extensions alike, so each gets its own folder."""
    sys.path.append(str(Path(source.path).parent))
    if "cpp_extension" not in source.text:
        return run_module(source.path, source.text)
    with _build_folder(source) as folder:
        os.environ["TORCH_EXTENSIONS_DIR"] = str(folder)
        return run_module(source.path, source.text)


@_once
def load_solution(source: Source) -> tuple[Solution, Callable[..., Any]]:
    """A `solution.json`, and its entry point."""
    solution = read_solution(source)
    _require_languages(solution)
    file_name, _, function = solution.spec.entry_point.partition("::")
    with _build_folder(source) as folder:
        files = folder / "sources"
        for file in solution.sources:
            if (
                not (path := files / file.path).exists()
                or path.read_bytes() != file.content.encode()
            ):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(file.content.encode())
        if (entry := files / file_name).suffix == ".py":
            sys.path[:0] = [str(entry.parent), str(files)]
            module = run_module(str(entry), entry.read_text(encoding="utf-8-sig"))
        else:
            module = _extension(solution, files, folder)
    return solution, member(module, function, f"{source.path}: spec.entry_point: {file_name}")


def compile_ahead(
    sources: Iterable[Source], timeout: float, progress: Callable[[float, float, str], None]
) -> None:
    """Fill the cache with the candidates' C++ extensions. An error shows later, in its own row."""
    waiting = deque(source for source in sources if _has_extension(source))
    total, limit = len(waiting), max(1, min(usable_cores(), available_memory() // COMPILER_BYTES))
    running: dict[subprocess.Popen[bytes], float] = {}  # with their deadlines
    try:
        while waiting or running:
            while waiting and len(running) < limit:
                running[_start_compiler(waiting.popleft())] = time.monotonic() + timeout
            progress(total - len(waiting) - len(running), total, "compiling")
            time.sleep(POLL_SECONDS)
            for process, deadline in list(running.items()):
                if process.poll() is not None or time.monotonic() > deadline:
                    _end(process)
                    del running[process]
    finally:
        for process in running:
            _end(process)


def build_from_stdin() -> None:
    source = msgspec.json.decode(sys.stdin.buffer.read(), type=Source)
    (load_candidate if source.path.endswith(".py") else load_solution)(source)


def _has_extension(source: Source) -> bool:
    if source.path.endswith(".py"):
        return "cpp_extension" in source.text
    with contextlib.suppress(InputError):
        return ".py::" not in read_solution(source).spec.entry_point
    return False


def _start_compiler(source: Source) -> subprocess.Popen[bytes]:
    process = subprocess.Popen(
        [sys.executable, "-c", f"import {__name__} as own; own.build_from_stdin()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert process.stdin
    with contextlib.suppress(BrokenPipeError), process.stdin:
        process.stdin.write(msgspec.json.encode(source))
    return process


def _end(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextlib.contextmanager
def _build_folder(source: Source) -> Iterator[Path]:
    import torch

    folder = cache_folder("kernel_suites", _digest(f"{torch.__version__}{source.text}"))
    # pip puts ninja beside the interpreter, whose folder need not be on the path.
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    with hold_lock(folder / "building", lambda: None):
        # After a killed build, PyTorch would wait for its own lock for ever.
        for stale in (*folder.glob("lock"), *folder.glob("*/lock")):
            stale.unlink()
        try:
            yield folder
        except RuntimeError as error:
            if "Ninja is required" in str(error):
                raise UnsupportedError("ninja is not installed; pip install ninja") from None
            if "Error building extension" not in str(error):
                raise
            lines = [line for line in str(error).splitlines() if "error" in line]
            raise CompileError(f"{source.path}: " + "\n".join(lines[:5] or [str(error)])) from None


def _extension(solution: Solution, files: Path, folder: Path) -> ModuleType:
    from torch.utils import cpp_extension

    options = solution.spec.compile_options or CompileOptions()
    paths = [files / file.path for file in solution.sources]
    is_cuda = any(path.suffix == ".cu" for path in paths)
    # A toolkit has only a stub of the driver's library, and a driver may lack the link's name.
    stubs = [f"-L{cpp_extension.CUDA_HOME}/lib64/stubs"] if is_cuda else []
    module: ModuleType = cpp_extension.load(
        "solution",
        [str(path) for path in paths if path.suffix in CPP_SUFFIXES],
        extra_cflags=options.cflags,
        extra_cuda_cflags=options.cuda_cflags,
        extra_ldflags=[*stubs, *(flag for flag in options.ld_flags if is_cuda or flag != "-lcuda")],
        extra_include_paths=[str(files), *map(str, _cutlass_headers())],
        build_directory=str(folder),
    )
    return module


def _cutlass_headers() -> list[Path]:
    home = Path(os.environ.get("CUTLASS_DIR", "/usr/local/cutlass"))
    return list(filter(Path.is_dir, (home / "include", home / "tools/util/include")))


def _require_languages(solution: Solution) -> None:
    import torch
    from torch.utils import cpp_extension

    spec = solution.spec
    languages = {*spec.languages, *filter(None, [spec.language])}
    for module, package in (PACKAGES[name] for name in sorted(languages & PACKAGES.keys())):
        parts = module.partition(".")[0], module
        if not all(importlib.util.find_spec(name) for name in parts):
            raise UnsupportedError(f"{module} is not installed; pip install {package}")
    if (others := sorted(languages - ANYWHERE)) and not torch.cuda.is_available():
        raise UnsupportedError(f"{others[0]} needs an NVIDIA GPU, and PyTorch's build for CUDA")
    if ".py::" in spec.entry_point:
        return
    if spec.binding not in (None, "torch"):
        raise UnsupportedError(f"spec.binding is {spec.binding}, and only torch is supported")
    if others and not (cpp_extension.CUDA_HOME or shutil.which("nvcc")):
        raise UnsupportedError("nvcc is not installed; install the CUDA toolkit")
    if "cutlass" in languages and not _cutlass_headers():
        raise UnsupportedError("CUTLASS is not installed; clone it, and set CUTLASS_DIR")
    system = Path("/usr/include")
    folders = (system, *system.glob("*"), Path(f"{cpp_extension.CUDA_HOME}/include"))
    if "cudnn" in languages and not any((own / "cudnn.h").exists() for own in folders):
        raise UnsupportedError("cuDNN's headers are not installed; install libcudnn9-dev")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
