"""Reads and checks SOL-ExecBench's files. Each error names the file and the field."""

import ast
import contextlib
import operator
import re
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from hetbench import InputError
from kernel_suites.suite import Source

Size = Annotated[int, msgspec.Meta(ge=0)]
TypeName = Literal[
    "float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1",
    "float4_e2m1fn_x2", "int64", "int32", "int16", "int8", "bool",
]  # fmt: skip
_T = TypeVar("_T")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    # A float's power overflows, where an integer's could take for ever.
    ast.Pow: lambda base, exponent: int(float(base) ** exponent),
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


class Constant(Struct, tag="const"):
    value: Size


class Variable(Struct, tag="var"):
    pass


class Expression(Struct, tag="expr"):
    expression: str


class Tensor(Struct):
    shape: list[str | int] | None  # None for a Python scalar
    dtype: TypeName
    description: str | None = None


class Definition(Struct):
    name: str
    axes: dict[str, Constant | Variable | Expression]
    inputs: dict[str, Tensor]
    outputs: Annotated[dict[str, Tensor], msgspec.Meta(min_length=1)]
    reference: str
    custom_inputs_entrypoint: str | None = None


class Random(Struct, tag="random"):
    pass


class Scalar(Struct, tag="scalar"):
    value: bool | int | float


class Stored(Struct, tag="safetensors"):
    path: str
    tensor_key: str


class Custom(Struct, tag="custom"):
    pass


class Tolerance(Struct):
    max_atol: float = 1e-2
    max_rtol: float = 1e-2
    required_matched_ratio: float = 0.99
    max_error_cap: float | None = None
    allow_negative_inf: bool = False


class Line(Struct):
    """A line of `workload.jsonl`. Once it is read, `axes` has the size of every axis."""

    axes: dict[str, Size]
    inputs: dict[str, Random | Scalar | Stored | Custom]
    tolerance: Tolerance | None = None


class CompileOptions(Struct):
    cflags: list[str] = []
    cuda_cflags: list[str] = msgspec.field(default_factory=lambda: ["-O3", "--use_fast_math"])
    ld_flags: list[str] = msgspec.field(default_factory=lambda: ["-lcuda"])


class Spec(Struct):
    entry_point: str
    languages: list[str] = []
    language: str | None = None  # FlashInfer-Bench's spelling
    destination_passing_style: bool = True
    binding: str | None = None
    compile_options: CompileOptions | None = None


class File(Struct):
    path: str
    content: str


class SolutionHead(Struct):
    definition: str


class Solution(SolutionHead):
    spec: Spec
    sources: list[File]


def read_definition(source: Source) -> Definition:
    definition = _decoded(source.text, Definition, source.path)
    for field, tensors in (("inputs", definition.inputs), ("outputs", definition.outputs)):
        for name, tensor in tensors.items():
            for axis in map(str, tensor.shape or ()):
                if not (axis in definition.axes or axis.isdecimal()):
                    raise InputError(f"{source.path}: {field}.{name}.shape has no axis {axis!r}")
    return definition


def read_workloads(source: Source, problem: Source) -> dict[int, dict[str, Any]]:
    """Each `Line` as JSON, by its number."""
    definition, lines = read_definition(problem), {}
    for number, text in enumerate(source.text.split("\n"), 1):
        if text.strip():
            place = f"{source.path}:{number}"
            fields = _decoded(text, dict[str, Any], place)
            # FlashInfer-Bench wraps each workload in a trace.
            line = _decoded(msgspec.json.encode(fields.get("workload", fields)), Line, place)
            line.axes = _sizes(definition, line, place, problem.path)
            _check_inputs(definition, line, place)
            lines[number] = msgspec.to_builtins(line)
    if not lines:
        raise InputError(f"{source.path}: has no workload")
    return lines


def read_solution(source: Source) -> Solution:
    solution = _decoded(source.text, Solution, source.path)
    paths: list[PurePosixPath] = []
    for number, file in enumerate(solution.sources):
        path, field = PurePosixPath(file.path), f"{source.path}: sources[{number}].path"
        if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in file.path:
            raise InputError(f"{field} must lie inside the build folder, unlike {file.path!r}")
        if any(path.is_relative_to(other) or other.is_relative_to(path) for other in paths):
            raise InputError(f"{field} {file.path!r} collides with an earlier one")
        paths.append(path)
    file_name, _, function = solution.spec.entry_point.partition("::")
    if PurePosixPath(file_name) not in paths or not function.isidentifier():
        raise InputError(
            f"{source.path}: spec.entry_point must be FILE::FUNCTION, with a file of sources, and "
            f"not {solution.spec.entry_point!r}"
        )
    return solution


def shape_of(tensor: Tensor, axes: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(axes[axis] if axis in axes else int(axis) for axis in map(str, tensor.shape or ()))


def stored_file(stored: Stored, definition_file: str) -> Path:
    """Its path counts from the problem's folder, or from a data set's root above that."""
    places = (folder / stored.path for folder in Path(definition_file).parents)
    if not (found := next(filter(Path.is_file, places), None)):
        raise InputError(f"{stored.path}: is not in the folder of {definition_file}, or above it")
    return found


def _check_inputs(definition: Definition, line: Line, place: str) -> None:
    for name, tensor in definition.inputs.items():
        given = line.inputs.get(name)
        if given is None:
            raise InputError(f"{place}: inputs lacks {name}")
        if isinstance(given, Custom) and not definition.custom_inputs_entrypoint:
            raise InputError(f"{place}: inputs.{name} needs a custom_inputs_entrypoint")
        if isinstance(given, Scalar) and tensor.shape:
            raise InputError(f"{place}: inputs.{name} is a scalar, and is defined with a shape")


def _sizes(definition: Definition, line: Line, place: str, file: str) -> dict[str, int]:
    sizes = {k: axis.value for k, axis in definition.axes.items() if isinstance(axis, Constant)}
    for name, axis in definition.axes.items():
        if isinstance(axis, Variable):
            if name not in line.axes:
                raise InputError(f"{place}: axes lacks {name}")
            sizes[name] = line.axes[name]
    for name, axis in definition.axes.items():
        if isinstance(axis, Expression):
            try:
                size = _value(ast.parse(axis.expression.strip(), mode="eval").body, sizes)
                if size < 0 or size != int(size):
                    raise ValueError(f"it is {size}")
            except (SyntaxError, ValueError, ArithmeticError) as error:
                raise InputError(f"{file}: axes.{name}.expression gives no size: {error}") from None
            sizes[name] = int(size)
    return sizes


def _value(node: ast.expr, sizes: Mapping[str, int]) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.Name(id=name) if name in sizes:
            return sizes[name]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(operand, sizes))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(left, sizes), _value(right, sizes))
    raise ValueError(f"{ast.unparse(node)} is no earlier axis, number or arithmetic")


def _decoded(text: str | bytes, kind: type[_T], place: str) -> _T:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{place}: {_with_key(str(error), text, kind)}") from None


def _with_key(message: str, text: str | bytes, kind: type) -> str:
    """msgspec writes `[...]` for the key of a bad member, so try the members one by one."""
    if match := re.search(r"\$\.(\w+)\[\.\.\.\]", message):
        with contextlib.suppress(msgspec.DecodeError):  # the text may also be cut off
            fields = msgspec.json.decode(text)
            for key, value in fields[match[1]].items():
                try:
                    msgspec.convert({**fields, match[1]: {key: value}}, kind)
                except msgspec.ValidationError as error:
                    if str(error) == message:
                        return message.replace("[...]", f".{key}")
    return message
