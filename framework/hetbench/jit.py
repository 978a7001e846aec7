"""numba for plugins: a disk cache that never serves stale code, and intrinsics that numba lacks."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import extending
from numba.core import cgutils

from hetbench.plugin.compiling_ahead import compile_for_all_users as compile_for_all_users
from hetbench.plugin.compiling_ahead import compiling_ahead as compiling_ahead
from hetbench.plugin.numba_cache import add_cache

_Function = TypeVar("_Function", bound=Callable[..., Any])


def jit(function: _Function) -> _Function:
    """Compile with numba, releasing the GIL. The cache key covers the whole package's source."""
    # Unless it is explicit, a function inherits `_nrt=False` from a `bare` caller.
    return _compiled(function, _nrt=True)


def bare(function: _Function) -> _Function:
    """`jit` without reference counting, for a function that allocates no array.

    In a loop that passes tuples of arrays around, reference counting can take most of the time.
    """
    return _compiled(function, _nrt=False)


def inline(function: _Function) -> _Function:
    """`bare` for a small function that is inlined into its callers. Python cannot call it."""
    return _compiled(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def _compiled(function: _Function, **options: bool) -> _Function:
    options |= {"nogil": True, "no_cfunc_wrapper": True}
    compiled = numba.njit(error_model="numpy", **options)(function)
    if not numba.config.DISABLE_JIT:
        add_cache(compiled)
    return cast(_Function, compiled)


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """`numba.extending.intrinsic`, with a type annotation."""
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


@intrinsic
def prefetch(_typing: Any, array: Any, _index: Any) -> Any:
    """Prefetch the cache line of an element of a contiguous array, given its flat index."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # read, all cache levels, data

    return numba.void(array, numba.int64), emit
