"""Checks a launch's arguments against the kernel's declaration, which a driver hardly does.

Only plain declarations are read. A parameter list made by a macro, or a type of the author's own,
is passed over.
"""

import re
import warnings
from collections.abc import Sequence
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
_QUALIFIER = re.compile(r"\b_*(?:const|global|constant|restrict|volatile)_*\b", re.IGNORECASE)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_PARAMETER = re.compile(r"\s*(\w[\w\s]*?)(\s*\*\s*|\s+)(\w+)\s*")

Given = tuple[np.dtype[Any], bool]  # an argument's type, and whether it is a buffer


def check_arguments(source: str, kernel: str, arguments: Sequence[Given]) -> None:
    """A buffer of another type gets only a warning, as a kernel may mean to read its bits."""
    lists = re.findall(rf"\bvoid\s+{re.escape(kernel)}\s*\(([^()]*)\)", _COMMENT.sub("", source))
    if len(lists) != 1:
        return
    matches = [_PARAMETER.fullmatch(text) for text in _QUALIFIER.sub("", lists[0]).split(",")]
    parameters = [match.groups() for match in matches if match]
    if len(parameters) < len(matches):
        return
    if len(parameters) != len(arguments):
        raise DeviceError(
            f"{kernel} takes {len(parameters)} arguments, and is given {len(arguments)}"
        )
    for (type_name, star, name), (given, is_buffer) in zip(parameters, arguments, strict=True):
        wanted, is_pointer = _TYPES.get(" ".join(type_name.split())), "*" in star
        if wanted is None:
            continue
        declared = f"{kernel} takes {name} as {type_name}{' *' * is_pointer}"
        is_float = "f" in (given.kind, wanted.kind)
        if is_pointer and is_buffer and is_float and given != wanted and given.kind in "iuf":
            message = f"{declared}, and is given a buffer of {given}, not of {wanted}"
            warnings.warn(message, InputWarning, stacklevel=3)
        elif not is_pointer and (
            is_buffer or given.itemsize != wanted.itemsize or (is_float and given != wanted)
        ):
            what = "a buffer" if is_buffer else f"np.{given}"
            raise DeviceError(f"{declared}, and is given {what}; pass np.{wanted}(...)")
