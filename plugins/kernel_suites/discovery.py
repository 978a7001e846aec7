"""Finds the problems and the candidates, and pairs them. None of their code is run."""

import re
import tokenize
import warnings
from collections.abc import Iterator
from pathlib import Path

import msgspec

from hetbench import InputError, InputWarning
from kernel_suites import definitions
from kernel_suites.suite import Entry, Source, variant_name

DEFINITION, WORKLOADS = "definition.json", "workload.jsonl"
_SAMPLE = re.compile(r"level_(\d+)_problem_(\d+)_sample_\d+_kernel")  # as KernelBench names them


def find_entries(problems: Path, candidates: Path) -> tuple[dict[str, Entry], list[str]]:
    """The workloads by name, and the problems that have no candidate."""
    found = list(_problems(problems))
    if not found:
        raise InputError(f"{problems}: has no {DEFINITION}, and no .py file with get_inputs")
    modules = [source for source in found if source.path.endswith(".py")]
    paired: dict[str, list[Source]] = {source.path: [] for source in found}
    named = {definitions.read_definition(s).name: s for s in found if s not in modules}
    for candidate in _candidates(candidates):
        if candidate.path.endswith(".py"):
            problem = _problem_of_module(candidate, modules)
        else:
            problem = _problem_of_solution(candidate, named, found)
        if problem:
            paired[problem.path].append(candidate)
        elif not candidate.path.endswith(".py") or "ModelNew" in candidate.text:
            message = f"{candidate.path}: belongs to no one problem in {problems}, and is left out"
            warnings.warn(message, InputWarning, stacklevel=2)
    entries: dict[str, Entry] = {}
    for source in found:
        name, own = _name_of(source), paired[source.path]
        variants = {variant_name(number): one for number, one in enumerate(own, 1)}
        if own and source in modules:
            entries[name] = Entry(name, source, variants)
        elif own:
            workloads = _read(Path(source.path).with_name(WORKLOADS), problems)
            for number, line in definitions.read_workloads(workloads, source).items():
                entries[f"{name}:{number}"] = Entry(name, source, variants, line)
    if not entries:
        raise InputError(
            f"{candidates}: has no candidate for {problems}; give a .py file or its folder the "
            "problem's name, or a solution the name of its definition"
        )
    return entries, [_name_of(source) for source in found if not paired[source.path]]


def _problems(root: Path) -> Iterator[Source]:
    for path in _files(root):
        if path.name == DEFINITION or (path == root and path.suffix == ".json"):
            yield _read(path, root)
        elif path.suffix == ".py" and not path.with_name(DEFINITION).exists():
            source = _read(path, root)
            if path == root or re.search(r"\bget_inputs\b|^class Model\b", source.text, re.M):
                yield source


def _candidates(root: Path) -> Iterator[Source]:
    for path in _files(root):
        if path.suffix == ".json" and path.name != DEFINITION:
            source = _read(path, root)
            if path == root or path.name.startswith("solution") or '"spec"' in source.text:
                yield source
        elif path.suffix == ".py" and not path.with_name(DEFINITION).exists():
            yield _read(path, root)


def _problem_of_module(candidate: Source, problems: list[Source]) -> Source | None:
    """The one that has its name or its folder's. Of several, the one whose folders it repeats."""
    path = Path(candidate.path)
    if sample := _SAMPLE.fullmatch(path.stem):
        level, number = sample.groups()
        matches = [own for own in problems if Path(own.path).match(f"level{level}/{number}_*.py")]
    else:
        matches = [own for own in problems if Path(own.path).stem in (path.stem, path.parent.name)]
    if matches[1:]:
        matches = [own for own in matches if Path(own.path).parent.name in path.parts]
    if not matches and not sample and ("ModelNew" in candidate.text or candidate.is_named):
        matches = [own for own in problems if own.is_named]
    return matches[0] if len(matches) == 1 else None


def _problem_of_solution(
    candidate: Source, named: dict[str, Source], problems: list[Source]
) -> Source | None:
    """One that is malformed fails alone if it lies beside its definition, or there is only one."""
    folder = Path(candidate.path).parent
    beside = next((own for own in problems if Path(own.path) == folder / DEFINITION), None)
    try:
        name = msgspec.json.decode(candidate.text, type=definitions.SolutionHead).definition
    except msgspec.DecodeError as error:
        if beside or len(named) == 1:
            return beside or next(iter(named.values()))
        raise InputError(f"{candidate.path}: {error}") from None
    return (
        beside if beside and definitions.read_definition(beside).name == name else named.get(name)
    )


def _name_of(problem: Source) -> str:
    label = Path(problem.label)
    if label.name != DEFINITION:
        return label.with_suffix("").as_posix()
    return label.parent.as_posix() if label.parent.name else Path(problem.path).parent.name


def _files(root: Path) -> list[Path]:
    """In the order of the numbers in their names."""
    if root.is_file():
        return [root]
    if not root.is_dir():
        raise InputError(f"{root}: no such file or folder")
    paths = (path for path in root.rglob("*") if path.is_file())
    visible = (path for path in paths if "/." not in f"/{path.relative_to(root)}")
    return sorted(visible, key=lambda path: re.sub(r"\d+", lambda m: m[0].zfill(9), str(path)))


def _read(path: Path, root: Path) -> Source:
    try:
        with (
            tokenize.open(path) if path.suffix == ".py" else path.open(encoding="utf-8-sig") as file
        ):
            text = file.read()
    except (OSError, UnicodeError, SyntaxError) as error:
        raise InputError(f"{path}: cannot be read as UTF-8 text: {error}") from None
    label = path.relative_to(root).as_posix() if root.is_dir() else path.name
    return Source(str(path.resolve()), label, text, is_named=path == root)
