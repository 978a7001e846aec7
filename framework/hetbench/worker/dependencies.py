"""Finds what the reference's answer depends on, so that its cached copy cannot go stale.

Python's audit events show the files that Python code opens, anywhere. inotify shows the files that
any code reads in the plugin's folder, and the process's memory map shows the shared libraries.
"""

import contextlib
import ctypes
import itertools
import os
import re
import struct
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any

from hetbench.plugin.sources import (
    IN_DOUBT,
    LIBRARY,
    PACKAGE,
    VARIABLES,
    home_folder,
    is_installed,
    presence_of,
    version_of,
)
from hetbench.support.cache_entries import cache_folder
from hetbench.worker.modules import module_files

MAX_WATCHED_FOLDERS = 300  # nearest first, since a lone file may lie in a home folder
# From <sys/inotify.h>.
IN_ACCESS, IN_CLOSE_NOWRITE, IN_Q_OVERFLOW, IN_ISDIR = 0x1, 0x10, 0x4000, 0x40000000
_EVENT = struct.Struct("iIII")  # the watch, the mask, a cookie and the length of the name
# After one of these, the answer may depend on anything.
_UNTRACEABLE = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "socket.connect")
# Compiled code that names one of these may read a file or a variable that nothing here can see.
_NATIVE_INPUT = re.compile(rb"\b(?:f?open(?:64)?|getenv)(?:\0|\s*\()|ifstream")
_NOT_FILES = (Path("/proc"), Path("/sys"), Path("/dev"))


class Dependencies:
    """Records from its creation, which must come before the plugin is imported, until `stop`."""

    def __init__(self, plugin_file: Path, problem_folder: Path) -> None:
        self._home, self._cache = home_folder(plugin_file), cache_folder().resolve()
        self._ignored = (*_NOT_FILES, PACKAGE, problem_folder.resolve())
        self._start, self._paths = time.time(), set[Path]()
        self._sought = set[Path]()  # of which only the presence was tested
        self._imported = set[str]()
        self._is_in_doubt, self._is_recording = False, True
        self._inotify, self._watched = _watch_reads(self._home, self._paths)
        self._patches = contextlib.ExitStack()
        self._also_note(os, "stat", lambda path, *_, **__: self._note(self._sought, path))
        self._also_note(
            type(os.environ), "__getitem__", lambda _, key: self._paths.add(VARIABLES / key)
        )
        sys.addaudithook(self._on_event)

    def stop(self, c_files: Mapping[Path, str]) -> dict[Path, str]:
        """The `version_of` each dependency. `c_files` are those that the device compiled."""
        self._is_recording = False
        self._patches.close()
        paths = {*self._paths, *self._read_in_home(), *map(Path, module_files().values())}
        with contextlib.suppress(FileNotFoundError):
            lines = Path("/proc/self/maps").read_text(errors="surrogateescape").splitlines()
            paths |= {Path(line[line.index("/") :]) for line in lines if "/" in line}
        for name in self._imported - sys.modules.keys():  # an optional module may appear later
            self._sought |= {self._home / name, self._home / f"{name}.py"}
        versions = {path: presence_of(path) for path in filter(self._matters, self._sought)}
        for path in filter(self._matters, paths):
            is_own = path.resolve().is_relative_to(self._home) or not is_installed(path)
            versions[path] = version_of(path, by_content=is_own)
            # A file that was edited meanwhile may not be what the reference read.
            self._is_in_doubt |= path.is_file() and self._start < path.stat().st_mtime < time.time()
        used = (p for p in versions if p in self._paths or p.is_relative_to(self._home))
        native = filter(_is_own_native_code, (*used, *c_files))
        self._is_in_doubt |= any(_NATIVE_INPUT.search(path.read_bytes()) for path in native)
        return IN_DOUBT if self._is_in_doubt else versions | dict(c_files)

    def _matters(self, path: Path) -> bool:
        real = path.resolve()
        if real.is_relative_to(self._cache):  # whose files are named for their content
            return self._home.is_relative_to(self._cache) and real.is_relative_to(self._home)
        return real in LIBRARY or not any(map(real.is_relative_to, self._ignored))

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._is_recording:
            return
        if event == "open" and not isinstance(arguments[0], int) and not arguments[2] & os.O_WRONLY:
            path = Path(os.fsdecode(arguments[0]))
            # hetbench's support package reads files only to fingerprint or to cache them.
            if not _caller().startswith(str(PACKAGE / "support")):
                with contextlib.suppress(ValueError):  # the file is not bytecode
                    path = Path(source_from_cache(str(path)))
                self._paths.add(path)
        elif event in ("os.listdir", "os.scandir", "ctypes.dlopen") and self._is_own_call():
            self._note(self._paths, arguments[0] or ("." if event != "ctypes.dlopen" else None))
        elif event == "import":
            self._imported.add(arguments[0].partition(".")[0])
        elif event in _UNTRACEABLE:
            self._is_in_doubt |= self._is_own_call()

    def _is_own_call(self) -> bool:
        caller = Path(_caller())
        is_library = is_installed(caller) or caller.is_relative_to(PACKAGE)
        return caller.is_absolute() and (caller.is_relative_to(self._home) or not is_library)

    def _also_note(self, owner: Any, name: str, note: Callable[..., None]) -> None:
        """Wrap a function that has no audit event."""
        original = getattr(owner, name)

        def noting(*arguments: Any, **keywords: Any) -> Any:
            if self._is_own_call():
                note(*arguments, **keywords)
            return original(*arguments, **keywords)

        setattr(owner, name, noting)
        self._patches.callback(setattr, owner, name, original)

    def _note(self, paths: set[Path], path: Any) -> None:
        if isinstance(path, str | bytes | os.PathLike):  # and not a descriptor
            paths.add(Path(os.fsdecode(path)))

    def _read_in_home(self) -> Iterator[Path]:
        """Python files are left out, as numba's cache reads them all for its own key."""
        self._is_in_doubt |= self._inotify < 0
        with contextlib.suppress(OSError):
            while events := os.read(self._inotify, 1 << 20):
                offset = 0
                while offset < len(events):
                    watch, mask, _, length = _EVENT.unpack_from(events, offset)
                    offset += _EVENT.size + length
                    name = os.fsdecode(events[offset - length : offset].rstrip(b"\0"))
                    self._is_in_doubt |= bool(mask & IN_Q_OVERFLOW)
                    if name and not mask & IN_ISDIR and not name.endswith(".py"):
                        yield self._watched[watch] / name
        with contextlib.suppress(OSError):
            os.close(self._inotify)


def _caller() -> str:
    """The file of the innermost frame outside the standard library, or "" for an import's own."""
    frame: FrameType | None = sys._getframe()
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if "importlib" in package:
            break
        if package not in sys.stdlib_module_names and frame.f_code.co_filename != __file__:
            return frame.f_code.co_filename
        frame = frame.f_back
    return ""


def _is_own_native_code(path: Path) -> bool:
    is_native = ".so" in path.suffixes or path.suffix in (".c", ".cc", ".cpp", ".h", ".hpp")
    return is_native and path.is_file() and not is_installed(path.resolve())


def _watch_reads(home: Path, links: set[Path]) -> tuple[int, dict[int, Path]]:
    """An inotify descriptor, negative if there is none, and its folders by watch.

    A read through a link is reported where the link leads, so all links to files go in `links`.
    """
    libc, watched, folders = ctypes.CDLL(None), {}, [home]
    descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if sys.platform == "linux" else -1
    for folder in itertools.islice(folders, MAX_WATCHED_FOLDERS * (descriptor >= 0)):
        watch = libc.inotify_add_watch(descriptor, bytes(folder), IN_ACCESS | IN_CLOSE_NOWRITE)
        watched[watch] = folder
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            named = [one for one in entries if not one.name.startswith((".", "__pycache__"))]
            links.update(Path(one) for one in named if one.is_symlink() and not one.is_dir())
            folders += [Path(one) for one in named if one.is_dir()]
    return descriptor, watched
