import functools

import pytest

from bwa_agreement import run
from read_sets import read_set
from support import require_program


@pytest.fixture(scope="session")
def bwa_index(tmp_path_factory):
    require_program("bwa")

    @functools.cache
    def prefix_for(name):
        prefix = tmp_path_factory.mktemp("bwa") / "index"
        run("bwa", "index", "-p", prefix, read_set(name).reference)
        return prefix

    return prefix_for
