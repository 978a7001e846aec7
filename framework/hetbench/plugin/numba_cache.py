"""The disk cache of `hetbench.jit`, which several processes can fill at once."""

import contextlib
import fcntl
import functools
import glob
import hashlib
import importlib
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, entrypoints, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from hetbench.plugin.sources import home_folder, numba_cache_folder
from hetbench.support.cache import read_entry, try_to_store
from hetbench.support.files import fingerprint

INSTALLED_VARIABLE = "HETBENCH_COMPILED"

_folders: dict[Path, tuple[float, Path]] = {}  # by package: when its folder was found, and that
_LOCATORS = caching.CompileResultCacheImpl._locator_classes
_home_of = functools.cache(home_folder)


def folder_for(function: Callable[..., Any]) -> Path:
    """The function's cache folder. A package is read once, and again if this file is newer."""
    file = Path(function.__code__.co_filename)
    found_at, folder = _folders.get(_home_of(file), (0.0, None))
    if not folder or (file.exists() and file.stat().st_ctime >= found_at):
        found_at, folder = _folders[_home_of(file)] = time.time(), numba_cache_folder(file)
    return folder


def installed_folder() -> Path:
    """Where `compile_for_all_users` puts its copies of the folders that `folder_for` names."""
    return Path(os.environ.get(INSTALLED_VARIABLE) or f"{sys.prefix}/share/hetbench").absolute()


def add_cache(dispatcher: Any) -> None:
    """Cache a numba function. Its files are first touched when it is called, which few are."""
    folder, compile_or_load = folder_for(dispatcher.py_func), dispatcher.compile

    def compile_once(signature: Any) -> Any:
        with global_compiler_lock:
            if isinstance(dispatcher._cache, caching.NullCache):
                dispatcher._cache = _Cache(dispatcher.py_func, folder)
            with dispatcher._cache.locked():
                return compile_or_load(signature)

    dispatcher.compile = compile_once


class _CheckedFiles:
    """One function's index and code files. numba's own would be loaded even if they are damaged."""

    def __init__(
        self, base: Path, source_stamp: object, installed: "_CheckedFiles | None" = None
    ) -> None:
        self._base, self._stamp = f"{base}.{numba.__version__}", source_stamp
        self._index = Path(f"{self._base}.nbi")
        self._installed = installed

    def load(self, key: object) -> Any:
        digest = self._digests().get(key)
        code = digest and read_entry(self._code_file(digest))
        if code:
            return pickle.loads(code)
        return self._installed.load(key) if self._installed else None

    def save(self, key: object, data: object) -> None:
        code = serialize.dumps(data)
        digest = hashlib.sha256(code).hexdigest()[:16]
        try_to_store(self._code_file(digest), code)
        digests = self._digests() | {key: digest}
        try_to_store(self._index, serialize.dumps((self._stamp, digests)))
        # numba's code differs each time that it is compiled, so it never overwrites the old file.
        stored = self._index.parent.glob(f"{glob.escape(self._index.stem)}.*.nbc")
        for superseded in set(stored) - set(map(self._code_file, digests.values())):
            with contextlib.suppress(OSError):
                superseded.unlink()

    def flush(self) -> None:
        self._index.unlink(missing_ok=True)

    def _digests(self) -> dict[object, str]:
        """The digest of the code for each signature and target."""
        index = read_entry(self._index)
        stamp, digests = pickle.loads(index) if index else (None, {})
        return digests if stamp == self._stamp else {}

    def _code_file(self, digest: str) -> Path:
        return Path(f"{self._base}.{digest}.nbc")


class _Locator(_LOCATORS[0]):  # type: ignore[misc, valid-type]
    """numba's locator for `CACHE_DIR`, whose name differs between versions."""

    def ensure_cache_path(self) -> None:
        """If this raised for a read-only cache, numba would use its own, which can be stale."""

    def get_source_stamp(self) -> str:
        """An older numba takes the file's time, which a container image rounds."""
        return fingerprint([Path(self._py_file)])


class _Implementation(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator, *_LOCATORS)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Implementation

    def __init__(self, function: Callable[..., Any], folder: Path) -> None:
        previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            super().__init__(function)
        finally:
            numba.config.CACHE_DIR = previous
        self._base = Path(self.cache_path, self._impl.filename_base)
        stamp, installed = self._impl.locator.get_source_stamp(), None
        if self._base.is_relative_to(folder):
            copy = installed_folder() / self._base.relative_to(folder.parent)
            installed = _CheckedFiles(copy, stamp)
        self._cache_file = _CheckedFiles(self._base, stamp, installed)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for a process that is compiling this function, so as to load its result."""
        with contextlib.ExitStack() as stack:
            # A file system may have no locks, and the kernel refuses one that would deadlock.
            with contextlib.suppress(OSError):
                path = Path(f"{self._base}.lock")
                path.parent.mkdir(parents=True, exist_ok=True)
                fcntl.lockf(stack.enter_context(path.open("ab")), fcntl.LOCK_EX)
            yield

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import its whole compiler, and SciPy, which takes 0.4 s."""
        _define_symbols(context)
        return self._load_overload(signature, context)


@functools.cache
def _define_symbols(context: Any) -> None:
    """Run those parts of the compiler that define symbols to which cached code may link."""
    rtsys.initialize(context)
    importlib.import_module("numba.cpython.hashing")
    entrypoints.init_all()
