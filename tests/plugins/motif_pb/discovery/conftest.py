import functools

import pytest

import motif_inputs
import motif_pb
from support import ROOT, runner


@pytest.fixture(scope="session")
def trials():
    """The generators and the rule for a match that the full trials use."""
    return motif_inputs


@pytest.fixture(scope="session")
def find():
    return functools.partial(motif_pb.find_motifs, runner=runner("motif_pb", "cpu"))


@pytest.fixture
def find_in(find, trials, tmp_path):
    """`find` for coded sequences."""

    def in_sequences(sequences, *arguments, control=None, **options):
        control = control and trials.save(tmp_path / "control.fa", control)
        fasta = trials.save(tmp_path / "in.fa", sequences)
        return find(fasta, *arguments, control=control, **options)

    return in_sequences


@pytest.fixture(scope="session")
def inputs():
    return ROOT / "tests" / "plugins" / "motif_pb" / "inputs"
