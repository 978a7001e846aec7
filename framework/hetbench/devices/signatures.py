"""Checks the arguments of a kernel or a C function against its declaration.

Only plain declarations can be read. If a macro makes the parameter list, positional arguments go
unchecked, and arguments by name are refused.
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
        "int32": ["int", "i32", "signed int", "int32_t"],
        "uint32": ["uint", "u32", "unsigned", "unsigned int", "uint32_t"],
        "int64": ["i64", "long long", "int64_t"],
        "uint64": ["u64", "ulong", "unsigned long long", "uint64_t"],
    }.items()
    for name in names
}
_ALL_TYPES = {**_TYPES, "u8": np.dtype(np.uint8), "u16": np.dtype(np.uint16)}
_INTEGER_WORDS = {"signed", "unsigned", "char", "short", "int", "long", "bool", "_Bool"}
_QUALIFIER = re.compile(
    r"\b_*(?:const|global|local|constant|restrict|volatile|static|inline|extern)_*\b|\bstd::",
    re.IGNORECASE,
)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_PARAMETER = re.compile(r"\s*(\w[\w\s]*?)(\s*[*&][\s*]*|\s+)(\w+)\s*((?:\[[^]]*\]\s*)*)")
_POINTER_TO_ARRAY = re.compile(r"\(\s*\*\s*(\w+)\s*\)(?=\s*\[)")
_FIELD = re.compile(r"(\w+)\s*(?:\[[^]]*\]\s*)*[,;]")

Given = tuple[DType, bool]  # an argument's type, and whether it is a buffer


def check_positional(source: str, kernel: str, arguments: Sequence[Given]) -> None:
    """A buffer of another type gets only a warning, as a kernel may mean to read its bits."""
    for (type_name, is_pointer, name), (given, is_buffer) in _paired(source, kernel, arguments):
        wanted, named = _TYPES.get(type_name), resolve_type(source, type_name)
        # Behind another name, only floating-point types are checked: an integer may be an address.
        if isinstance(named, np.dtype) and named.kind == "f":
            wanted = named
        if wanted is None:
            continue
        declared = f"{kernel} takes {name} as {type_name}{' *' * is_pointer}"
        is_float = "f" in (given.kind, wanted.kind)
        if is_pointer and is_buffer and is_float and given != wanted and given.kind in "iuf":
            message = f"{declared}, and is given a buffer of {given}, not of {wanted}"
            warnings.warn(message, InputWarning, stacklevel=4)
        elif not is_pointer and (is_buffer or not _fits(given, wanted)):
            what = "a buffer" if is_buffer else f"np.{given}"
            raise DeviceError(f"{declared}, and is given {what}; pass np.{wanted}(...)")


def check_call(source: str, function: str, arguments: Sequence[Given]) -> None:
    """The same for C, where every mismatch is an error. A pointer to bytes takes any array."""
    for (type_name, is_pointer, name), (given, is_array) in _paired(source, function, arguments):
        wanted = _c_type(source, type_name)
        if wanted is None:
            fits = is_array or not is_pointer
        else:
            is_bytes = is_pointer and wanted.itemsize == 1
            fits = is_array == is_pointer and (is_bytes or _fits(given, wanted))
        if not fits:
            what = f"an array of {given}" if is_array else f"np.{given}"
            array = "an array" if wanted is None else f"an array of {wanted}"
            raise DeviceError(
                f"{function} takes {name} as {type_name}{' *' * is_pointer}, and is given {what}; "
                f"pass {array if is_pointer else f'np.{wanted}(...)'}"
            )


def return_type(source: str, function: str) -> DType | None:
    """The type of the number that a C function returns, if it plainly returns one."""
    code = _code(source)
    definitions = re.finditer(rf"\s{re.escape(function)}\s*\([^;{{]*\{{", code)
    heads = (re.split(r"[^\w\s]", code[: found.start()][-200:])[-1] for found in definitions)
    words = {" ".join(_QUALIFIER.sub("", head).split()) for head in heads}
    types = {dtype for name in words if (dtype := _c_type(source, name)) is not None}
    return types.pop() if len(types) == 1 else None


def _fits(given: DType, wanted: DType) -> bool:
    if "f" in (given.kind, wanted.kind):
        return given == wanted
    return given.itemsize == wanted.itemsize


def _paired(
    source: str, kernel: str, arguments: Sequence[Given]
) -> Iterator[tuple[tuple[str, bool, str], Given]]:
    parameters = read_parameters(source, kernel)
    if parameters and len(parameters) != len(arguments):
        raise DeviceError(
            f"{kernel} takes {len(parameters)} arguments, and is given {len(arguments)}"
        )
    return zip(parameters, arguments, strict=False)


def _c_type(source: str, name: str) -> DType | None:
    """The number that a type means on this CPU, where `long` and `char` have known widths."""
    meaning = "u64" if name.endswith("*") else _meaning(source, name) or ""
    if (words := meaning.split()) and _INTEGER_WORDS.issuperset(words):
        if {"bool", "_Bool"} & {*words}:
            return np.dtype(bool)
        code = next(
            (c for c, w in zip("bhl", ("char", "short", "long"), strict=True) if w in words), "i"
        )
        return np.dtype(code.upper() if "unsigned" in words else code)
    return _ALL_TYPES.get(meaning)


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
            fits = is_pointer
        elif wanted is None:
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
    head = rf"{re.escape(kernel)}(?<!\w{re.escape(kernel)})\s*\(((?:[^()]|\([^()]*\))*)\)"
    code = _code(source)
    lists = set(re.findall(rf"{head}[\s\w]*\{{", code) or re.findall(rf"void\s+{head}", code))
    text = _QUALIFIER.sub("", lists.pop()) if len(lists) == 1 else ""
    parameters = []
    for match in map(_PARAMETER.fullmatch, _POINTER_TO_ARRAY.sub(r" *\1", text).split(",")):
        if not match:
            return []
        type_name = " ".join(match[1].split()) + " *" * (match[2].count("*") > 1)
        parameters.append((type_name, bool(match[2].strip() or match[4]), match[3]))
    return parameters


def resolve_type(source: str, name: str) -> DType | tuple[str, ...] | None:
    """A number's dtype or a struct's field names, through any typedef or macro defined once."""
    meaning = _meaning(source, name) or ""
    return tuple(_FIELD.findall(meaning)) if meaning.startswith("{") else _ALL_TYPES.get(meaning)


@functools.lru_cache
def _meaning(source: str, name: str) -> str | None:
    """What a type's name finally stands for, or None if it has several definitions."""
    code, seen = _code(source), set()
    while name not in _ALL_TYPES and name not in seen and not name.startswith("{"):
        seen.add(name)
        word = re.escape(name)
        typedef = rf"typedef\s+(?:struct\b[^{{;]*(\{{[^{{}}]*\}})|([\w ]+))\s*\b{word}\s*;"
        found = re.findall(typedef, code) + re.findall(rf"#define {word} (.+)", code)
        found += re.findall(rf"\busing {word} = ([\w ]+);", code)
        if len(meanings := {"".join(groups).strip() for groups in found}) > 1:
            return None
        name = meanings.pop() if meanings else name
    return name


@functools.lru_cache(maxsize=4)
def _code(source: str) -> str:
    return _COMMENT.sub("", source)
