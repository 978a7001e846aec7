"""NumPy dtypes for the kernels' structs. The typedefs in the headers are their only definition."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

Dtypes = Mapping[str, np.dtype[Any]]

_NUMBERS = {"u32": "u4", "i32": "i4", "u64": "u8", "i64": "i8", "float": "f4", "double": "f8"}
_STRUCT = re.compile(
    r"typedef struct (?:__attribute__\(\(aligned\((\d+)\)\)\) )?\{([^}]*)\} (\w+);"
)
_DECLARATOR = re.compile(r"(\w+)(?:\[(.+?)\])?")  # a field's name, and any array length


def read_structs(source: str, row_type: str, constants: Mapping[str, int]) -> Dtypes:
    """The dtype of `Row` and of each struct whose fields are all numbers or arrays of numbers.

    Other structs exist only within a thread. An array's length is a sum of `constants` and numbers.
    """
    numbers = {**_NUMBERS, "Row": _NUMBERS[row_type]}
    dtypes = {"Row": np.dtype(numbers["Row"])}
    for alignment, body, struct in _STRUCT.findall(re.sub(r"//.*", "", source)):
        declarations = [text.split(maxsplit=1) for text in body.split(";")[:-1]]
        if any(type_name not in numbers for type_name, _ in declarations):
            continue
        names, formats = [], []
        for type_name, declarators in declarations:
            for name, length in _DECLARATOR.findall(declarators):
                terms = [int(constants.get(term, term)) for term in length.split(" + ") if term]
                names.append(name)
                formats.append(
                    f"({sum(terms)},){numbers[type_name]}" if terms else numbers[type_name]
                )
        dtypes[struct] = _padded(names, formats, int(alignment or 1))
    return dtypes


def size_checks(dtypes: Dtypes) -> str:
    """C declarations that fail to compile if a type does not have the size of its dtype."""
    return " ".join(
        f"typedef char size_of_{name}[sizeof({name}) == {dtype.itemsize} ? 1 : -1];"
        for name, dtype in dtypes.items()
    )


def make_struct(dtype: np.dtype[Any], **fields: object) -> np.void:
    """A struct to pass to a kernel by value. Any `fields` that it lacks are ignored."""
    struct: np.void = np.array([tuple(fields[name] for name in dtype.names or ())], dtype)[0]
    return struct


def _padded(names: list[str], formats: list[str], alignment: int) -> np.dtype[Any]:
    size = np.dtype({"names": names, "formats": formats}, align=True).itemsize
    size += -size % alignment
    return np.dtype({"names": names, "formats": formats, "itemsize": size}, align=True)
