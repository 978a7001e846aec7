"""Checks a launch's arguments against the kernel's declaration, which the drivers barely do.

Only plain declarations can be read. If a macro makes the parameter list, positional arguments go
unchecked, and arguments by name are refused.

A kernel's first launch is checked. On CUDA, every argument's size is also checked against the
compiled kernel. No check covers the types of a struct's fields.

- By position, a scalar of another width, or a float for an integer, is an error. A buffer that
  mixes up floating-point types gets a warning, also through a `typedef` or a macro that is defined
  once. A `typedef struct` is not checked.
- By name, scalars and buffers must have exactly the declared type, also through a `typedef` or a
  macro that is defined once. A `typedef struct` must be a NumPy record with the same field names,
  in order.
"""

import functools
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from hetbench.support.dtypes import DType
from hetbench.support.errors import DeviceError, InputWarning

_TYPES = {
    name: np.dtype(dtype)
    for dtype, names in {
        "float32": ["float"],
        "float64": ["double"],
        "int32": ["int", "i32"],
        "uint32": ["uint", "u32", "unsigned", "unsigned int"],
        "int64": ["i64", "long long"],
        "uint64": ["u64", "ulong", "unsigned long long"],
    }.items()
    for name in names
}
_ALL_TYPES = {**_TYPES, "u8": np.dtype(np.uint8), "u16": np.dtype(np.uint16)}
_QUALIFIER = re.compile(
    r"\b_*(?:const|global|local|constant|restrict|volatile|static|inline|extern)_*\b(?=[\s*&]*\w)"
    r"|\bstd::",
    re.IGNORECASE,
)
_DEFINITIONS = [
    re.compile(r"typedef\s+struct\b[^{;]*(?P<text>\{[^{}]*\})\s*(?P<name>\w+)\s*;"),
    re.compile(r"typedef\s+(?P<text>[\w ]+)\s*\b(?P<name>\w+)\s*;"),
    re.compile(r"#[ \t]*define[ \t]+(?P<name>\w+)[ \t]+(?P<text>.+)"),
    re.compile(r"\busing (?P<name>\w+) = (?P<text>[\w ]+);"),
]
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_PARAMETER = re.compile(r"\s*(\w[\w\s]*?)(\s*[*&][\s*]*|\s+)(\w+)\s*((?:\[[^]]*\]\s*)*)")
_POINTER_TO_ARRAY = re.compile(r"\(\s*\*\s*(\w+)\s*\)(?=\s*\[)")
_FIELD = re.compile(r"(\w+)\s*(?:\[[^]]*\]\s*)*[,;]")

Given = tuple[DType, bool]  # an argument's type, and whether it is a buffer
Declared = tuple[str, bool, str]  # a parameter's type, whether it is a pointer, and its name


def check_positional(source: str, kernel: str, arguments: Sequence[Given]) -> None:
    """A buffer of another type gets only a warning, as a kernel may mean to read its bits.

    So does a floating-point type behind another name, as only the compiler can be sure of that.
    """
    is_template = re.search(rf"template\s*<[^;{{}}]*\b{re.escape(kernel)}\s*\(", _code(source))
    for parameter, (given, is_buffer) in paired(kernel, read_parameters(source, kernel), arguments):
        type_name, is_pointer, name = parameter
        wanted, named = _TYPES.get(type_name), resolve_type(source, type_name)
        if isinstance(named, np.dtype) and named.kind == "f" and not is_template:
            wanted = named
        if wanted is None:
            continue
        declared = f"{kernel} takes {name} as {type_name}{' *' if is_pointer else ''}"
        is_float = "f" in (given.kind, wanted.kind)
        if is_pointer and is_buffer and is_float and given != wanted and given.kind in "iuf":
            message = f"{declared}, and is given a buffer of {given}, not of {wanted}"
            warnings.warn(message, InputWarning, stacklevel=4)
        elif not is_pointer and (is_buffer or not fits(given, wanted)):
            what = "a buffer" if is_buffer else f"np.{given}"
            message = f"{declared}, and is given {what}; pass np.{wanted}(...)"
            if type_name in _TYPES:
                raise DeviceError(message)
            warnings.warn(message, InputWarning, stacklevel=4)


def fits(given: DType, wanted: DType) -> bool:
    if "f" in (given.kind, wanted.kind):
        return given == wanted
    return given.itemsize == wanted.itemsize


def paired(
    kernel: str, parameters: Sequence[Declared], arguments: Sequence[Given]
) -> Iterator[tuple[Declared, Given]]:
    if parameters and len(parameters) != len(arguments):
        raise DeviceError(
            f"{kernel} takes {len(parameters)} arguments, and is given {len(arguments)}; they are "
            + ", ".join(name for _, _, name in parameters)
        )
    return zip(parameters, arguments, strict=False)


def check_named(source: str, kernel: str, arguments: Mapping[str, Given]) -> list[str]:
    """Require exactly the declared names and types, and return the names in the declared order."""
    if not (parameters := read_parameters(source, kernel)):
        raise DeviceError(f"found no plain declaration of {kernel} to match argument names with")
    names = [name for _, _, name in parameters]
    if odd := sorted(arguments.keys() ^ names):
        raise DeviceError(
            f"{kernel} takes {', '.join(names)}; missing or unknown: {', '.join(odd)}"
        )
    for type_name, is_pointer, name in parameters:
        (given, is_buffer), wanted = arguments[name], resolve_type(source, type_name)
        if not given.itemsize:  # `Shared`, which has no type
            is_right = is_pointer
        elif wanted is None:
            is_right = is_buffer or not is_pointer
        else:
            form = given.names if isinstance(wanted, tuple) else given
            is_right = is_buffer == is_pointer and form == wanted
        if not is_right:
            what = f"a buffer of {given}" if is_buffer else f"np.{given}"
            declared = f"{type_name}{' *' if is_pointer else ''}"
            raise DeviceError(f"{kernel} takes {name} as {declared}, and is given {what}")
    return names


def read_parameters(source: str, kernel: str) -> list[Declared]:
    """The kernel's parameters, or none if they are unclear."""
    # A set, since a header that is included twice appears twice in the source.
    head = rf"{re.escape(kernel)}(?<!\w{re.escape(kernel)})\s*\(((?:[^()]|\([^()]*\))*)\)"
    code = _code(source)
    lists = set(re.findall(rf"{head}[\s\w]*\{{", code) or re.findall(rf"void\s+{head}", code))
    return parse_parameters(lists.pop()) if len(lists) == 1 else []


def unqualified(type_name: str) -> str:
    return " ".join(_QUALIFIER.sub("", type_name).split())


def parse_parameters(text: str) -> list[Declared]:
    parameters = []
    for declaration in _POINTER_TO_ARRAY.sub(r" *\1", text).split(","):
        match = _PARAMETER.fullmatch(unqualified(declaration.partition("=")[0]))
        if not match:
            return []
        type_name = " ".join(match[1].split()) + (" *" if match[2].count("*") > 1 else "")
        parameters.append((type_name, bool(match[2].strip() or match[4]), match[3]))
    return parameters


def resolve_type(source: str, name: str) -> DType | tuple[str, ...] | None:
    """A number's dtype or a struct's field names, through any typedef or macro defined once."""
    final = meaning(source, name) or ""
    return tuple(_FIELD.findall(final)) if final.startswith("{") else _ALL_TYPES.get(final)


def meaning(source: str, name: str) -> str | None:
    """What a type's name finally stands for, or None if it has several definitions."""
    definitions, seen = _definitions(source), set()
    while name in definitions and name not in _ALL_TYPES and name not in seen:
        seen.add(name)
        name, *others = definitions[name]
        if others:
            return None
    return name


@functools.lru_cache(maxsize=4)
def _definitions(source: str) -> dict[str, set[str]]:
    """The texts that each typedef, macro or alias stands for."""
    definitions: dict[str, set[str]] = {}
    for pattern in _DEFINITIONS:
        for match in pattern.finditer(_code(source)):
            definitions.setdefault(match["name"], set()).add(match["text"].strip())
    return definitions


@functools.lru_cache(maxsize=4)
def _code(source: str) -> str:
    return _COMMENT.sub("", source)
