"""What a variant asks to have compiled, and the text that each compiler is given for it.

nvcc and the C compiler read the files themselves. An OpenCL driver is given one text with the
includes expanded, since its cache would not notice an edit to an included file. `#line` marks keep
the author's file names and line numbers in the compiler's messages.
"""

import hashlib
import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from hetbench.support.errors import DeviceError

INCLUDE_FOLDER = Path(__file__).parent.parent / "include"
# An `#include`, or the end of a conditional branch. A compiler ignores the `#line` marks in a
# branch that it skips, so another mark must follow the branch.
_DIRECTIVE = re.compile(
    r"^[ \t]*#[ \t]*"
    r'(?:include[ \t]*(?:"(?P<quoted>[^"\n]+)"|<(?P<angled>[^>\n]+)>)|else\b|elif\b|endif\b)'
    r"(?:.*\\\n)*.*",
    re.MULTILINE,
)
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

    def flattened(self) -> str:
        """The text for a compiler that reads no file."""
        return self._expanded(_Includes(self.include, repeats_headers=True))

    def translation_unit(self) -> str:
        """The text for a compiler that finds the includes itself."""
        if self.text is not None:
            return self._expanded(_AbsoluteIncludes(()))
        return _with_defines(self.defines, f'#include "{self.path}"')

    def declarations(self) -> str:
        """The text to read kernels and types from, which leaves out the `include` folders."""
        return self._expanded(_Includes(()))

    def files(self) -> set[Path]:
        """The source, and the headers that it includes by name."""
        text = self._expanded(_Includes(self.include))
        return {Path(json.loads(quoted)) for _, quoted in set(_LINE_MARK.findall(text))}

    @property
    def compiler_options(self) -> list[str]:
        return [*self.options, *(f"-I{folder}" for folder in self.include)]

    def _expanded(self, includes: "_Includes") -> str:
        """The definitions, `-D` options included, and the source with its includes expanded."""
        pairs = (word[2:].strip().partition("=") for word in self.options if word.startswith("-D"))
        defines = {**{name: value if sign else 1 for name, sign, value in pairs}, **self.defines}
        if self.text is None:
            return _with_defines(defines, includes.expand_file(self.path))
        # If the string appears literally in the Python file, errors get that file's line numbers.
        python = self.path.read_text(encoding="utf-8-sig") if self.path.is_file() else ""
        home, first = self.path.with_name(f"<string in {self.path.name}>"), 1
        if self.text in python:
            home, first = self.path, 1 + python.count("\n", 0, python.index(self.text))
        return _with_defines(defines, includes.expand(self.text, home, first))


def restore_locations(message: str, source: str) -> str:
    """Put file names and lines into a message of NVIDIA's OpenCL compiler, which ignores #line."""

    def location(match: re.Match[str]) -> str:
        for distance, line in enumerate(reversed(source.split("\n")[: int(match[1]) - 1])):
            if mark := _LINE_MARK.fullmatch(line):
                return f"{json.loads(mark[2])}:{int(mark[1]) + distance}"
        return match[0]

    return re.sub(r"<kernel>:(\d+)", location, message)


def _with_defines(defines: Mapping[str, object], text: str) -> str:
    head = [f"#define {name} {value}" for name, value in defines.items()]
    return "\n".join([*head, text, ""])


class _Includes:
    """Replaces each `#include` with its header, if that is beside the file or in `folders`.

    A text that will be compiled needs `repeats_headers`, as an `#if` may hide the first copy. Its
    size then grows with the number of routes to a header, which is vast in a library such as CUB.
    """

    def __init__(self, folders: Sequence[Path], *, repeats_headers: bool = False) -> None:
        self._folders, self._repeats_headers = [*folders, INCLUDE_FOLDER], repeats_headers
        # A header within itself is always skipped, as its include guard would leave it out.
        self._skipped: set[Path] = set()

    def expand_file(self, path: Path) -> str:
        text, is_once = _ONCE.subn("", path.read_text(encoding="utf-8-sig", errors="replace"))
        self._skipped.add(path)
        text = self.expand(text, path, 1)
        if self._repeats_headers:
            self._skipped.remove(path)
        if not is_once:
            return text
        guard = f"ONCE_{hashlib.sha256(bytes(path)).hexdigest()[:16]}"
        return f"#ifndef {guard}\n#define {guard}\n{text}\n#endif"

    def expand(self, text: str, path: Path, first_line: int) -> str:
        quoted = json.dumps(str(path), ensure_ascii=False)

        def replacement(directive: re.Match[str]) -> str:
            next_line = first_line + text.count("\n", 0, directive.end()) + 1
            mark = f"#line {next_line} {quoted}"
            header = self._find(directive, path.parent)
            if header is None:
                return f"{directive[0]}\n{mark}"
            return mark if header in self._skipped else f"{self.expand_file(header)}\n{mark}"

        return f"#line {first_line} {quoted}\n{_DIRECTIVE.sub(replacement, text)}"

    def _find(self, directive: re.Match[str], beside: Path) -> Path | None:
        if not (name := directive["quoted"] or directive["angled"]):
            return None
        searched = [beside, *self._folders] if directive["quoted"] else self._folders
        candidates = (folder / name for folder in searched)
        return next((file.resolve() for file in candidates if file.is_file()), None)


class _AbsoluteIncludes(_Includes):
    """Names each header by its absolute path, as a string is compiled in another folder."""

    def expand_file(self, path: Path) -> str:
        return f'#include "{path}"'
