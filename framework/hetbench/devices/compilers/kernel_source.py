"""What a variant asks to have compiled, and the text that each compiler is given for it.

nvcc and the C compiler read the files themselves. An OpenCL driver is given one text with the
includes expanded, since its cache would not notice an edit to an included file. `#line` marks keep
the author's file names and line numbers in the compiler's messages.
"""

import hashlib
import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from hetbench.support.errors import DeviceError

INCLUDE_FOLDER = Path(__file__).parent.parent / "include"
_INCLUDE = re.compile(r'\s*#\s*include\s*(?:"([^"]+)"|<([^>]+)>)')
_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)
_LINE_MARK = re.compile(r'#line (\d+) (".*")')

Options = str | Sequence[str]
Folders = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class KernelSource:
    """A file, or with `text` a string that the Python file `path` gave."""

    path: Path
    defines: Mapping[str, object] = field(default_factory=dict)
    text: str | None = None
    options: Sequence[str] = ()
    include: Sequence[Path] = ()

    @classmethod
    def of(
        cls,
        path: Path,
        text: str | None,
        defines: Mapping[str, object],
        options: Options,
        include: Folders,
    ) -> Self:
        """The arguments of `compile`, with absolute paths, and with each `-I` in `include`."""
        if text is None and not path.is_file():
            advice = "; for one beside the plugin, use Path(__file__).with_name(...)"
            fault = f"{path.absolute()}: no such kernel file"
            raise DeviceError(fault if path.is_absolute() else fault + advice)
        folders = [include] if isinstance(include, str | Path) else list(include)
        words = iter(shlex.split(options) if isinstance(options, str) else map(str, options))
        others = []
        for word in words:
            if word in ("-I", "-D", "-L"):
                word += next(words, "")
            if word.startswith("-I"):
                folders.append(word[2:].strip())
            elif word.startswith("-L"):
                others.append(f"-L{Path(word[2:]).absolute()}")
            elif word in ("-isystem", "-iquote", "-include"):
                others += [word, str(Path(next(words, "")).absolute())]
            else:
                others.append(word)
        if missing := [folder for folder in folders if not Path(folder).is_dir()]:
            raise DeviceError(f"{missing[0]}: no such include folder")
        return cls(path.resolve(), defines, text, others, [Path(f).resolve() for f in folders])

    def flattened(self, *, with_folders: bool = True) -> str:
        """The definitions, `-D` options included, and the source with its includes expanded."""
        pairs = (word[2:].strip().partition("=") for word in self.options if word.startswith("-D"))
        defines = {**{name: value if sign else 1 for name, sign, value in pairs}, **self.defines}
        folders = self.include if with_folders else ()
        if self.text is None:
            return _joined(defines, _lines(self.path, (), folders))
        # If the string appears literally in the Python file, errors get that file's line numbers.
        python = self.path.read_text(encoding="utf-8-sig") if self.path.is_file() else ""
        home, first = self.path.with_name(f"<string in {self.path.name}>"), 1
        if self.text in python:
            home, first = self.path, 1 + python.count("\n", 0, python.index(self.text))
        return _joined(defines, _expanded(self.text, home, first, (), folders))

    def translation_unit(self) -> str:
        """The text for a compiler that finds the includes itself."""
        if self.text is not None:
            return self.flattened(with_folders=False)
        return _joined(self.defines, [f'#include "{self.path}"'])

    def files(self) -> set[Path]:
        """The source, and the headers that it includes by name."""
        return {Path(json.loads(quoted)) for _, quoted in _LINE_MARK.findall(self.flattened())}

    @property
    def compiler_options(self) -> list[str]:
        return [*self.options, *(f"-I{folder}" for folder in self.include)]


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


def _lines(path: Path, parents: tuple[Path, ...], folders: Sequence[Path]) -> Iterator[str]:
    if path in parents:
        return  # its include guard, which the compiler has yet to see, would leave it out
    text, is_once = _ONCE.subn("", path.read_text(encoding="utf-8-sig", errors="replace"))
    lines = _expanded(text, path, 1, parents, folders)
    if is_once:
        guard = f"ONCE_{hashlib.sha256(bytes(path)).hexdigest()[:16]}"
        lines = iter([f"#ifndef {guard}", f"#define {guard}", *lines, "#endif"])
    yield from lines


def _expanded(
    text: str, path: Path, first: int, parents: tuple[Path, ...], folders: Sequence[Path]
) -> Iterator[str]:
    quoted = json.dumps(str(path), ensure_ascii=False)
    yield f"#line {first} {quoted}"
    for number, line in enumerate(text.split("\n"), first):
        candidates = []
        if match := _INCLUDE.match(line):
            searched = [*([path.parent] if match[1] else ()), *folders, INCLUDE_FOLDER]
            candidates = [folder / (match[1] or match[2]) for folder in searched]
        if included := next((file for file in candidates if file.is_file()), None):
            yield from _lines(included.resolve(), (*parents, path), folders)
            yield f"#line {number + 1} {quoted}"
        else:
            yield line
