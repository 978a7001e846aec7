"""Finds a C++ function or kernel by the name that its author wrote, among mangled symbols.

A namespace may be left out. A name takes one of these forms:

- `reduce` is the function of that name, or the file's only instance of that template.
- `reduce<float, 256>` is that instance. If the file has none, it is compiled into a second copy of
  the file, which has its own global, `__device__` and `__constant__` variables. So is a `static`
  function on the CPU.
- `fill(int*, int)` is one of several overloads.
"""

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
        found = [symbol for symbol, text in spelt.items() if text == wanted]
        found = found or [symbol for symbol, text in spelt.items() if text.endswith(f"::{wanted}")]
        if found[1:]:
            listed = "; ".join(map(signature, found))
            raise DeviceError(f"{name} is ambiguous; name one of these in full: {listed}")
        if found:
            return found[0]
    return None


def qualified(source: str, name: str) -> str:
    """The name with the namespaces around its first declaration, unless it has some already."""
    if "::" in name.partition("<")[0]:
        return name
    scopes: list[str] = []
    declaration = rf"\b{re.escape(identifier(name))}\s*\("
    tokens = rf"//.*|/\*(?s:.*?)\*/|namespace\s+([\w:]+)\s*\{{|[{{}}]|{declaration}"
    for token in re.finditer(tokens, source):
        if token[0].startswith("/"):
            continue
        if token[0].endswith("("):
            return "::".join([*filter(None, scopes), name])
        scopes = scopes[:-1] if token[0] == "}" else [*scopes, token[1] or ""]
    return name


def parameter_types(symbol: str) -> list[str] | None:
    """A C++ function's parameter types, or None if the symbol is not mangled."""
    text = signature(symbol)[len(plain_name(symbol)) + 1 : -1]
    if not symbol.startswith("_Z"):
        return None
    spans = re.finditer(r"(?:[^,(]|\([^()]*\))+", _masked(text))
    return [text[span.start() : span.end()].strip() for span in spans]


def template_result(symbol: str) -> str:
    """The return type, which only the symbol of a template's instance includes."""
    return _demangled(symbol).removesuffix(signature(symbol)).strip()


def identifier(name: str) -> str:
    """The bare identifier in a name such as `ns::reduce<float, 256>`."""
    return re.split(r"[<(]", name)[0].rpartition("::")[2].strip()


@functools.cache
def signature(symbol: str) -> str:
    """A symbol as C++, without its return type. One that is not mangled stays as it is."""
    text = _demangled(symbol)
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
    return re.sub(r"\s+|\bconst\b", "", re.sub(r"\b(\d+)[uUlL]+\b", r"\1", name))


def _demangled(symbol: str) -> str:
    if not symbol.startswith("_Z"):
        return symbol
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    text: bytes | None = demangle(symbol.encode(), None, None, None)
    return text.decode().replace("(anonymous namespace)::", "") if text else symbol
