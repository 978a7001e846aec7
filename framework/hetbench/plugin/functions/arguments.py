"""Reads a function's signature: the settings that it declares, and the values that it takes."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, Literal, get_args, get_origin

from hetbench.plugin.benchmark import Function
from hetbench.support.errors import PluginError

UNNAMED = "input "  # inputs that come in a tuple are named "input 1", "input 2" and so on


def call(function: Function, values: Mapping[str, Any]) -> Any:
    return bind(function, [*values])(values)


def bind(
    function: Function, known: Collection[str], *, needs_all: bool = False
) -> Callable[[Mapping[str, Any]], Any]:
    """Match the function's arguments to these names. Unnamed inputs fill the others, in order."""
    count = sum(name.startswith(UNNAMED) for name in known)
    unnamed = [f"{UNNAMED}{number}" for number in range(1, count + 1)]
    by_position: list[str] = []
    by_keyword: dict[str, str] = {}
    for argument in arguments_of(function):
        if argument.kind is argument.VAR_POSITIONAL:
            by_position += [*by_keyword.values(), *unnamed]
            by_keyword, unnamed = {}, []
        elif argument.kind is argument.VAR_KEYWORD or (
            argument.name not in known and argument.default is not argument.empty
        ):
            continue
        elif argument.name not in known and not unnamed:
            others = f", and {count} of other names" if count else ""
            names = ", ".join(name for name in known if not name.startswith(UNNAMED))
            raise PluginError(
                f"{getattr(function, '__name__', function)} takes {argument.name!r}, and there is "
                f"no such input; its arguments can be: {names}{others}"
            )
        elif (
            argument.kind is argument.KEYWORD_ONLY
            or by_keyword
            or argument.default is not argument.empty
        ):
            by_keyword[argument.name] = argument.name if argument.name in known else unnamed.pop(0)
        else:
            by_position.append(argument.name if argument.name in known else unnamed.pop(0))
    if needs_all and unnamed:
        raise PluginError(
            f"{getattr(function, '__name__', function)} takes only {count - len(unnamed)} of the "
            f"{count} unnamed inputs, which fill no argument with a default or with a parameter's "
            "name; have the inputs function return a dict"
        )
    return lambda values: function(
        *(values[name] for name in by_position), **{k: values[v] for k, v in by_keyword.items()}
    )


def arguments_of(function: Function) -> Collection[inspect.Parameter]:
    try:
        return inspect.signature(function).parameters.values()
    except ValueError:  # a built-in function, such as torch.matmul
        return [inspect.Parameter("inputs", inspect.Parameter.VAR_POSITIONAL)]


def settings(
    function: Function, taken: Collection[str], *other_types: type
) -> Iterator[tuple[str, Any, tuple[Any, ...]]]:
    """The name, default and `Literal` choices of each argument with a plain default."""
    for argument in arguments_of(function) if inspect.isfunction(inspect.unwrap(function)) else ():
        is_setting = type(argument.default) in (int, float, str)
        is_setting |= isinstance(argument.default, other_types)
        if is_setting and argument.name not in taken:
            hint = argument.annotation
            if isinstance(hint, str) and "Literal[" in hint:  # under `from __future__`
                hint = eval(hint, inspect.unwrap(function).__globals__)
            yield (
                argument.name,
                argument.default,
                get_args(hint) if get_origin(hint) is Literal else (),
            )
