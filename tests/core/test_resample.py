import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from renal_core.resample import Lattice, resample

VOXELS = np.random.default_rng(0).integers(-300, 300, (21, 40, 110), np.int16)


def triples(values):
    return st.tuples(values, values, values)


def along(array, axis, origin, step, count):
    """The mean over each sample's extent, of at least a voxel, that lies within the array."""
    size, half = array.shape[axis], max(step, 1) / 2
    centres, voxels = (origin + step * np.arange(count)).clip(0, size - 1)[:, None], np.arange(size)
    shared = np.minimum(centres + half, voxels + 0.5) - np.maximum(centres - half, voxels - 0.5)
    weights = shared.clip(0) / shared.clip(0).sum(axis=1, keepdims=True)
    return np.moveaxis(np.tensordot(weights, array, (1, axis)), 0, axis)


@given(triples(st.floats(-5, 30)), triples(st.floats(0.2, 6)), triples(st.integers(1, 60)))
def test_each_sample_is_the_mean_over_its_extent(origin, step, shape):
    expected = VOXELS.clip(-100, 200)
    for axis, line in enumerate(zip(origin, step, shape, strict=True)):
        expected = along(expected, axis, *line)
    lattice = Lattice(np.array(origin), np.array(step), shape)
    sampled = resample(VOXELS, lattice, window=(-100, 200))
    assert np.allclose(sampled, expected, atol=1e-3)
    stored_otherwise = np.asfortranarray(VOXELS[::-1, :, ::-1])[::-1, :, ::-1]
    assert np.array_equal(resample(stored_otherwise, lattice, window=(-100, 200)), sampled)


def test_a_missing_value_counts_as_the_lowest_of_the_window():
    values = np.array([np.nan, np.inf, 5, 5]).reshape(1, 1, 4)
    lattice = Lattice(np.array([0, 0, 0.5]), np.array([1, 1, 2]), (1, 1, 2))
    assert resample(values, lattice, window=(-4, 10)).ravel().tolist() == [3, 5]
