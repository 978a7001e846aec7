"""These tests run on a GPU if there is one, and otherwise on the CPU, by the same code."""

import pytest

import hetbench


@pytest.fixture(scope="module")
def session():
    with hetbench.Session() as session:
        yield session
