"""Compiles C and C++ for this CPU, and calls its functions with checked arguments.

A `.c` file is C, and any other file or a string is C++. It may hold a `main`. The compiler is `$CC`
or `$CXX`, by default `cc` or `c++`, with `-O3 -march=native -fopenmp`.

A contiguous array is passed as a pointer, a strided input as a packed copy, and a NumPy scalar or
record by value. Arguments are checked against the declaration after preprocessing. An array of
another type than the pointer's is an error, unless that points to `void`. Containers such as
`std::vector` are refused: call such a function from one that takes pointers.
"""

import ctypes
import functools
import math
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hetbench.devices.compilers.build import ENTRY, OUTPUT, Build, build
from hetbench.devices.compilers.kernel_source import KernelSource
from hetbench.devices.compilers.symbols import find_symbol, identifier, qualified, signature
from hetbench.devices.cpu.c_declarations import check_call
from hetbench.devices.info import cpu_info
from hetbench.devices.program import Program
from hetbench.support.cache_entries import cache_folder
from hetbench.support.dtypes import DType
from hetbench.support.errors import DeviceError, MissingLibraryError
from hetbench.support.files import naming_cache

# -Bsymbolic makes a call within the file reach the file's own function, and never one of libc's.
OPTIONS = ("-O3", "-march=native", "-fopenmp", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-save-temps")
_SYSTEM_TEXT = re.compile(r'^# \d+ ".*" [\d ]*3[ 4]*\n((?:(?!# \d+ ").*\n)*)', re.MULTILINE)
_SIMPLE_TYPEDEF = re.compile(r"^(?:__extension__ )?typedef [\w ]+;", re.MULTILINE)


def compile_library(source: KernelSource, entry: str | None = None) -> tuple[Program, Build]:
    """Compile and load. The function `entry` is emitted even if it is static or a template."""
    is_c = source.path.suffix == ".c"
    variable, default, name = ("CC", "cc", "unit.c") if is_c else ("CXX", "c++", "unit.cpp")
    compiler = shlex.split(os.environ.get(variable) or default)
    if not shutil.which(compiler[0]):
        raise MissingLibraryError(
            f"{compiler[0]} is not on PATH; install gcc and g++, or set {variable}"
        )
    text = source.translation_unit()
    if entry:
        text += f"void *{ENTRY} = (void *){entry};\n"
    # The compiler runs in another folder, so a source or library among the options needs its path.
    options = [str(Path(o).resolve()) if os.path.isfile(o) else o for o in source.compiler_options]  # noqa: PTH113
    options += [f"-Wl,-rpath,{option[2:]}" for option in options if option.startswith("-L")]
    name = f"hetbench_{name}"
    command = [*compiler, *OPTIONS, name, *options, "-lm", "-o", OUTPUT]
    built = build(
        command, text, source.path, name=name, folder="c", inspect=_inspect, target=cpu_info().model
    )
    symbols, declarations = built.facts
    return Program(_load(built.image), source=declarations, symbols=symbols, origin=source), built


def bind(
    program: Program,
    name: str,
    arguments: Sequence[Any],
    with_entry: Callable[[KernelSource, str], Program],
) -> Callable[..., Any]:
    """The program's function of that name, ready for `ctypes_arguments` of these types."""
    given = [_given(name, number, argument) for number, argument in enumerate(arguments, 1)]
    symbol, word = find_symbol(program.symbols, name), re.escape(identifier(name))
    if symbol:
        address = ctypes.c_void_p.from_buffer(program.native[symbol])
    elif program.origin and "(" not in name and re.search(rf"\b{word}\s*\(", program.source):
        copy = with_entry(program.origin, qualified(program.source, name))
        address = ctypes.c_void_p.in_dll(copy.native, ENTRY)
        is_entry = (s for s in copy.symbols if bytes(copy.native[s]) == bytes(address))
        symbol = next(is_entry, name)
    else:
        known = ", ".join(dict.fromkeys(map(signature, program.symbols)))
        raise DeviceError(f"the program has no function {name!r}; it has: {known}")
    result = check_call(program.source, name, symbol, given)
    types = (ctypes.c_void_p if is_array else _ctypes_type(dtype) for dtype, is_array in given)
    prototype = ctypes.CFUNCTYPE(None if result is None else _ctypes_type(result), *types)
    function = prototype(address.value or 0)
    return function if result is None else lambda *values: result.type(function(*values))


def ctypes_arguments(name: str, arguments: Sequence[Any]) -> list[Any]:
    """Each array as a pointer, and each scalar by value."""
    values = []
    for number, argument in enumerate(arguments, 1):
        if isinstance(argument, np.generic):
            values.append(_ctypes_type(argument.dtype).from_buffer_copy(argument.tobytes()))
        elif argument.flags.c_contiguous:
            values.append(ctypes.c_void_p(argument.ctypes.data))
        else:
            raise DeviceError(f"argument {number} of {name} is not contiguous; pass a copy of it")
    return values


@functools.cache
def _ctypes_type(dtype: DType) -> Any:
    """NumPy's own conversion makes fields of a struct's padding, and so picks other registers."""
    if dtype.subdtype:
        return _ctypes_type(dtype.base) * math.prod(dtype.shape)
    if not dtype.names:
        return np.ctypeslib.as_ctypes_type(dtype)
    fields = [(name, _ctypes_type(dtype[name])) for name in dtype.names]
    struct = type("Struct", (ctypes.Structure,), {"_fields_": fields})
    if ctypes.sizeof(struct) != dtype.itemsize:
        raise DeviceError(f"{dtype} is not laid out as a C struct; make it with align=True")
    return struct


def _given(name: str, number: int, argument: object) -> tuple[DType, bool]:
    if not isinstance(argument, np.ndarray | np.generic):
        raise TypeError(
            f"argument {number} of {name} has the type {type(argument).__name__}; pass a NumPy "
            "array, or a NumPy scalar of the declared type, such as np.uint64(n) for size_t"
        )
    is_plain = argument.dtype.kind in "biu" or argument.dtype.char in "fd" or argument.dtype.names
    if isinstance(argument, np.generic) and not is_plain:
        raise TypeError(f"argument {number} of {name} is {argument.dtype}; pass it in an array")
    return argument.dtype, isinstance(argument, np.ndarray)


def _inspect(folder: Path) -> tuple[list[str], str]:
    """The functions' symbols; and the preprocessed text, with only typedefs from system headers."""
    table = subprocess.run(
        ["nm", "-D", "--defined-only", OUTPUT], cwd=folder, capture_output=True, check=True
    )
    symbols = re.findall(r" [TWi] (\S+)", table.stdout.decode())
    text = "".join(file.read_text(errors="replace") for file in sorted(folder.glob("*.i*")))
    text = _SYSTEM_TEXT.sub(_kept_of_system_text, text)
    return symbols, re.sub(r"^#.*\n", "", text, flags=re.MULTILINE)


def _kept_of_system_text(match: re.Match[str]) -> str:
    """A system header's macro, such as `bool`, expands to a line that is marked as its own."""
    is_macro = match[1].count("\n") == 1 and ";" not in match[1]
    return match[1] if is_macro else "\n".join([*_SIMPLE_TYPEDEF.findall(match[1]), ""])


def _load(image: bytes) -> ctypes.CDLL:
    """Load a new copy, whose global variables no earlier workload of this process has touched.

    It is bound lazily, which `ctypes` cannot do, since the file's `main` may call absent code.
    """
    libc = ctypes.CDLL(None)
    libc.dlopen.restype, libc.dlerror.restype = ctypes.c_void_p, ctypes.c_char_p
    folder = cache_folder("c", "loading")  # /tmp may forbid running code
    with naming_cache(folder), tempfile.NamedTemporaryFile(dir=folder) as copy:
        copy.write(image)
        copy.flush()
        if not (handle := libc.dlopen(os.fsencode(copy.name), os.RTLD_LAZY)):
            cause = os.fsdecode(libc.dlerror()).removeprefix(f"{copy.name}: ")
            advice = "name its other sources or libraries in options"
            raise DeviceError(f"the compiled code does not load ({cause}); {advice}")
        return ctypes.CDLL(copy.name, handle=handle)
