"""`bench compare --against`. `test_workflow.py` has its exit statuses, for a package."""

import itertools
import shutil
import subprocess
import sys

import pytest

import hetbench
from hetbench.results.statistics import Ratios
from hetbench.tools import against
from in_process import bench_in_process
from support import ROOT, assert_refused, bench, git, install, require

PLUGIN = """
import os, time
from pathlib import Path
import hetbench
from {helper} import DELAY
benchmark = hetbench.Benchmark(
    "gated", workloads={{"w": {{"file": Path("-")}}}}, parameters=[hetbench.Parameter("file", Path)]
)
benchmark.inputs(lambda rng: rng.random(5))
benchmark.reference(lambda x: 2 * x)
FACTOR = int(Path("factor.txt").read_text())

@benchmark.variant("cpu", name="work", options=[hetbench.Option("pause", {pause})])
def work(x, pause, device):
    with open(os.environ["CALLS"], "a") as calls:
        print(os.getpid(), DELAY, file=calls)
    time.sleep(DELAY + pause)
    {more}
    return FACTOR * x
"""
FINDER = """
import sys
from importlib.machinery import PathFinder
class Editable:
    def find_spec(name, *_):
        return PathFinder.find_spec(name, [{!r}]) if name == "found_by_hook" else None
sys.meta_path.append(Editable)
"""
ADDED = "benchmark.variant('cpu', name='added')(lambda x: 2 * x)\n"
FAST, SLOW = 0.001, 0.15


class Project:
    def __init__(self, folder):
        self.folder, self.calls = folder / "a repository", folder / "calls"
        self.folder.mkdir()
        git(self.folder, "init")
        (self.folder / ".gitignore").write_text("__pycache__/\n")

    def write(self, delay=FAST, pause=0.0, factor=2, more="", extra=""):
        helper = f"delay_{self.folder.parent.name}"  # tests share one process's modules
        text = PLUGIN.format(helper=helper, pause=pause, more=more) + extra
        (self.folder / "gated.py").write_text(text)
        (self.folder / f"{helper}.py").write_text(f"DELAY = {delay}")
        (self.folder / "factor.txt").write_text(str(factor))

    def commit(self, **settings):
        self.write(**settings)
        git(self.folder, "add", ".")
        git(self.folder, "commit", "--message=change")

    def changes(self, plugin="gated.py", **options):
        options = {"against": "HEAD", "inputs": 1, "processes": 1, **options}
        return hetbench.compare(plugin, **options).changes

    def state(self):
        files = (path for path in self.folder.rglob("*") if "__pycache__" not in path.parts)
        return {path: path.read_bytes() for path in files if path.is_file()}


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path)
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("CALLS", str(project.calls))
    monkeypatch.setattr(sys, "path", list(sys.path))
    return project


def test_the_sides_take_turns_with_their_own_modules_and_the_checkout_is_untouched(
    project, empty_cache
):
    project.commit()
    project.write(delay=2 * FAST)
    git(project.folder, "add", ".")
    (project.folder / "untracked").write_text("mine")
    before = project.state()
    (change,) = project.changes(processes=2)
    assert project.state() == before
    assert list(empty_cache.glob("revisions/*/gated.py")) == []
    calls = [line.split() for line in project.calls.read_text().splitlines()]
    assert sorted(dict(calls).values()) == [str(FAST)] * 2 + [str(2 * FAST)] * 2
    assert sum(a != b for a, b in itertools.pairwise(calls)) >= 4
    old, new = (list(map(len, row.samples["total"])) for row in (change.old, change.new))
    assert old == new and len(new) == 2


def test_only_a_row_that_may_not_go_on_gets_the_last_look(project, monkeypatch):
    steady, unsteady = (1.0, (0.99, 1.01)), (1.0, (0.9, 1.1))
    monkeypatch.setattr(against, "paired_ratios", lambda *_, **__: Ratios(steady, unsteady))
    monkeypatch.setattr(against, "LAST_LOOK", lambda *_: Ratios(steady, steady))
    project.commit()
    (change,) = project.changes(processes=2)
    assert (change.verdict, change.new.process_count) == ("same", 2)
    assert change.note == "total is the same only by 95% intervals"


def test_the_base_has_its_own_defaults_and_a_variant_that_it_lacks_passes(project):
    project.commit(pause=SLOW)
    project.write(extra=ADDED)
    work, added = project.changes(processes=5)
    assert (work.verdict, work.new.process_count) == ("faster", 1)
    assert f"pause from {SLOW} to 0.0" in work.note
    assert (added.verdict, added.new.status) == ("unpaired", "verified")
    assert "HEAD lacks it" in added.note


def test_a_wrong_base_reads_its_own_files_and_does_not_fail_its_mending(project):
    project.commit(factor=3)
    project.write(delay=SLOW)
    done = bench_in_process("compare", "--plugin=gated.py", "--against=HEAD", "--strict")
    assert done.returncode == 0 and "it was wrong" in done.stdout
    assert "1 row(s) could not be compared with HEAD" in done.stderr


def test_a_new_plugin_that_crashes_fails_without_a_base(project):
    git(project.folder, "commit", "--allow-empty", "--message=empty")
    project.write(more="os.abort()")
    (change,) = project.changes()
    assert (change.verdict, change.old) == ("broken", None) and "SIGABRT" in change.note


def test_strict_fails_without_a_verdict_and_says_how_to_get_one(project):
    project.commit()
    flags = ("--against=HEAD", "--quick", "--strict", "--json=run.json")
    done = bench_in_process("compare", "--plugin=gated.py", *flags)
    assert done.returncode == 1 and "leave out --quick" in done.stdout
    run = hetbench.load_run("run.json")
    assert run.environment["against"] == git(project.folder, "rev-parse", "HEAD")


def test_sides_that_do_not_fit_together_run_one_after_the_other(project):
    lock = "import fcntl; work.file = getattr(work, 'file', None) or open(os.environ['CALLS'])"
    try_lock = "try: fcntl.flock(work.file, 6)\n    except OSError: raise MemoryError"
    project.commit(more=f"{lock}\n    {try_lock}")
    (change,) = project.changes()
    assert change.times and against.APART in change.note


def test_a_base_that_fails_passes_only_without_strict(project):
    project.commit(more="1 / 0")
    project.write(delay=SLOW)
    command = ("compare", "--plugin=gated.py", "--against=HEAD")
    assert bench_in_process(*command).returncode == 0
    done = bench_in_process(*command, "--strict")
    assert (done.returncode, "could not be compared, which --strict" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("use", "name"),
    [
        (
            "device.compile(Path(os.environ['CALLS']).parent / 'a repository/k.c')",
            "k.c",
        ),
        ("device.compile_source(Path('{}/k.c').read_text())", "k.c"),
        ("import ctypes; ctypes.CDLL(os.environ['BUILT'])", "built.so"),
        ("import generated", "generated.py"),
    ],
)
def test_a_base_that_ran_the_working_trees_code_is_not_compared(project, monkeypatch, use, name):
    (project.folder / ".gitignore").write_text("__pycache__/\nbuilt.so\ngenerated.py")
    (project.folder / "k.c").write_text("int slow;")
    (project.folder / "generated.py").touch()
    subprocess.run(["cc", "-shared", "k.c", "-o", "built.so"], check=True)
    monkeypatch.setenv("BUILT", str(project.folder / "built.so"))
    project.commit(more=use.format(project.folder))
    if name == "k.c":
        assert project.changes()[0].times, "the file is the same on both sides"
        (project.folder / "k.c").write_text("int slower;")
    (change,) = project.changes(processes=5)
    assert (change.verdict, change.times, change.is_excused) == ("inconclusive", (), False)
    assert f"used the working tree's {name}" in change.note


def test_a_variable_that_leads_into_the_repository_leads_the_base_to_its_own(project, monkeypatch):
    monkeypatch.setenv("PAUSE", str(project.folder / "pause"))
    (project.folder / "pause").write_text("0")
    project.commit(more="time.sleep(float(Path(os.environ['PAUSE']).read_text()))")
    (project.folder / "pause").write_text(str(SLOW))
    assert [change.verdict for change in project.changes()] == ["slower"]


def test_each_side_has_the_variables_that_its_own_plugin_sets(project):
    more = "print(os.environ['KEPT'], os.environ.get('ADDED'), file=open(f'{SEEN}/{DELAY}', 'w'))"
    seen = f"SEEN = '{project.folder.parent}'\n"
    project.commit(delay=0.001, more=more, extra=seen + "os.environ.setdefault('KEPT', 'old')")
    extra = seen + "os.environ.setdefault('KEPT', 'new'); os.environ['ADDED'] = '1'"
    project.write(delay=0.002, more=more, extra=extra)
    bench("compare", "--plugin=gated.py", "--against=HEAD", "--quick")
    old, new = ((project.folder.parent / delay).read_text() for delay in ("0.001", "0.002"))
    assert (old, new) == ("old None\n", "new 1\n")


def test_a_package_behind_an_editable_finder_and_its_submodule_come_from_the_base(
    project, tmp_path, monkeypatch
):
    (library := tmp_path / "library").mkdir()
    git(library, "init")
    for delay in (SLOW, FAST):
        (library / "delay.py").write_text(f"DELAY = {delay}")
        git(library, "add", ".")
        git(library, "commit", "--message=change")
    (package := project.folder / "found_by_hook").mkdir()
    (package / "__init__.py").write_text(PLUGIN.format(helper=".lib.delay", pause=0.0, more=""))
    adding = ("-c", "protocol.file.allow=always", "submodule", "add", library, "found_by_hook/lib")
    git(project.folder, *adding)
    git(package / "lib", "checkout", "HEAD~1")
    project.commit()
    git(package / "lib", "checkout", "-")
    install(site := tmp_path / "site", "found", gated="found_by_hook")
    finder = FINDER.format(str(project.folder))
    (site / "sitecustomize.py").write_text(finder)
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    exec(finder, {})
    assert [change.verdict for change in project.changes("gated")] == ["faster"]


def test_the_base_is_found_after_a_rename_in_a_hook_and_with_files_that_git_lacks(
    project, tmp_path, monkeypatch
):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/input").touch()
    (project.folder / "data").symlink_to(tmp_path / "elsewhere")
    (project.folder / "gated_version.py").touch()
    (project.folder / ".gitignore").write_text("__pycache__/\ndata\ngated_version.py")
    project.commit(delay=SLOW, more="import gated_version; Path('data/input').read_text()")
    project.write(more="import gated_version")
    git(project.folder, "mv", "gated.py", "renamed.py")
    monkeypatch.setenv("GIT_DIR", "another")
    (change,) = project.changes("renamed.py", params={"file": "data/input"})
    assert change.verdict == "faster", change.note


def test_a_variant_from_another_repository_or_one_that_is_gone_is_never_called_the_same(project):
    project.commit(extra=ADDED)
    project.write(more="os.abort()")
    with pytest.warns(hetbench.InputWarning, match="only HEAD has the variant.s. added"):
        project.changes()
    shutil.copytree(ROOT / "examples/motif_challenger/motif_challenger", "mine")
    with pytest.raises(hetbench.InputError, match=r"cpu is from .* outside the repository"):
        project.changes("mine/hooks.py", variants=["cpu"])


@pytest.mark.parametrize("backend", ["cuda", "opencl"])
def test_the_base_compiles_its_own_kernel_file(project, backend):
    require(backend)
    kernel = '#include "hetbench.h"\nKERNEL void fill(GLOBAL u32 *y) {{ y[0] = {}; }}'
    plugin = (
        "import hetbench, numpy, pathlib\nbenchmark = hetbench.Benchmark('fill')\n"
        "benchmark.inputs(lambda: numpy.uint32([7]))\nbenchmark.reference(lambda x: x.copy())\n"
        f"@benchmark.variant({backend!r})\ndef fill(x, device):\n"
        "    program = device.compile(pathlib.Path(__file__).with_name('fill.h'))\n"
        "    device.launch(program, 'fill', y := device.empty(1, x.dtype), threads=1, block=1)\n"
        "    return device.download(y)\n"
    )
    (project.folder / "fill.py").write_text(plugin)
    (project.folder / "fill.h").write_text(kernel.format(6))
    project.commit()
    (project.folder / "fill.h").write_text(kernel.format(7))
    assert {change.verdict for change in project.changes("fill.py")} == {"mended"}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--against=absent"], "no such commit"),
        (["--against="], "no such commit"),
        (["--against=--all"], "no such commit"),
        (["--against=HEAD..HEAD"], "no such commit"),
        (["--against=^HEAD"], "no such commit"),
        (["--against=HEAD", "--budget=0"], "budget must be"),
        (["--against=HEAD", "--threshold=-1"], "threshold must be"),
        (["--against=HEAD", "--cluster=local"], "no --cluster"),
        (["--against=HEAD", "--markdown=gated.py"], "also an input"),
        (["--markdown=out.md"], "need --against"),
        (["--threshold=2"], "need --against"),
    ],
)
def test_bad_usage_is_refused(project, flags, cause):
    project.commit()
    assert_refused(bench_in_process("compare", "--plugin=gated.py", *flags), cause)


def test_a_plugin_that_git_cannot_have_is_refused(project):
    project.write()
    (project.folder / ".gitignore").write_text("gated.py")
    with pytest.raises(hetbench.InputError, match="installed or ignored"):
        project.changes()
    (project.folder / ".git").rename(project.folder / "gone")
    with pytest.raises(hetbench.InputError, match="in a git repository"):
        project.changes()


@pytest.mark.parametrize(
    ("budget", "max_pairs", "seconds", "is_allowed"),
    [
        (None, None, [500] * (against.MIN_PAIRS - 1), True),  # a slow kernel still gets a verdict
        (None, None, [500] * against.MIN_PAIRS, False),
        (None, None, [500] + [1] * 20, True),  # the first pair may have compiled
        (10, None, [1, 4], True),
        (10, None, [1, 4, 4], False),
        (None, 9, [500] * 8, True),
        (99, 3, [1, 1, 1], False),
    ],
)
def test_the_budget(budget, max_pairs, seconds, is_allowed):
    assert against.Limits(budget, max_pairs).allows_more(seconds, is_gpu=False) == is_allowed
