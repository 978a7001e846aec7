"""The `tally` workload, which puts the distance histograms under the gate."""

import dataclasses
import itertools
import shutil

import numpy as np
import pytest

import hetbench
from hetbench.sequences import encode
from motif_pb import hooks
from motif_pb.tally import reference
from support import ROOT, bench, require, with_path

(TALLY,) = hooks.describe().workloads_named("tally")


def prepare(seed=0, **params):
    return hooks.prepare(dataclasses.replace(TALLY, params=TALLY.params | params, seed=seed))


def test_the_reference_on_a_case_worked_by_hand():
    text = encode(b"ACGNTTTNACNGGAN")  # ACGNTTT, AC and GGA
    arrays = {"text": text, "bounds": np.array([0, 8, 11, 15]), "groups": np.array([0, 0, 1])}
    arrays["patterns"] = np.array([0b00_00_00, 0b11_01_01], np.uint64)  # AAA and TCC
    for strands, distances in (("forward", [2, 3, 2, 2, 3, 3]), ("both", [0, 3, 2, 2, 3, 0])):
        problem = hetbench.Problem(arrays, 2, {"l": 3, "groups": 2, "strands": strands})
        assert np.argwhere(reference.tally(problem, None)["counts"])[:, 2].tolist() == distances
    assert hooks.work(problem).amount == 2 * 3 * 2  # patterns, windows and strands


def test_the_input_has_the_hard_cases_and_the_seed_decides():
    problem, length = prepare(), TALLY.params["l"]
    sizes = np.diff(problem.arrays["bounds"]) - 1
    assert {0, length - 1, length, TALLY.params["bases"]} <= set(sizes)
    assert np.count_nonzero(problem.arrays["text"] == 4) > len(sizes)
    answer = reference.tally(problem, None)
    assert answer["counts"].any(axis=(0, 2)).all()
    assert hooks.summarize(problem, answer).endswith(f"at distances from 0 to {length}")
    assert prepare().digest() == problem.digest() != prepare(seed=1).digest()
    assert hooks.verify(problem, answer, reference.tally(prepare(seed=1), None))


@pytest.mark.parametrize("variant", ["cpu", "cuda", "opencl"])
def test_awkward_sizes(variant):
    require(hooks.describe().variant(variant).backend)
    runner = hetbench.Runner("motif_pb", variant=variant)
    names = ("l", "sequences", "bases", "patterns", "strands")
    for values in itertools.product([1, 3, 32], [1, 7], [1, 65], [1, 129], ["forward", "both"]):
        problem = prepare(**dict(zip(names, values, strict=True)))
        expected = reference.tally(problem, None)
        assert hooks.verify(problem, expected, runner.run(problem)) is None, values
        assert hooks.summarize(problem, expected).startswith(f"{values[1] * values[3]} pairs")


def test_too_many_bases_are_refused():
    with pytest.raises(hetbench.InputError, match="past the limit"):
        prepare(sequences=1_000_000, bases=51)


def test_its_variants_are_verified_and_the_others_skipped():
    require("opencl")
    variants = ["cpu", "opencl", "opencl_paper"]
    run = hetbench.compare("motif_pb", workloads=["tally"], variants=variants, quick=True)
    statuses = {row.variant: row.status for row in run.results}
    assert [statuses[name] for name in variants] == ["verified", "verified", "skipped"]


def test_check_includes_it_and_skips_an_extension():
    require("opencl")
    assert TALLY in hooks.describe().workloads_named("check")
    extension = ROOT / "examples/motif_challenger/motif_challenger/hooks.py"
    report = hetbench.check(extension, workloads=["tally"], variants=["my_opencl"])
    extension, overall = (finding for finding in report.findings if finding.check == "variant")
    assert (extension.variant, extension.outcome) == ("my_opencl", "skipped")
    assert [finding for finding in report.findings if finding.outcome == "failed"] == [overall]
    assert "no variant but the reference" in overall.message


def test_a_fault_of_one_token_is_caught(tmp_path):
    require("opencl")
    header = (
        shutil.copytree(ROOT / "plugins/motif_pb", tmp_path / "motif_pb") / "kernels/histogram.h"
    )
    header.write_text(header.read_text().replace("run < length", "run <= length"))
    arguments = ("--plugin=motif_pb", "--workload=tally", "--variant=opencl", "--quick")
    done = bench("compare", *arguments, env=with_path(tmp_path))
    assert done.returncode == 1
    assert "elements of counts differ" in " ".join((done.stdout + done.stderr).split())
