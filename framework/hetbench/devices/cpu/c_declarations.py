"""Checks a call of a C or C++ function against its declaration, and finds what it returns.

`source` is preprocessed text. A C++ function's symbol gives its parameters' types exactly.
"""

import re
from collections.abc import Sequence

import numpy as np

from hetbench.devices.compilers import signatures, symbols
from hetbench.devices.compilers.signatures import Declared, Given
from hetbench.support.dtypes import DType
from hetbench.support.errors import DeviceError

_INTEGER_WORDS = {"signed", "unsigned", "char", "short", "int", "long", "bool", "_Bool"}
_INTEGER_CODES = {"char": "b", "short": "h", "long": "l"}
_OWNS_MEMORY = re.compile(r"\b(?:vector|(?:basic_)?string|valarray|\w+_ptr|span|map|set|list)\b")


def check_call(source: str, name: str, symbol: str, arguments: Sequence[Given]) -> DType | None:
    """Raise unless the arguments fit. Return the type of the number that is returned, if any."""
    function = symbols.identifier(name)
    exact = _mangled_parameters(symbol)
    parameters = signatures.read_parameters(source, function)
    if exact is not None and _types(source, exact) != _types(source, parameters):
        parameters = exact
    for (type_name, is_pointer, parameter), (given, is_array) in signatures.paired(
        function, parameters, arguments
    ):
        declared = f"{function} takes {parameter} as {type_name}{' *' if is_pointer else ''}"
        _refuse_containers(declared, type_name)
        wanted = _number(source, type_name)
        if wanted is None:
            fits = is_array or not is_pointer
        else:
            fits = is_array == is_pointer and signatures.fits(given, wanted)
        if not fits:
            what = f"an array of {given}" if is_array else f"np.{given}"
            array = "an array" if wanted is None else f"an array of {wanted}"
            remedy = array if is_pointer else f"np.{wanted}(...)"
            raise DeviceError(f"{declared}, and is given {what}; pass {remedy}")
    results = {symbols.template_result(symbol)} - {""} or _results(source, function, exact)
    for result in results:
        _refuse_containers(f"{function} returns {result}", result)
    numbers = {_number(source, result) for result in results}
    if len(numbers) > 1:
        raise DeviceError(
            f"cannot tell what {name} returns; call it from a function of a unique name"
        )
    return numbers.pop() if numbers else None


def _refuse_containers(declared: str, type_name: str) -> None:
    if ("<" in type_name or "string" in type_name) and _OWNS_MEMORY.search(type_name):
        raise DeviceError(f"{declared}; call it from a function that takes pointers and numbers")


def _mangled_parameters(symbol: str) -> list[Declared] | None:
    types = symbols.parameter_types(symbol)
    if types is None:
        return None
    parameters = []
    for number, text in enumerate(types, 1):
        base = re.sub(r"\b(?:const|volatile|restrict)\b|[*&]|\([*&]\)|\[\d+\]", "", text).strip()
        is_pointer = bool(re.search(r"[*&]", text.rpartition(">")[2]))
        type_name = f"{base} *" if text.count("*") > 1 else base
        parameters.append((type_name, is_pointer, f"argument {number}"))
    return parameters


def _results(source: str, function: str, exact: Sequence[Declared] | None) -> set[str]:
    """The return types of the definitions of this name; of those that match, if any does."""
    found = []
    definition = (
        rf"{re.escape(function)}(?<!\w{re.escape(function)})\s*\(([^;{{}}]*)\)([^;{{}}()]*)\{{"
    )
    for match in re.finditer(definition, source):
        head = re.sub(r"(?:\w+::)+$", "", source[max(match.start() - 200, 0) : match.start()])
        result = match[2].partition("->")[2] or re.split(r'[;{}()"]|(?<!:):(?!:)', head)[-1]
        parameters = signatures.parse_parameters(match[1])
        is_match = exact is not None and _types(source, parameters) == _types(source, exact)
        found += [(is_match, text)] if (text := signatures.unqualified(result)) else []
    return {text for is_match, text in found if is_match} or {text for _, text in found}


def _types(source: str, parameters: Sequence[Declared]) -> list[tuple[str, bool]]:
    return [(str(_number(source, type_name)), pointer) for type_name, pointer, _ in parameters]


def _number(source: str, name: str) -> DType | None:
    """The number that a type means on this CPU, where `long` and `char` have known widths."""
    if name.endswith(" *"):
        return np.dtype(np.uintp)
    words = set((signatures.meaning(source, name) or "").split())
    if not (words and words <= _INTEGER_WORDS):
        resolved = signatures.resolve_type(source, name)
        return resolved if isinstance(resolved, np.dtype) else None
    if words & {"bool", "_Bool"}:
        return np.dtype(bool)
    code = next((code for word, code in _INTEGER_CODES.items() if word in words), "i")
    return np.dtype(code.upper() if "unsigned" in words else code)
