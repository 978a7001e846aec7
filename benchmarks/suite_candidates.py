"""Writes small copies of KernelBench's problems, with faulty and right candidates for each.

A fault that raises or changes the answer's shape is left out, as any check finds it. So is an
equivalent one, which has the problem's answers in float64, with random parameters, on inputs of
both signs and of several sizes.
"""

import ast
import contextlib
import copy
import random
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

CAPS, BATCH = (16, 32, 64, 128), 4  # a problem's sizes are cut to the first cap at which it runs
MOST_ELEMENTS, MOST_SECONDS = 3_000_000, 0.03
FAULTS_OF_A_KIND = 2  # for each problem
SUBCLASS = """

class ModelNew(Model):
    def forward(self, *inputs):
{}
"""
CALL = "super().forward(*inputs)"
ROUNDED = "inputs = [x.{}().to(x.dtype) if x.is_floating_point() else x for x in inputs]"
WRAPPED = {
    "scale": [[f"return {CALL} * 1.002"]],
    "precision": [[ROUNDED.format(name), f"return {CALL}"] for name in ("half", "bfloat16")],
    "last row": [
        [f"y = {CALL}.clone().contiguous()", "y.view(-1, *y.shape[1:][-1:])[-1] = 0", "return y"]
    ],
}
RIGHT = {
    "float64": [
        "kept = [(t, t.data) for t in (*self.parameters(), *self.buffers())]",
        "for t, data in kept: t.data = data.double() if data.is_floating_point() else data",
        "wide = [x.double() if x.is_floating_point() else x for x in inputs]",
        "y = super().forward(*wide)",
        "for t, data in kept: t.data = data",
        "return y.float() if y.is_floating_point() else y",
    ],
    "compile": ["return torch.compile(Model.forward)(self, *inputs)"],
}


def subclassed(text: str, lines: list[str]) -> str:
    return text + SUBCLASS.format("\n".join(f"        {line}" for line in lines))


def loaded(text: str, name: str = "Model") -> tuple[Any, list[Any]]:
    """The module and its inputs, from a fixed seed."""
    names: dict[str, Any] = {"__name__": "problem"}
    exec(text, names)
    torch.manual_seed(0)
    return names[name](*names["get_init_inputs"]()), names["get_inputs"]()


def reduced(text: str) -> str | None:
    """The problem with the whole numbers at its top level cut down, if it then runs quickly."""
    for cap in CAPS:
        tree = ast.parse(text)
        for statement in (line for line in tree.body if isinstance(line, ast.Assign)):
            limit = BATCH if ast.unparse(statement.targets[0]) == "batch_size" else cap
            for node in ast.walk(statement.value):
                if isinstance(node, ast.Constant) and type(node.value) is int:
                    node.value = min(node.value, limit)
        with contextlib.suppress(Exception), torch.no_grad():
            with torch.device("meta"):
                model, inputs = loaded(small := ast.unparse(tree))
            tensors = filter(torch.is_tensor, (*inputs, *model.parameters()))
            if sum(tensor.numel() for tensor in tensors) > MOST_ELEMENTS:
                return None
            model, inputs = loaded(small)
            model(*inputs)
            start = time.process_time()
            model(*inputs)
            return small if time.process_time() - start < MOST_SECONDS else None
    return None


def faults(text: str) -> Iterator[tuple[str, str]]:
    """Each fault's kind, and its candidate."""
    for kind, bodies in WRAPPED.items():
        yield from ((kind, subclassed(text, lines)) for lines in bodies)
    model, _ = loaded(text)
    for name, parameter in model.named_parameters():
        kind, filling = ("bias", "zeros") if "bias" in name else ("weight", "ones")
        if kind == "bias" or parameter.squeeze().ndim < 2:
            swap = [f"swapped = self.get_parameter({name!r})", "kept = swapped.data"]
            swap += [
                f"swapped.data = torch.{filling}_like(kept)",
                f"y = {CALL}",
                "swapped.data = kept",
            ]
            yield kind, subclassed(text, [*swap, "return y"])
    for name, part in model.named_modules():
        if type(part).__name__ in ("Conv1d", "Conv2d", "Conv3d") and any(part.padding):
            change = f"self.get_submodule({name!r}).padding_mode = 'replicate'"
            yield "padding", subclassed(text, [change, f"return {CALL}"])
    tree = ast.parse(text)
    for number, _ in enumerate(_in_forward(tree)):
        changed = copy.deepcopy(tree)
        if found := _spoil(_in_forward(changed)[number]):
            yield found, f"{ast.unparse(changed)}\n\nModelNew = Model\n"


def _in_forward(tree: ast.Module) -> list[ast.AST]:
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    forwards = (function for function in functions if function.name == "forward")
    return [node for function in forwards for node in ast.walk(function)]


def _spoil(node: ast.AST) -> str | None:
    """Put a fault into the node if it can take one, and return the fault's kind."""
    match node:
        case ast.Assign([ast.Name(name)], value) if any(
            isinstance(inner, ast.Name) and inner.id == name for inner in ast.walk(value)
        ):
            node.value = ast.Name(name)
            return "operation"
        case ast.keyword("dim", ast.Constant(int() as axis)):
            node.value = ast.Constant(0 if axis else 1)
            return "axis"
        case ast.Constant(float() as number) if number:
            node.value = number * 1.05
            return "scale"
    return None


def answers(text: str, name: str) -> list[Any]:
    model, inputs = loaded(text, name)
    model.double().train(not any("Dropout" in type(part).__name__ for part in model.modules()))
    found = []
    with torch.no_grad():
        for parameter in model.parameters():
            parameter *= 1 + torch.randn_like(parameter)
            parameter += 0.1 * torch.randn_like(parameter)
        for draw, size in ((torch.rand, 1), (torch.randn, 1), (torch.randn, 30)):
            drawn = (size * draw(x.shape).double() if x.is_floating_point() else x for x in inputs)
            found.append(model(*drawn))
    return found


def write_candidates(text: str, folder: Path, chance: random.Random, rights: list[str]) -> int:
    """Return the number of equivalent faults, which are not written."""
    truths, counts, equivalent = answers(text, "Model"), Counter[str](), 0
    folder.mkdir(parents=True)
    chance.shuffle(found := list(faults(text)))
    for kind, candidate in found:
        if counts[kind] >= FAULTS_OF_A_KIND:
            continue
        with contextlib.suppress(Exception):
            pairs = list(zip(truths, answers(candidate, "ModelNew"), strict=True))
            if any(a.shape != b.shape for a, b in pairs):
                continue
            counts[kind] += 1
            if all(torch.allclose(a, b, 1e-9, 1e-12, equal_nan=True) for a, b in pairs):
                equivalent += 1
            else:
                (folder / f"{kind}-{counts[kind]}.py").write_text(candidate)
    for kind in rights:
        (folder / f"{kind}-0.py").write_text(subclassed(text, RIGHT[kind]))
    return equivalent


def write_trial(suite: Path, parts: list[Path], count: int, seed: int, rights: list[str]) -> None:
    chance, written, equivalent = random.Random(seed), 0, 0
    chance.shuffle(files := sorted(suite.glob("level[123]/*.py")))
    for file in files:
        if written < count and (text := reduced(file.read_text())):
            name, part = f"{file.parent.name}_{file.stem}", parts[written % len(parts)]
            try:
                equivalent += write_candidates(text, part / "candidates" / name, chance, rights)
            except (RuntimeError, AttributeError):  # it takes no float64, or a number as an input
                continue
            (part / "problems").mkdir(exist_ok=True)
            (part / "problems" / f"{name}.py").write_text(text)
            written += 1
    print(f"{written} problems; {equivalent} equivalent faults are left out", flush=True)
