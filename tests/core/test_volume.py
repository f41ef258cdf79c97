import numpy as np
import pytest
from hypothesis import given

from renal_core.errors import GeometryError
from renal_core.resample import Lattice, resample
from renal_core.volume import Volume, bounding_box
from tests.support.volumes import oblique_volumes, reordered, voxel_orders


@given(oblique_volumes(), voxel_orders)
def test_every_voxel_order_has_the_same_canonical_view(volume, order):
    one, other = volume.canonical(), reordered(volume, *order).canonical()
    assert np.array_equal(one.array, other.array)
    assert np.allclose(one.affine, other.affine)


@given(oblique_volumes())
def test_the_canonical_view_leaves_voxels_where_they_are(volume):
    view, index = volume.canonical(), np.array([1, 0, 1])
    there = np.rint(view.to_indices(volume.to_mm(index))).astype(int)
    assert view.array[tuple(there)] == volume.array[tuple(index)]


def test_a_sheared_voxel_keeps_its_volume():
    affine = np.diag([1.0, 1.0, 5.0, 1.0])
    affine[1, 2] = 2.5
    assert Volume(np.zeros((2, 2, 2)), affine).voxel_ml == pytest.approx(0.005)


@pytest.mark.parametrize("size", [0, np.nan])
def test_a_grid_without_extent_is_refused(size):
    with pytest.raises(GeometryError, match="voxel size"):
        Volume(np.zeros((2, 2, 2)), np.diag([1, 1, size, 1]))


@given(oblique_volumes())
def test_the_bounding_box_is_tight(volume):
    mask = volume.array > 190
    filled = np.argwhere(mask)
    tight = tuple(map(slice, filled.min(0), filled.max(0) + 1, strict=True)) if mask.any() else None
    assert bounding_box(mask) == tight


@pytest.mark.parametrize("step", [0.4, 1.0, 1.7, 3.0])
def test_resampled_values_sit_where_the_lattices_affine_says(step):
    source = Volume(np.indices((40, 40, 40)).sum(axis=0), np.diag([2.0, 2.0, 2.0, 1.0]))
    lattice = Lattice.covering((slice(12, 26),) * 3, np.full(3, step), multiple=(1, 4, 4))
    sampled = Volume(resample(source.array, lattice), lattice.affine(source))
    places = sampled.to_mm(np.moveaxis(np.indices(sampled.shape), 0, -1))
    assert np.allclose(sampled.array, places.sum(axis=-1) / 2, atol=0.2)
    back = resample(sampled.array, lattice.inverse((slice(16, 22),) * 3))
    assert np.allclose(back, source.array[16:22, 16:22, 16:22], atol=0.45)
