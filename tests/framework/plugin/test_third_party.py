"""Installed third-party packages: broken ones, and ones that add variants."""

import json

import pytest

import hetbench
from hetbench.plugin.registry import load_plugin
from hetbench.tools.check.declaration_checks import check_declarations
from support import TOYS, assert_refused, bench, install, with_path

PLUGIN = (TOYS / "faulty.py").read_text()
EXTENSION = """
from hetbench import *

@hookimpl
def describe():
    return Extension("NAME", "motif_pb", [Variant("NAME_cpu", "cpu")])

@hookimpl
def run_kernel():
    return {}
"""
ADDS_PREPARE = "@hookimpl\ndef prepare(): pass\n@hookimpl\ndef run"
BAD_COMMAND = 'name="faulty", commands={"x": 7},'
BROKEN = {
    "imports": (
        PLUGIN,
        "import ctypes",
        "import absent",
        "No module named 'absent' (imports.py:3)",
    ),
    "exits": (PLUGIN, "import ctypes", "raise SystemExit('bye')", "SystemExit: bye"),
    "syntax": (PLUGIN, "import ctypes", "import", "SyntaxError: "),
    "misspelt": (PLUGIN, "def verify", "def verfy", "unknown hook 'verfy'; rename it to verify"),
    "argument": (
        PLUGIN,
        "def prepare(workload",
        "def prepare(load",
        "prepare 'load'; choose from: workload",
    ),
    "returns": (PLUGIN, "return Plugin(", "return dict(", "describe returned dict, not Plugin"),
    "texts": (PLUGIN, 'Variant(kernel.__name__, "cpu")', "'v'", "needs a list of Variant"),
    "twice": (PLUGIN, "reference, one_wrong", "reference, right", "duplicate Variant 'right'"),
    "poses": (PLUGIN, 'name="faulty"', 'name="motif_pb"', "duplicate name 'motif_pb'"),
    "command": (PLUGIN, 'name="faulty",', BAD_COMMAND, "Typer refuses its command x"),
    "clashes": (EXTENSION, "NAME_cpu", "cuda", "duplicate Variant 'cuda'"),
    "orphan": (EXTENSION, "motif_pb", "absent", "cannot extend absent"),
    "usurps": (EXTENSION, "@hookimpl\ndef run", ADDS_PREPARE, "prepare belongs to the plugin"),
    "idle": (EXTENSION, "def run_kernel", "def setup", "lacks the hook run_kernel"),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    for name, (text, before, after, _) in BROKEN.items():
        assert before in text
        (site / f"{name}.py").write_text(text.replace(before, after).replace("NAME", name))
    (site / "sound.py").write_text(EXTENSION.replace("NAME", "sound"))
    (site / "a_rival.py").write_text(PLUGIN.replace('"faulty"', '"motif_pb"'))
    (site / "ahead.py").write_text(PLUGIN.replace('"faulty",', '"alias", commands={"motif": id},'))
    install(site, "third_party", sound="sound", ahead="ahead", **{name: name for name in BROKEN})
    install(site, "a_rival", motif_pb="a_rival")
    return site


@pytest.fixture(scope="module")
def listed(site):
    done = bench("list", env=with_path(site))
    assert done.returncode == 0, done.stderr
    return {part.split(": ")[0]: " ".join(part.split()) for part in done.stdout.split("\n\n")}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_package_is_listed_with_its_cause(listed, name):
    assert listed[name].startswith(f"{name}: broken: ")
    assert BROKEN[name][-1] in listed[name]


def test_a_second_plugin_of_one_name_does_not_displace_the_first(listed):
    assert "duplicate name 'motif_pb', which motif_pb.hooks of" in listed["motif_pb (a_rival)"]
    assert listed["motif_pb"] == "motif_pb: Pattern Branching motif search"
    assert any("sound_cpu cpu (from sound)" in part for part in listed.values())


def test_broken_packages_and_a_broken_variant_stop_no_other(site):
    arguments = ("compare", "--plugin=motif_pb", "-pbases=30", "--quick")
    done = bench(*arguments, "--variant=cpu", "--variant=sound_cpu", env=with_path(site))
    verdicts = [line.split()[:3] for line in done.stdout.splitlines()]
    assert ["cpu", "cpu", "verified"] in verdicts, done.stdout + done.stderr
    assert ["sound_cpu", "cpu", "failed"] in verdicts
    assert_refused(bench(*arguments, "--variant=idle_cpu", env=with_path(site)), "idle is broken")


def test_a_third_party_takes_no_built_in_command_and_check_says_what_to_rename(site, monkeypatch):
    assert "FASTA" in bench("motif", "--help", env=with_path(site)).stdout
    monkeypatch.syspath_prepend(site)
    name, command = check_declarations(load_plugin("ahead"), "ahead")
    assert "'alias' and the entry point 'ahead'; make them equal" in name.message
    assert "motif_pb also has the command motif" in command.message
    assert "duplicate Variant 'cuda'" in hetbench.check("clashes").failures[0].message


def test_a_comparison_of_all_variants_warns_that_some_may_be_missing(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    with pytest.warns(hetbench.InputWarning) as warned, pytest.raises(hetbench.InputError):
        hetbench.compare("motif_pb", workloads=["absent"])
    assert any(str(warning.message).startswith("idle is broken") for warning in warned)


def test_a_runner_takes_an_added_variant_only_by_name(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    assert hetbench.Runner("motif_pb", device="cpu").variant.name == "cpu"
    assert hetbench.Runner("motif_pb", variant="sound_cpu").variant.provider == "sound"


def test_an_edit_to_either_package_compiles_an_added_variant_again(tmp_path, empty_cache):
    caller = (
        "from hetbench.jit import jit\nfrom owner.callee import scale\nfrom .callee import shift\n"
        "@jit\ndef square(x): return scale() * x * x + shift()\n"
    )
    hooks = EXTENSION.replace("motif_pb", "faulty").replace("NAME", "guest")
    hooks = hooks.replace("run_kernel()", "run_kernel(problem)")
    hooks = hooks.replace("{}", "{'squares': square(problem.arrays['numbers'])}")
    for name, text in (("owner", PLUGIN), ("guest", caller + hooks)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text(text)
    install(tmp_path, "both", faulty="owner", guest="guest")

    def status(scale, shift):
        callee = "from hetbench.jit import jit\n@jit\ndef {}(): return {}"
        (tmp_path / "owner/callee.py").write_text(callee.format("scale", scale))
        (tmp_path / "guest/callee.py").write_text(callee.format("shift", shift))
        arguments = ("--plugin=faulty", "--variant=guest_cpu", "--quick", "--json=run.json")
        bench("compare", *arguments, env=with_path(tmp_path), cwd=tmp_path)
        return json.loads((tmp_path / "run.json").read_text())["results"][0]["status"]

    assert status(1, 0) == "verified"
    assert list(empty_cache.glob("numba/**/*square*.nbi")), "nothing was cached"
    assert [status(10, 0), status(1, 10)] == ["wrong", "wrong"]
