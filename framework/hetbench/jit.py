"""numba for plugins: a cache that never serves stale code, and the instructions that it lacks."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import extending

from hetbench.sources import numba_cache_folder

_Function = TypeVar("_Function", bound=Callable[..., Any])
_cache_folder = functools.cache(numba_cache_folder)


def jit(function: _Function) -> _Function:
    """Compile with numba, free of the GIL, cached on disk by the source of the whole package."""
    previous = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_cache_folder(Path(function.__code__.co_filename)))
    try:
        return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
    finally:
        numba.config.CACHE_DIR = previous


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """`numba.extending.intrinsic`, with a type."""
    return cast(Callable[..., Any], extending.intrinsic(definition))


@intrinsic
def popcount(_typing: Any, word: Any) -> Any:
    """The number of set bits, in the word's own type. Loops over it vectorise."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return word(word), emit


@intrinsic
def trailing_zeros(_typing: Any, word: Any) -> Any:
    """The index of the lowest set bit, or the word's width if there is none, as an int64."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        count = builder.cttz(arguments[0], ir.Constant(ir.IntType(1), 0))
        return context.cast(builder, count, word, numba.int64)

    return numba.int64(word), emit
