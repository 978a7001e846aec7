"""Joins a kernel file, its includes and its definitions into one text.

That text is all that a compiler sees, so it is also a complete cache key. `#line` marks keep the
author's file names and line numbers in the compiler's messages.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from hetbench.support.errors import DeviceError

INCLUDE_FOLDER = Path(__file__).parent / "include"
_INCLUDE = re.compile(r'\s*#\s*include\s+"([^"]+)"')

_LINE_MARK = re.compile(r'#line (\d+) (".*")')


def flatten(path: Path, defines: Mapping[str, object]) -> str:
    """The text of a kernel file, after its definitions and with its includes expanded."""
    if not path.is_file():
        raise DeviceError(f"{path}: no such kernel file")
    return _joined(defines, _lines(path.resolve(), ()))


def flatten_text(text: str, caller: Path, defines: Mapping[str, object]) -> str:
    """`flatten` for a kernel given as a string by the Python file `caller`.

    If the string appears literally in that file, errors get that file's line numbers.
    """
    python = caller.read_text(encoding="utf-8-sig") if caller.is_file() else ""
    if text not in python:
        return _joined(
            defines, _expanded(text, caller.with_name(f"<string in {caller.name}>"), 1, ())
        )
    first = 1 + python.count("\n", 0, python.index(text))
    return _joined(defines, _expanded(text, caller, first, ()))


def restore_locations(message: str, source: str) -> str:
    """Put file names and lines into a message of NVIDIA's OpenCL compiler, which ignores #line."""

    def location(match: re.Match[str]) -> str:
        for distance, line in enumerate(reversed(source.split("\n")[: int(match[1]) - 1])):
            if mark := _LINE_MARK.fullmatch(line):
                return f"{json.loads(mark[2])}:{int(mark[1]) + distance}"
        return match[0]

    return re.sub(r"<kernel>:(\d+)", location, message)


def _joined(defines: Mapping[str, object], lines: Iterable[str]) -> str:
    head = [f"#define {name} {value}" for name, value in defines.items()]
    return "\n".join([*head, *lines, ""])


def _lines(path: Path, parents: tuple[Path, ...]) -> Iterator[str]:
    if path not in parents:
        yield from _expanded(path.read_text(encoding="utf-8-sig"), path, 1, parents)


def _expanded(text: str, path: Path, first: int, parents: tuple[Path, ...]) -> Iterator[str]:
    quoted = json.dumps(str(path), ensure_ascii=False)
    yield f"#line {first} {quoted}"
    for number, line in enumerate(text.split("\n"), first):
        match = _INCLUDE.match(line)
        candidates = [path.parent / match[1], INCLUDE_FOLDER / match[1]] if match else []
        if included := next((file for file in candidates if file.is_file()), None):
            yield from _lines(included.resolve(), (*parents, path))
            yield f"#line {number + 1} {quoted}"
        else:
            yield line
