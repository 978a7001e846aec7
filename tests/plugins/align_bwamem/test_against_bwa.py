"""The reference against the bwa program."""

import numpy as np
import pytest

from align_bwamem.index.store import find_index
from align_bwamem.io import formats
from align_bwamem.io.text import contigs_of
from align_bwamem.problem import SMEMS, reads_of
from bwa_agreement import bwa_chains, bwa_smems
from read_sets import NAMES, OPTION_SETS, expected, read_set


@pytest.mark.parametrize("name", NAMES)
def test_smems(bwa_index, name):
    reference, reads = read_set(name)
    problem = read_set(name).problem(SMEMS, **formats.SMEM_PARAMS)
    contigs = contigs_of(find_index(reference).genome)
    text = formats.smems_text(reads_of(problem), contigs, expected(problem)).tobytes()
    assert b"\nEM\t" in text
    assert text.splitlines() == bwa_smems(bwa_index(name), reads).splitlines()


@pytest.mark.parametrize(
    ("name", "params"),
    [
        *((name, params) for name in NAMES for params in ({}, {"D": 0.0})),
        *((name, params) for name in NAMES[1:] for params in OPTION_SETS[1:]),
    ],
    ids=str,
)
def test_chains(bwa_index, name, params):
    problem = read_set(name).problem(**params)
    flags = [f"-{key}{value}" for key, value in params.items()]
    text, scores = bwa_chains(bwa_index(name), read_set(name).reads, *flags)
    answer = expected(problem)
    assert len(scores) > 0
    assert (
        formats.chains_text(reads_of(problem), answer).tobytes().splitlines() == text.splitlines()
    )
    assert answer["score"].tolist() == scores


def test_the_tandem_set_has_reads_whose_chains_depend_on_the_trees_shape():
    answer = expected(read_set("tandem").problem(D=0.0))
    keys = answer["position"][answer["seed_count"].cumsum() - answer["seed_count"]]
    by_read = np.split(keys, answer["chain_count"].cumsum()[:-1])
    assert sum(len(own) > 9 and len(set(own)) < len(own) for own in by_read) > 20


def test_the_long_set_has_seeds_that_are_scored_and_chains_that_are_emptied():
    answer = expected(read_set("long").problem())
    assert (answer["score"] != answer["length"]).any()
    assert (answer["seed_count"] == 0).any()
