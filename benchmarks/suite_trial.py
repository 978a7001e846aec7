"""Tries `bench evaluate` on faulty and on right candidates for KernelBench's problems.

    python benchmarks/suite_trial.py KERNELBENCH FOLDER [--problems 50] [--jobs 1] [--compile]

KERNELBENCH is the folder that holds level1, level2 and level3. Seeded problems are written into
FOLDER at sizes that suit a CPU, each with faulty candidates. A fault that raises or changes the
answer's shape is left out, as any check finds it. One is equivalent if it has the problem's answers
in float64, with random parameters, on inputs of both signs and of several sizes.
"""

import argparse
import ast
import contextlib
import copy
import multiprocessing
import random
import time
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

import hetbench
import kernel_suites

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
        for statement in (own for own in tree.body if isinstance(own, ast.Assign)):
            limit = BATCH if ast.unparse(statement.targets[0]) == "batch_size" else cap
            for node in ast.walk(statement.value):
                if isinstance(node, ast.Constant) and type(node.value) is int:
                    node.value = min(node.value, limit)
        with contextlib.suppress(Exception), torch.no_grad():
            with torch.device("meta"):
                model, inputs = loaded(small := ast.unparse(tree))
            tensors = [own for own in (*inputs, *model.parameters()) if torch.is_tensor(own)]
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
            swap = [f"own = self.get_parameter({name!r})", "kept = own.data"]
            swap += [f"own.data = torch.{filling}_like(kept)", f"y = {CALL}", "own.data = kept"]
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
    functions = (own for own in ast.walk(tree) if isinstance(own, ast.FunctionDef))
    return [node for own in functions if own.name == "forward" for node in ast.walk(own)]


def _spoil(node: ast.AST) -> str | None:
    match node:
        case ast.Assign([ast.Name(name)], value) if any(
            isinstance(own, ast.Name) and own.id == name for own in ast.walk(value)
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
    model.double().train(not any("Dropout" in type(own).__name__ for own in model.modules()))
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


def judge(part: Path) -> list[hetbench.Row]:
    result = part / "run.json"
    saving: dict[str, Any] = {"resume" if result.exists() else "json": result}
    scores = kernel_suites.evaluate(
        part / "problems", part / "candidates", verify_only=True, threads=1, **saving
    )
    return [own.row for own in scores.verdicts]


def print_counts(rows: Iterable[hetbench.Row]) -> None:
    totals, ours, theirs = Counter[str](), Counter[str](), Counter[str]()
    for row in rows:
        file, is_refused = Path(row.params[row.variant]), row.status != "verified"
        kind = file.name.partition("-")[0]
        for key in (kind,) if kind in RIGHT else (kind, "all faults"):
            totals[key] += 1
            ours[key] += is_refused
            theirs[key] += row.second_opinion != "passes"
        if is_refused == (kind in RIGHT):
            print(
                f"{file}: {row.status}",
                row.reason or "",
                "(says nothing)" if row.says_nothing else "",
            )
    print(f"{'kind':12} candidates  refused here  refused by the suite's check")
    for kind in sorted(totals, key=lambda kind: (kind in RIGHT, kind)):
        print(f"{kind:12} {totals[kind]:10} {ours[kind]:13} {theirs[kind]:29}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernelbench", type=Path)
    parser.add_argument("folder", type=Path, help="a new one, or that of a trial to resume")
    parser.add_argument("--problems", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--compile", action="store_true", help="also try torch.compile")
    arguments = parser.parse_args()
    folder, rights = arguments.folder, list(RIGHT) if arguments.compile else ["float64"]
    torch.set_num_threads(1)
    if not folder.exists():
        parts = [folder / f"part-{number}" for number in range(arguments.jobs)]
        with warnings.catch_warnings(action="ignore"):
            write_trial(arguments.kernelbench, parts, arguments.problems, arguments.seed, rights)
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        print_counts(row for rows in pool.map(judge, folder.glob("part-*")) for row in rows)


if __name__ == "__main__":
    main()
