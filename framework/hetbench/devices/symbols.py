"""Finds a C++ function or kernel by the name that its author wrote, among mangled symbols."""

import ctypes
import functools
import re
from collections.abc import Collection

from hetbench.support.errors import DeviceError


def find_symbol(symbols: Collection[str], name: str) -> str | None:
    """The one symbol that `name` means. Namespaces and template arguments may be left out.

    Overloads are told apart by their whole signature, as in `scale(float*, int)`.
    """
    if name in symbols:
        return name
    wanted = _normalized(name)
    for spelling in (signature, plain_name, base_name):
        spelt = {symbol: _normalized(spelling(symbol)) for symbol in symbols}
        found = [symbol for symbol, own in spelt.items() if own == wanted]
        found = found or [symbol for symbol, own in spelt.items() if own.endswith(f"::{wanted}")]
        if found[1:]:
            listed = "; ".join(map(signature, found))
            raise DeviceError(f"{name} is ambiguous; name one of these in full: {listed}")
        if found:
            return found[0]
    return None


def qualified(symbols: Collection[str], name: str) -> str:
    """An instance's name, with the namespaces that its template's other instances have."""
    template, bracket, arguments = name.partition("<")
    names = {base_name(symbol) for symbol in symbols}
    found = [own for own in names if own.endswith(f"::{template}")]
    return found[0] + bracket + arguments if len(found) == 1 and template not in names else name


def identifier(name: str) -> str:
    """The bare identifier in a name such as `ns::reduce<float, 256>`."""
    return re.split(r"[<(]", name)[0].rpartition("::")[2].strip()


@functools.cache
def signature(symbol: str) -> str:
    """A symbol as C++, without its return type. One that is not mangled stays as it is."""
    text = _demangled(symbol).replace("(anonymous namespace)::", "")
    return text[_masked(text).partition("(")[0].rfind(" ") + 1 :]


def plain_name(symbol: str) -> str:
    """The name with its namespaces and template arguments, as in `ns::reduce<float, 256>`."""
    text = signature(symbol)
    return text[: len(_masked(text).partition("(")[0])]


def base_name(symbol: str) -> str:
    return plain_name(symbol).partition("<")[0]


def _masked(text: str) -> str:
    """The text with all template arguments, and their brackets, replaced by underscores."""
    while (masked := re.sub(r"<[^<>]*>", lambda match: "_" * len(match[0]), text)) != text:
        text = masked
    return text


def _normalized(name: str) -> str:
    return re.sub(r"\s+", "", re.sub(r"\b(\d+)[uUlL]+\b", r"\1", name))


def _demangled(symbol: str) -> str:
    if not symbol.startswith("_Z"):
        return symbol
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    text: bytes | None = demangle(symbol.encode(), None, None, None)
    return text.decode() if text else symbol
