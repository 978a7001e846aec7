"""The map of where a wrong answer's errors lie."""

import numpy as np
import pytest

from array_libraries import scrambled
from hetbench import verify_close, verify_exact
from hetbench.verification import arrays
from hetbench.verification.comparisons import mapping_errors


def error_map(is_wrong, move=np.asarray):
    right = np.ones(is_wrong.shape, "f4")
    with mapping_errors() as map_behind:
        difference = verify_exact({"y": move(right)}, {"y": move(right + is_wrong)})
    return map_behind(difference)


def marked(shape, place):
    mask = np.zeros(shape, bool)
    mask[place] = True
    return mask


@pytest.mark.parametrize("seed", range(40))
def test_each_cell_has_the_share_of_its_elements_that_are_wrong(seed, monkeypatch):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(arrays, "LEAST_LIGHT_PIECE", 64 * int(random.integers(1, 9)))
    shape = random.permutation([random.integers(64, 99), *random.choice([1, 2, 7], seed % 4)])
    mask = random.random(shape) < random.choice([0.01, 0.5])
    mask.flat[-1] = True
    found = error_map(mask)
    assert found.shape == mask.shape and len(found.axes) == min((shape > 1).sum(), 2)
    indexes = np.indices(shape)
    cells = [indexes[axis] // extent for axis, extent in zip(found.axes, found.cell, strict=True)]
    rows, columns = cells if len(cells) == 2 else (np.zeros_like(mask), *cells)
    assert np.shape(found.shares) == (rows.max() + 1, columns.max() + 1)
    for (y, x), share in np.ndenumerate(found.shares):
        assert share == pytest.approx(mask[(rows == y) & (columns == x)].mean(), rel=0.005)


@pytest.mark.parametrize(
    ("place", "axes"),
    [(np.s_[3], (0, 3)), (np.s_[:, 1, 4:], (1, 2)), (np.s_[:], (2, 3)), (np.s_[..., 0], (2, 3))],
)
def test_of_many_axes_the_map_has_those_that_confine_the_errors(place, axes):
    assert error_map(marked((4, 3, 6, 5), place)).axes == axes


def test_one_wrong_element_among_many_is_not_rounded_away():
    shares = np.array(error_map(marked((1025, 1025), (1024, 0))).shares)
    assert shares.shape == (16, 32) and np.argwhere(shares).tolist() == [[15, 0]]


def test_every_library_gives_the_same_map(move, small_pieces):
    mask, random = marked((3, 2, 300), np.s_[1:, :, 7::5]), np.random.default_rng(0)
    assert error_map(mask, lambda array: move(scrambled(array, random))) == error_map(mask)


def test_the_map_is_of_the_comparison_that_verify_returns():
    right = {"y": np.ones(64)}
    given = {"y": right["y"] + 1e-9 + marked(64, np.s_[:2])}
    with mapping_errors() as map_behind:
        assert verify_exact(right, given)
        difference = f"my words: {verify_close(right, given)}"
        assert verify_close(right, given, rtol=0)
    assert map_behind(difference).shares == ((1, *[0] * 31),)
    assert map_behind("words of my own") is None
