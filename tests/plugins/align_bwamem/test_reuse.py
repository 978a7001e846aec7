"""A `Runner` that is given one problem after another."""

import dataclasses
import gc
import weakref

import numpy as np
import pytest

from align_bwamem import hooks, options
from align_bwamem import problem as problems
from align_bwamem.index.build import build_index
from align_bwamem.index.genome import from_records
from hetbench import InputError, Runner
from read_sets import VARIANTS, expected, reads_of, records_of
from support import require

BASES = np.random.default_rng(0).integers(4, size=3000, dtype=np.uint8)


def cut_at(position):
    """The same bases as two contigs, with a read that spans position 1000."""
    genome = from_records("", records_of(np.split(BASES, [position])))
    index = build_index("", genome, lambda *_: None)
    return problems.make_problem(index, reads_of([BASES[950:1050]]), options.DEFAULTS)


def guarded(problem):
    return problems.require_same_index(problem, lambda *_: "aligned")


@pytest.mark.parametrize("variant", VARIANTS)
def test_other_contigs_are_refused_a_copy_is_accepted_and_no_reads_are_kept(variant):
    require(hooks.describe().variant(variant).backend)
    runner, first, copy = Runner("align_bwamem", variant=variant), cut_at(2000), cut_at(2000)
    first = dataclasses.replace(first, arrays={k: v.copy() for k, v in first.arrays.items()})
    bases = weakref.ref(first.arrays["bases"].base)
    runner.run(first)
    del first
    gc.collect()
    assert bases() is None
    with pytest.raises(InputError, match="another reference"):
        runner.run(cut_at(1000))
    assert hooks.verify(copy, expected(copy), runner.run(copy)) is None


def test_the_reference_keeps_nothing_and_follows_the_contigs():
    runner = Runner("align_bwamem", variant="reference")
    assert runner.run(cut_at(2000))["length"].max() == 100
    assert runner.run(cut_at(1000))["length"].max() < 100


def test_a_change_in_any_part_of_the_index_is_refused(monkeypatch):
    monkeypatch.setattr(problems, "COMPARED_AT_ONCE", 7)
    problem = cut_at(2000)
    aligner, others = guarded(problem), []
    for name in problem.arrays.keys() - set(problems.Reads._fields):
        changed = problem.arrays[name].copy()
        changed[-1] ^= 1
        for array in (changed, problem.arrays[name][:-1]):
            others.append(dataclasses.replace(problem, arrays={**problem.arrays, name: array}))
    for name in ("k", "primary", "sample_step"):
        others.append(dataclasses.replace(problem, params={**problem.params, name: 1}))
    for other in others:
        with pytest.raises(InputError, match="another reference or k"):
            aligner(other, None)
    assert aligner(problem, None) == "aligned"


def test_a_large_array_is_read_only_when_its_memory_is_new(monkeypatch):
    first, copy, compared = cut_at(2000), cut_at(2000), []
    aligner = guarded(first)
    monkeypatch.setattr(np, "array_equal", lambda one, _: compared.append(len(one)) or True)
    for problem, is_new in ((first, False), (copy, True), (copy, False)):
        compared.clear()
        aligner(dataclasses.replace(problem), None)  # new views, as each batch has
        assert (max(compared) > len(first.arrays["smaller"])) == is_new
