"""Checks a launch's arguments against the kernel's declaration, which the drivers barely do.

Only plain declarations can be read. If a macro makes the parameter list, positional arguments go
unchecked, and arguments by name are refused.
"""

import functools
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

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
_QUALIFIER = re.compile(r"\b_*(?:const|global|constant|restrict|volatile)_*\b", re.IGNORECASE)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_PARAMETER = re.compile(r"\s*(\w[\w\s]*?)(\s*\*\s*|\s+)(\w+)\s*")
_FIELD = re.compile(r"(\w+)\s*(?:\[[^]]*\]\s*)*[,;]")

Given = tuple[np.dtype[Any], bool]  # an argument's type, and whether it is a buffer


def check_positional(source: str, kernel: str, arguments: Sequence[Given]) -> None:
    """A buffer of another type gets only a warning, as a kernel may mean to read its bits."""
    if not (parameters := read_parameters(source, kernel)):
        return
    if len(parameters) != len(arguments):
        raise DeviceError(
            f"{kernel} takes {len(parameters)} arguments, and is given {len(arguments)}"
        )
    for (type_name, is_pointer, name), (given, is_buffer) in zip(
        parameters, arguments, strict=True
    ):
        if (wanted := _TYPES.get(type_name)) is None:
            continue
        declared = f"{kernel} takes {name} as {type_name}{' *' * is_pointer}"
        is_float = "f" in (given.kind, wanted.kind)
        if is_pointer and is_buffer and is_float and given != wanted and given.kind in "iuf":
            message = f"{declared}, and is given a buffer of {given}, not of {wanted}"
            warnings.warn(message, InputWarning, stacklevel=4)
        elif not is_pointer and (
            is_buffer or given.itemsize != wanted.itemsize or (is_float and given != wanted)
        ):
            what = "a buffer" if is_buffer else f"np.{given}"
            raise DeviceError(f"{declared}, and is given {what}; pass np.{wanted}(...)")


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
        if wanted is None:
            fits = is_buffer or not is_pointer
        else:
            own = given.names if isinstance(wanted, tuple) else given
            fits = is_buffer == is_pointer and own == wanted
        if not fits:
            what = f"a buffer of {given}" if is_buffer else f"np.{given}"
            declared = f"{type_name}{' *' * is_pointer}"
            raise DeviceError(f"{kernel} takes {name} as {declared}, and is given {what}")
    return names


def read_parameters(source: str, kernel: str) -> list[tuple[str, bool, str]]:
    """Each parameter's type, whether it is a pointer, and its name; or none if they are unclear."""
    # A set, since a header that is included twice appears twice in the source.
    lists = set(re.findall(rf"void\s+{re.escape(kernel)}\s*\(([^()]*)\)", _code(source)))
    texts = _QUALIFIER.sub("", lists.pop()).split(",") if len(lists) == 1 else []
    matches = list(filter(None, map(_PARAMETER.fullmatch, texts)))
    parameters = [(" ".join(match[1].split()), "*" in match[2], match[3]) for match in matches]
    return parameters if len(matches) == len(texts) else []


@functools.lru_cache
def resolve_type(source: str, name: str) -> np.dtype[Any] | tuple[str, ...] | None:
    """A number's dtype or a struct's field names, through any typedef or macro defined once."""
    code, seen = _code(source), set()
    while name not in _ALL_TYPES and name not in seen:
        seen.add(name)
        word = re.escape(name)
        typedef = rf"typedef\s+(?:struct\b[^{{;]*(\{{[^{{}}]*\}})|([\w ]+))\s*\b{word}\s*;"
        found = re.findall(typedef, code) + re.findall(rf"#define {word} (.+)", code)
        if len(meanings := {"".join(groups).strip() for groups in found}) != 1:
            return None
        if (name := meanings.pop()).startswith("{"):
            return tuple(_FIELD.findall(name))
    return _ALL_TYPES.get(name)


@functools.lru_cache(maxsize=4)
def _code(source: str) -> str:
    return _COMMENT.sub("", source)
