"""Lists what the installed hetbench offers to programs and to stored files, one fact per line.

Only what a release's user docs show is promised. To record that, install the release, run
`mkdocs build` in its checkout, run this with that path, and keep the output as
`COMMIT/surface.txt`.
"""

import dataclasses
import importlib
import inspect
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import hetbench
import motif_pb
from align_bwamem.answer import LEVELS
from hetbench.history.suite import generate
from motif_pb.problem import window_positions

MODULES = ["hookspecs", "jit", "lanes", "sequences", "history.suite"]
# Programs receive these, and no page makes one. Their members are promised; their arguments not.
RECEIVED = "Accelerator|Buffer|Change|Conformance|Device|DeviceInfo|Finding|Interrupted|Inventory"
RECEIVED += "|Program|Row|Run|Sweep|TimeChange"
# The docs use these words, but of something else.
HOMONYMS = r"hetbench\.(Change\.(interval|ratio)|\w+\.(reset|of|label))\b"
COMMANDS = ["list", "devices", "compare", "diff", "report", "new-plugin", "check"]
COMMANDS += ["motif", "index", "align"]
INPUTS = Path(__file__).parent.parent / "plugins"
PROBLEMS = [
    ("motif_pb", "15.4", {}),
    ("motif_pb", "9.2", {"strands": "both"}),
    ("motif_pb", "fasta", {"fasta": INPUTS / "motif_pb/inputs/iupac.fa", "l": 8, "k": 1}),
    ("align_bwamem", "small", {"genome_length": 50_000, "n_reads": 300}),
    ("align_bwamem", "small", {"genome_length": 50_000, "n_reads": 300, "stage": "extend"}),
    (
        "align_bwamem",
        "files",
        {
            "reference": INPUTS / "align_bwamem/inputs/ref_iupac.fa",
            "reads": INPUTS / "align_bwamem/inputs/iupac_no_u.fq",
        },
    ),
]


def describe(name, value):
    """A name; its parameters, with their positions and defaults; and a class's members."""
    yield name
    if inspect.isfunction(value) or (inspect.isclass(value) and inspect.isfunction(value.__init__)):
        parameters = inspect.signature(value).parameters.values()
        required = []
        for position, parameter in enumerate(parameters):
            where = "keyword" if parameter.kind == parameter.KEYWORD_ONLY else position
            yield f"{name}({parameter.name}) at {where}"
            if parameter.default is parameter.empty:
                required.append(parameter.name)
            elif not callable(parameter.default):
                yield f"{name}({parameter.name}={parameter.default!r})"
        yield f"{name} requires {', '.join(required) or 'nothing'}"
    if inspect.isclass(value) and value.__module__.startswith(("hetbench", "motif_pb")):
        yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:-1])
        own = [base for base in value.__mro__ if base.__module__.startswith(("hetbench", "motif"))]
        members = {m for base in own for m in (*vars(base), *inspect.get_annotations(base))}
        for member in sorted(member for member in members if not member.startswith("_")):
            function = getattr(value, member, None)
            yield from describe(f"{name}.{member}", inspect.isfunction(function) and function)


def python_names():
    for package in (hetbench, motif_pb):
        for name in package.__all__:
            yield from describe(f"{package.__name__}.{name}", getattr(package, name))
    for module in (importlib.import_module(f"hetbench.{name}") for name in MODULES):
        imported = re.findall(r"^(?:from|import) .*", inspect.getsource(module), re.MULTILINE)
        for name, value in vars(module).items():
            if not name.startswith("_") and not re.search(rf"\b{name}\b", " ".join(imported)):
                yield from describe(f"{module.__name__}.{name}", value)
    yield from describe("motif_pb.problem.window_positions", window_positions)
    for stage, levels in LEVELS.items():
        for level in levels:
            yield from (f"LEVELS[{stage}] {name} {t.__name__}" for name, t in level.arrays.items())


def kernel_names():
    header = (Path(hetbench.__file__).parent / "devices/include/hetbench.h").read_text()
    found = re.findall(r"#define (\w+)|typedef .* (\w+);|^DEVICE \w+ (\w+)", header, re.MULTILINE)
    return (f"hetbench.h {''.join(groups)}" for groups in found)


def flags():
    def help_of(command):
        arguments = [sys.executable, "-m", "hetbench", command, "--help"]
        return subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True)

    for command, process in {command: help_of(command) for command in COMMANDS}.items():
        for line in re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)", process.communicate()[0], re.M):
            yield from (f"bench {command} {flag}" for flag in line.split(", "))


def declarations():
    for name in ("motif_pb", "align_bwamem"):
        plugin = hetbench.installed_plugins()[name]
        for variant in plugin.variants:
            yield f"{name} variant {variant.name} on {variant.backend}"
            yield from (f"{name} variant {variant.name} option {o.name}" for o in variant.options)
        yield from (f"{name} parameter {one.name}" for one in plugin.parameters)
        yield from (f"{name} workload {one.name} {dict(one.params)}" for one in plugin.workloads)
        yield from (f"{name} group {key} {list(own)}" for key, own in plugin.groups.items())


def asv_names():
    for title, benchmarks in generate("kernels").items():
        for name in (name for name in vars(benchmarks) if name.startswith("track_")):
            yield f"asv {title}.{name} version {getattr(benchmarks, name).version}"


def problems():
    """A stored run pairs with a new one only if their input digests are equal."""
    for number, (plugin, name, params) in enumerate(PROBLEMS):
        (workload,) = (w for w in hetbench.installed_plugins()[plugin].workloads if w.name == name)
        workload = dataclasses.replace(workload, params={**workload.params, **params})
        problem = importlib.import_module(f"{plugin}.hooks").prepare(workload)
        yield f"problem {number}, {plugin} {name}: {problem.digest()}"
        yield from (f"{plugin} array {key} {one.dtype}" for key, one in problem.arrays.items())
        yield from (f"{plugin} params {key}" for key in problem.params)


def result_fields():
    def keys(prefix, value):
        for key, inner in value.items() if isinstance(value, dict) else ():
            yield f"{prefix}.{key}"
            if key not in ("versions", "source", "libraries"):
                yield from keys(f"{prefix}.{key}", inner)
        if isinstance(value, list) and value:
            yield from keys(f"{prefix}[]", value[0])

    with tempfile.TemporaryDirectory() as folder:
        file, toy = Path(folder, "run.json"), INPUTS.parent / "toys/tunable.py"
        run = hetbench.compare(toy, quick=True, json=file)
        yield from keys("result file", json.loads(file.read_text()))
    yield from (f"to_frame column {column}" for column in run.to_frame().columns)


def surface():
    kinds = (python_names, kernel_names, flags, declarations, asv_names, problems, result_fields)
    return list(dict.fromkeys(fact for kind in kinds for fact in kind()))


def is_promised(fact, words):
    """Stored files are all promised, and a name is if the docs have each word of it."""
    if fact.startswith(("asv ", "problem ", "result file")):
        return True
    if re.match(rf"{HOMONYMS}|hetbench\.({RECEIVED})(\(| requires)", fact):
        return False
    if fact.startswith(("hetbench", "motif_pb.")):
        name = re.split(r"=| requires | is a | at ", fact.removeprefix("hetbench"))[0]
        return set(re.findall(r"\w+", name)) <= words | {"self", "hookspecs", "suite", "h"}
    return True


if __name__ == "__main__":
    checkout = Path(sys.argv[1])
    pages = [
        checkout / "README.md",
        *checkout.glob("docs/*.md"),
        *(checkout / f"site/{page}.html" for page in ("api", "commands", "methods")),
        *checkout.glob("examples/**/*.py"),
    ]
    code = (
        " ".join(re.findall(r"(?s)```.*?```|`[^`\n]+`", text)) if page.suffix == ".md" else text
        for page in pages
        if page.name != "development.md" and (text := page.read_text())
    )
    words = set(re.findall(r"\w+", " ".join(code)))
    print(*(fact for fact in surface() if is_promised(fact, words)), sep="\n")
