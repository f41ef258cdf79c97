import numpy as np
import pytest
from hypothesis import given

import renal
from renal_core.errors import LabelError
from renal_core.formats.volumes import read_volume, write_volume
from renal_core.labels import Ct
from renal_core.phantom import Phantom
from renal_core.sides import assign_sides, looks_unsided
from renal_core.volume import Volume, bounding_box
from tests.support.volumes import reordered, voxel_orders

AFFINE = np.array([[4.0, 0, 0, 300], [0, 4, 0, -40], [0, 0, 4, 900], [0, 0, 0, 1]])
X, Y, Z = (np.indices((80, 30, 70)) - np.reshape([39.5, 14.5, 34.5], (3, 1, 1, 1))) * 4


def blob(x, z=0, radii=(26, 22, 52)):
    return ((X - x) / radii[0]) ** 2 + (Y / radii[1]) ** 2 + ((Z - z) / radii[2]) ** 2 <= 1


def sided(kidney, tumor=False):
    label = Volume(np.where(tumor, Ct.tumor, kidney).astype(np.uint8), AFFINE)
    assign_sides(label)
    return label.array


@given(voxel_orders)
def test_two_kidneys_get_their_sides_in_any_voxel_order(order):
    truth = reordered(Volume((blob(70) + 2 * blob(-70)).astype(np.uint8), AFFINE), *order)
    label = truth.with_array((truth.array > 0).astype(np.uint8))
    assign_sides(label)
    assert np.array_equal(label.array, truth.array)


def test_a_horseshoe_is_parted_at_its_middle():
    kidney = blob(50) | blob(-50) | blob(0, -38, (50, 12, 14))
    assert np.array_equal(sided(kidney), kidney * np.where(X > 0, 1, 2))


def test_a_tumour_that_bridges_both_kidneys_does_not_join_them():
    label = sided(blob(60) | blob(-60), blob(0, 0, (45, 20, 20)))
    assert set(label[X > 0]) == {0, Ct.kidney_right, Ct.tumor}
    assert set(label[X < 0]) == {0, Ct.kidney_left, Ct.tumor}


def test_a_graft_joins_the_side_that_it_lies_on():
    natives, graft = (15, 15, 30), blob(55, -80)
    label = sided(blob(65, 70, natives) | blob(-65, 70, natives) | graft)
    assert set(label[graft]) == {Ct.kidney_right}
    assert set(label[X < 0]) == {0, Ct.kidney_left}


@pytest.mark.parametrize("side", ["right", "left"])
def test_one_kidney_is_placed_by_the_spine_even_in_the_middle_of_the_image(side):
    scan, truth = Phantom(kidneys=(side,), shape=(180, 130, 40), spacing_mm=(2, 2, 4)).render()
    across = bounding_box(truth.array)[0]
    box = (slice(max(across.start - 38, 0), across.stop + 38), slice(None), slice(None))
    scan, truth = scan.crop(box), truth.crop(box)
    label = truth.with_array((truth.array > 0).astype(np.uint8))
    assign_sides(label, scan=scan)
    assert np.array_equal(label.array, truth.array)


def test_a_side_that_nothing_tells_is_not_guessed():
    with pytest.raises(LabelError, match="cannot tell which side"):
        sided(blob(0))


def test_a_kits_label_is_not_taken_for_ours(tmp_path):
    write_volume(Volume((blob(70) | blob(-70)).astype(np.uint8), AFFINE), tmp_path / "a.nii.gz")
    with pytest.raises(LabelError, match="--labels kits"):
        renal.measure(tmp_path / "a.nii.gz")
    assert all(renal.measure(tmp_path / "a.nii.gz", labels="kits")["kidneys"].values())


def test_real_single_kidneys_get_their_true_side(data):
    for path in sorted((data / "ct_btcv/test").glob("*.nii.gz")):
        scan, truth = read_volume(path), read_volume(path.parent / "labels/final" / path.name)
        for theirs, ours in ((2, Ct.kidney_right), (3, Ct.kidney_left)):
            for given_scan in (scan, None):
                label = truth.with_array((truth.array == theirs).astype(np.uint8))
                assign_sides(label, scan=given_scan)
                assert set(label.array[label.array > 0]) == {ours}


def test_a_horseshoe_of_one_value_with_a_tumour_is_not_taken_for_two_sided_kidneys():
    horseshoe = blob(60) | blob(-60) | blob(0, z=-36, radii=(70, 14, 14))
    as_kits = np.where(blob(-78, radii=(16, 16, 16)), 2, horseshoe).astype(np.uint8)
    assert looks_unsided(Volume(as_kits, AFFINE))
    assert not looks_unsided(Volume(sided(horseshoe), AFFINE))
