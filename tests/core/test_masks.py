"""The quick operations on masks, against SciPy's and against plain definitions."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import ndimage

from renal_core.masks import dilate, pieces, points_mm, shell
from renal_core.measurements.extents import Shape
from renal_core.volume import Volume, bounding_box

SHEARED = np.array([[0.7, 0.1, 0, 5], [0, -0.9, 0.3, -8], [0.2, 0, 2.5, 40], [0, 0, 0, 1]])
CUBE = np.ones((3, 3, 3), bool)


@st.composite
def masks(draw):
    """From a few specks to a solid, in any order in memory."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    array = rng.random(rng.integers(1, 12, 3)) < draw(st.sampled_from([0.01, 0.08, 0.5, 0.97]))
    array.flat[rng.integers(array.size)] = True
    return np.flip(array, np.flatnonzero(rng.random(3) < 0.5)).transpose(rng.permutation(3))


@given(masks())
def test_dilating_peeling_and_boxing_agree_with_scipy(mask):
    assert np.array_equal(dilate(mask), ndimage.binary_dilation(mask, CUBE))
    assert np.array_equal(dilate(mask[0]), ndimage.binary_dilation(mask[0], CUBE[0]))
    assert np.array_equal(shell(mask), mask & ~ndimage.binary_erosion(mask))
    assert [bounding_box(mask)] == ndimage.find_objects(mask.astype(int))


@given(masks())
def test_pieces_come_largest_first_each_in_its_own_box(mask):
    volume, (numbered, count) = Volume(mask, SHEARED), ndimage.label(mask, CUBE)
    found, boxes = pieces(volume), ndimage.find_objects(numbered)
    assert [x.voxels for x in found] == sorted(np.bincount(numbered[mask])[1:], reverse=True)
    assert len(found) == count and pieces(volume.with_array(mask & False)) == []
    for piece in found:
        number = numbered[piece.box][piece.mask.array][0]
        assert piece.box == boxes[number - 1]
        assert piece.points_mm == approx(volume.to_mm(np.argwhere(numbered == number)))


@given(masks())
def test_the_moments_of_a_shape_are_those_of_all_its_voxels(mask):
    volume = Volume(mask, SHEARED)
    (centre, directions), points = Shape(volume).moments, points_mm(volume)
    assert centre == approx(points.mean(axis=0))
    spread = directions @ np.cov(points.T, bias=True) @ directions.T
    assert spread == approx(np.diag(np.sort(np.diag(spread))), abs=1e-9)
