import csv
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.spatial.transform import Rotation

from renal_core.errors import GeometryError
from renal_core.formats.label_files import read_label
from renal_core.labels import CODINGS, Ct
from renal_core.masks import points_mm
from renal_core.measurements.ct import measure_ct
from renal_core.volume import Volume
from tests.support.shapes import LEFT, RADII, RIGHT, blank, ellipsoid_ml, kidney, paint, pair

AXES = ("length_mm", "width_mm", "thickness_mm")

turns = st.integers(0, 10**6).map(lambda seed: Rotation.random(random_state=seed).as_matrix())
kidney_radii = st.tuples(st.floats(45, 65), st.floats(30, 36), st.floats(20, 26))


def codes(figures):
    return [flag["code"] for flag in figures["flags"]]


def check_ellipsoid(label, radii, turn):
    right = measure_ct(paint(label, Ct.kidney_right, np.zeros(3), radii, turn))["kidneys"]["right"]
    assert [right[axis] for axis in AXES] == approx(2 * np.array(radii), abs=2)
    assert right["volume_ml"] == approx(ellipsoid_ml(radii), rel=0.005)
    assert right["ellipsoid_volume_ml"] == approx(ellipsoid_ml(radii), rel=0.05)


@given(kidney_radii, turns, st.floats(0.9, 1.5), st.sampled_from([1, 2.5, 5]))
def test_a_rotated_ellipsoid_has_its_true_axes_and_volume(radii, turn, pixel_mm, slice_mm):
    check_ellipsoid(blank((70, 70, 75), (pixel_mm, pixel_mm, slice_mm)), radii, turn)


@settings(max_examples=10)
@given(kidney_radii, turns, turns, st.floats(-0.5, 0.5))
def test_they_hold_on_oblique_and_sheared_grids(radii, turn, grid_turn, tilt):
    axes = grid_turn @ np.array([[1, 0, 0], [0, 1, tilt], [0, 0, 1]])
    check_ellipsoid(blank((70, 70, 70), (1.2, 1.2, 3), axes=axes), radii, turn)


@settings(max_examples=5)
@given(turns)
def test_axes_agree_with_the_oriented_box_of_open3d(turn):
    import open3d

    label = kidney(blank((60, 60, 60), (1, 1, 1)), centre=(0, 0, 0), turn=turn)
    points = points_mm(label)
    # Open3D takes the principal axes of the hull's corners; ours are those of the solid.
    box = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    extents = sorted(box.get_oriented_bounding_box().extent, reverse=True)
    right = measure_ct(label)["kidneys"]["right"]
    assert [right[axis] for axis in AXES] == approx(extents, abs=2)


@settings(max_examples=10)
@given(st.permutations(range(3)), st.tuples(*[st.sampled_from([1, -1])] * 3))
def test_any_voxel_order_gives_the_same_figures(order, flips):
    label = pair((Ct.tumor, (95, 5, 20), 14), (Ct.cyst, (-80, 10, -30), 8), spacing=(2, 1.8, 3))
    turned = Volume(label.array.transpose(order), label.affine[:, [*order, 3]])
    turned = turned.crop(tuple(slice(None, None, flip) for flip in flips))
    assert measure_ct(turned) == measure_ct(label)


def test_a_lesion_has_its_longest_and_its_axial_diameter():
    label = pair((Ct.tumor, (100, 0, 0), (10, 15, 25)), spacing=(1, 1, 2.5))
    (tumor,) = measure_ct(label)["lesions"]
    assert (tumor["diameter_mm"], tumor["axial_diameter_mm"]) == approx((50, 30), abs=1)
    assert tumor["volume_ml"] == approx(ellipsoid_ml((10, 15, 25)), rel=0.01)


@pytest.mark.parametrize(
    ("centre", "side"),
    [
        ((85, 0, 20), "right"),
        ((-100, 0, 0), "left"),
        ((-120, 0, 0), "left"),
        ((12, 0, 40), "right"),
        ((-12, 0, 40), "left"),
    ],
    ids=["inside", "on the surface", "outside", "between, nearer right", "between, nearer left"],
)
def test_a_lesion_belongs_to_the_kidney_that_it_touches_or_is_nearest(centre, side):
    figures = measure_ct(pair((Ct.tumor, centre, 7)))
    (tumor,) = figures["lesions"]
    volumes = {name: each["tumor_volume_ml"] for name, each in figures["kidneys"].items()}
    assert tumor["side"] == side
    assert volumes == {"right": 0, "left": 0} | {side: tumor["volume_ml"]}


def test_ratios_and_totals_follow_from_the_volumes():
    label = pair((Ct.tumor, (95, 0, 25), 15), (Ct.tumor, (90, 0, -35), 9), (Ct.cyst, LEFT, 9))
    right, left, tumor, cyst = (np.sum(label.array == value) * label.voxel_ml for value in Ct)
    figures = measure_ct(label)
    own = figures["kidneys"]["right"]
    assert [lesion["kind"] for lesion in figures["lesions"]] == ["tumor", "tumor", "cyst"]
    assert own["tumor_to_kidney_ratio"] == approx(tumor / right, rel=1e-5)
    assert own["tumor_fraction"] == approx(tumor / (right + tumor), rel=1e-5)
    assert own["split_volume_percent"] == approx(100 * right / (right + left), rel=1e-5)
    assert figures["kidneys"]["left"]["cyst_volume_ml"] == approx(cyst, rel=1e-5)
    assert figures["total_kidney_volume_ml"] == approx(right + left + tumor + cyst, rel=1e-5)
    assert figures["flags"] == []


def test_a_missing_kidney_is_null():
    figures = measure_ct(kidney(blank(), "left"))
    assert figures["kidneys"]["right"] is None
    assert figures["kidneys"]["left"]["split_volume_percent"] == 100
    assert codes(figures) == ["one_kidney"]


def test_an_empty_label_has_nulls_and_not_zeros():
    figures = measure_ct(blank())
    assert figures["kidneys"] == {"right": None, "left": None}
    assert (figures["total_kidney_volume_ml"], figures["lesions"]) == (None, [])
    assert codes(figures) == ["no_kidney"]


def test_a_tumour_without_a_kidney_keeps_its_size_and_has_no_score():
    (tumor,) = measure_ct(paint(blank(), Ct.tumor, RIGHT, 25))["lesions"]
    assert (tumor["side"], tumor["nephrometry"], tumor["size_category"]) == (None, None, "T1b")


def test_a_horseshoe_keeps_all_its_parenchyma_and_is_flagged():
    label = paint(pair(), Ct.kidney_right, (0, 5, -40), (70, 10, 12))
    label.array[: label.shape[0] // 2][label.array[: label.shape[0] // 2] > 0] = Ct.kidney_left
    figures = measure_ct(label)
    assert figures["total_kidney_volume_ml"] == approx(
        np.sum(label.array > 0) * label.voxel_ml, 1e-5
    )
    assert codes(figures) == ["sides_touch"]


def test_a_graft_counts_in_the_volume_and_does_not_stretch_the_axes():
    label = pair(reach=(130, 70, 220), spacing=(2, 2, 2))
    figures = measure_ct(kidney(label, centre=(50, 30, -160), scale=0.9, sinus=False))
    right, left = figures["kidneys"].values()
    assert right["volume_ml"] == approx(left["volume_ml"] + ellipsoid_ml(0.9 * RADII), rel=0.01)
    assert right["length_mm"] == approx(110, abs=2)
    assert codes(figures) == ["stray_parenchyma"]


def test_swapped_sides_are_flagged():
    label = kidney(kidney(blank(), "right", centre=LEFT), "left", centre=RIGHT)
    assert codes(measure_ct(label)) == ["sides_swapped"]


def test_a_voxel_size_in_the_wrong_unit_is_flagged():
    label = pair()
    in_cm = Volume(label.array, np.diag([0.1, 0.1, 0.1, 1]) @ label.affine)
    assert codes(measure_ct(in_cm)) == ["unusual_size"] * 2


def test_only_the_kidney_at_the_edge_is_truncated():
    label = kidney(kidney(blank(), centre=(70, 0, 60)), "left")
    figures = measure_ct(label)
    assert [each["truncated"] for each in figures["kidneys"].values()] == [True, False]
    assert [(flag["code"], flag["side"]) for flag in figures["flags"]] == [("truncated", "right")]


def test_mean_hu_comes_from_each_structures_own_voxels():
    label = pair((Ct.tumor, (95, 0, 25), 15), (Ct.cyst, LEFT, 9))
    label = label.crop((slice(None, None, -1), slice(None), slice(None)))
    scan = label.with_array(np.array([-100, 180, 160, 70, 5], np.int16)[label.array])
    figures = measure_ct(label, scan)
    assert [x["mean_hu"] for x in (*figures["kidneys"].values(), *figures["lesions"])] == [
        180, 160, 70, 5,
    ]  # fmt: skip
    mr = Volume(scan.array, scan.affine, "MR")
    assert measure_ct(label, mr)["kidneys"]["left"]["mean_hu"] is None
    with pytest.raises(GeometryError, match="not on the scan's grid"):
        measure_ct(label, blank(spacing=(2, 2, 2)))


@given(st.integers(0, 10**6), st.tuples(*[st.integers(1, 14)] * 3), st.floats(0.05, 8))
def test_any_label_at_all_gives_valid_json(seed, shape, pixel_mm):
    rng = np.random.default_rng(seed)
    voxels = rng.choice(5, shape, p=rng.dirichlet(np.full(5, 0.4))).astype(np.uint8)
    label = Volume(voxels, np.diag([pixel_mm + 0.5, pixel_mm + 0.5, 3, 1]))
    figures = json.loads(json.dumps(measure_ct(label), allow_nan=False))
    total_ml = np.count_nonzero(voxels) * label.voxel_ml
    assert (figures["total_kidney_volume_ml"] or 0) == approx(total_ml, rel=1e-5)


def test_hundreds_of_cysts_are_all_listed():
    label = pair()
    label.array[2::6, 2::6, 2::6][label.array[2::6, 2::6, 2::6] > 0] = Ct.cyst
    lesions = measure_ct(label)["lesions"]
    assert len(lesions) == np.sum(label.array == Ct.cyst) > 300
    assert {lesion["diameter_mm"] for lesion in lesions} == {1.5}


def test_real_tumours_match_the_radiologists_size_and_the_operation(data):
    with (data / "kits_masks" / "cases.csv").open() as file:
        cases = list(csv.DictReader(file))
    paths = (data / "kits_masks" / f"{case['case']}.nii.gz" for case in cases)
    tumors = [measure_ct(read_label(path, CODINGS["kits"]))["lesions"][0] for path in paths]
    errors = [
        abs(tumor["axial_diameter_mm"] - 10 * float(case["radiographic_size_cm"]))
        for tumor, case in zip(tumors, cases, strict=True)
    ]
    assert np.median(errors) <= 4.5
    totals = np.array([tumor["nephrometry"]["total"] for tumor in tumors])
    radical = np.array([case["procedure"].startswith("radical") for case in cases])
    assert (np.sign(totals[radical, None] - totals[~radical]).mean() + 1) / 2 >= 0.8
