"""`bench align` gives a variant the stages that it declares, whatever its name."""

import dataclasses

import pytest

from align_bwamem.pipeline import launch
from align_bwamem.postprocess.mate_search import search_mates
from align_bwamem.postprocess.sam_stage import make_batch
from hetbench import Runner
from in_process import bench_in_process
from pair_sets import alt_set, assert_as_bwa
from read_sets import INPUTS
from support import assert_refused


def declare(monkeypatch, **traits):
    """Make the command use `cpu` with these traits. Return the stages that it is asked for."""
    asked = set()

    class Declaring(Runner):
        def __init__(self, *arguments, **settings):
            super().__init__(*arguments, **settings)
            self.variant = dataclasses.replace(self.variant, traits=traits)

        def run(self, problem):
            asked.add(problem.params["stage"])
            if problem.params["stage"] == "mate_search":
                return {"matches": search_mates(make_batch(problem), problem.arrays["searches"])}
            return super().run(problem)

    monkeypatch.setattr(launch, "Runner", Declaring)
    return asked


@pytest.mark.parametrize(
    ("traits", "stages"),
    [
        ({}, {"extend"}),
        ({"last_stage": "mate_search"}, {"extend", "mate_search"}),
        ({"last_stage": "sam"}, {"sam"}),
        ({"last_stage": "sam", "max_sam_length": 100}, {"extend", "mate_search"}),
    ],
)
def test_the_rest_is_done_for_it(monkeypatch, traits, stages):
    asked = declare(monkeypatch, **traits)
    assert_as_bwa(*alt_set(1, pairs=1000))
    assert asked == stages


def test_a_stage_that_is_too_early_or_unknown_is_refused(monkeypatch):
    command = ("align", "--variant=cpu", INPUTS / "ref.fa", INPUTS / "ok.fq")
    declare(monkeypatch, last_stage="chain")
    assert_refused(bench_in_process(*command), "stops after chaining")
    assert bench_in_process(*command, "--format=chains").stdout
    declare(monkeypatch, last_stage="cigar")
    assert_refused(bench_in_process(*command), "last_stage 'cigar'")
