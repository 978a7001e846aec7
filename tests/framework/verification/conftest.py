import pytest

from array_libraries import PLACES, mover
from hetbench.verification import arrays


@pytest.fixture(params=PLACES)
def move(request):
    """Copies a NumPy array into another library."""
    return mover(request.param)


@pytest.fixture
def small_pieces(monkeypatch):
    """A small array then has several pieces."""
    monkeypatch.setattr(arrays, "CPU_PIECE", 256)
    monkeypatch.setattr(arrays, "GPU_PIECE", 256)
