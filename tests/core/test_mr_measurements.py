from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from renal_core.errors import RenalError
from renal_core.formats.label_files import read_label
from renal_core.labels import Ct, Mr
from renal_core.measurements.change import visit_change
from renal_core.measurements.ct import measure_ct
from renal_core.measurements.mayo import Person, with_mayo
from renal_core.measurements.mr import measure_mr, with_ranges
from renal_core.measurements.third_value import third_value_of
from renal_core.volume import Volume
from tests.support.shapes import RADII, blank, ellipsoid_ml, kidneys_and_liver, paint, pair

LABEL = kidneys_and_liver()
FIGURES = measure_mr(LABEL)


def as_mouse(label):
    return Volume(label.array, np.diag([0.1, 0.1, 0.1, 1]) @ label.affine)


def codes(figures):
    return [flag["code"] for flag in figures["flags"]]


def test_volumes_and_axes():
    right = FIGURES["kidneys"]["right"]
    assert right["volume_ml"] == approx(ellipsoid_ml(RADII), rel=0.02)
    assert [right[f"{x}_mm"] for x in ("length", "width", "thickness")] == approx(
        (110, 60, 50), abs=2
    )
    assert right["centre_ras_mm"][0] > 0 and right["split_volume_percent"] == approx(50, abs=1)
    assert FIGURES["total_kidney_volume_ml"] == approx(2 * ellipsoid_ml(RADII), rel=0.02)
    assert FIGURES["liver"] == {"volume_ml": approx(1206, rel=0.01), "truncated": False}
    assert FIGURES["flags"] == []


def test_five_litres_on_a_fine_grid():
    radii = (90, 85, 160)
    label = paint(blank((95, 90, 165), (1, 5, 1)), Mr.kidney_left, np.zeros(3), radii)
    figures = measure_mr(label)
    left = figures["kidneys"]["left"]
    assert left["volume_ml"] == approx(np.count_nonzero(label.array) * 0.005)
    assert (left["length_mm"], left["width_mm"]) == approx((320, 180), abs=2)
    assert (figures["kidneys"]["right"], figures["liver"]) == (None, None)
    assert codes(figures) == ["one_kidney"]


def test_a_mouse_keeps_its_digits_and_has_no_class():
    mouse = with_mayo(measure_mr(as_mouse(LABEL)), Person(40, 1.7))
    for field, factor in (("volume_ml", 1000), ("length_mm", 10)):
        own, human = (x["kidneys"]["left"][field] for x in (mouse, FIGURES))
        assert own * factor == approx(human, rel=1e-4)
    assert mouse["mayo_class"] is None and "too small" in mouse["mayo_reason"]


@given(st.permutations(range(3)), st.tuples(*[st.sampled_from((1, -1))] * 3))
def test_voxel_order_makes_no_difference(order, signs):
    turned = Volume(LABEL.array.transpose(order), LABEL.affine[:, [*order, 3]])
    assert measure_mr(turned.crop(tuple(slice(None, None, sign) for sign in signs))) == FIGURES


def test_an_empty_label_has_no_zeros():
    figures = measure_mr(blank(spacing=(9, 9, 9)))
    assert (figures["total_kidney_volume_ml"], figures["liver"]) == (None, None)
    assert "no kidney was found" in figures["mayo_reason"]


def test_a_cut_liver_leaves_the_kidneys_their_class():
    figures = with_mayo(measure_mr(LABEL.crop(np.s_[:, :, :105])), Person(40, 1.7))
    assert figures["liver"]["truncated"] and codes(figures) == ["liver_truncated"]
    assert (figures["height_adjusted_liver_ml_per_m"], figures["mayo_class"]) == (None, "1A")


@pytest.mark.parametrize("figures", [FIGURES, measure_ct(pair(spacing=(4, 4, 4)))])
@pytest.mark.parametrize(
    ("total_ml", "height_m", "age", "growth", "name"),
    [
        (400, 1.70, 40, 1.1319, "1A"),
        (700, 1.75, 40, 2.4824, "1B"),
        (1200, 1.75, 40, 3.8727, "1C"),
        (2390, 1.76, 49.1, 4.5892, "1D"),
        (1600, 1.00, 40, 6.096, "1E"),
        (284.52, 1.00, 43, 1.4999, "1A"),
        (284.54, 1.00, 43, 1.5001, "1B"),
    ],
)
def test_the_mayo_table(figures, total_ml, height_m, age, growth, name):
    result = with_mayo(figures | {"total_kidney_volume_ml": total_ml}, Person(age, height_m))
    assert result["height_adjusted_tkv_ml_per_m"] == approx(total_ml / height_m, rel=1e-5)
    assert result["mayo_growth_percent_per_year"] == approx(growth, abs=5e-4)
    assert (result["mayo_class"], result["mayo_reason"]) == (name, None)


@pytest.mark.parametrize(
    ("label", "person", "reason"),
    [
        (LABEL, Person(), "the age is not known; the height is not known"),
        (LABEL, Person(40), "the height is not known"),
        (LABEL, Person(14.9, 1.6), "the classes are for ages 15 to 80, not 14.9"),
        (LABEL, Person(81, 1.6), "the classes are for ages 15 to 80, not 81"),
        (LABEL.crop(np.s_[:, :, 50:]), Person(40, 1.7), "the scan cuts off a kidney"),
        (LABEL.crop(np.s_[60:, :, :]), Person(40, 1.7), "no left kidney was found"),
    ],
)
def test_without_a_class_there_is_a_reason(label, person, reason):
    figures = with_mayo(measure_mr(label), person)
    assert (figures["mayo_class"], figures["mayo_growth_percent_per_year"]) == (None, None)
    assert figures["mayo_reason"] == reason


def test_centimetres_are_not_metres():
    with pytest.raises(RenalError, match="nobody is 176 m tall"):
        Person(40, 176)


def test_growth_of_kidneys_and_liver():
    change = visit_change(FIGURES, measure_mr(kidneys_and_liver(1.2, 1.1)), 730.5)
    for part, factor in ((change["total_kidney_volume"], 1.2**3), (change["liver"], 1.1**3)):
        assert part["change_percent"] == approx(100 * (factor - 1), abs=3)
        assert part["percent_per_year"] == approx(100 * (factor**0.5 - 1), abs=1.2)


def test_against_mr_a_kidney_on_ct_includes_its_cysts():
    with_cyst = paint(kidneys_and_liver(liver=0), Ct.cyst, np.array([84, 0, -30]), 15)
    change = visit_change(measure_ct(with_cyst), FIGURES, 365)
    assert change["kidneys"]["right"]["change_ml"] == approx(0, abs=0.01)
    assert change["liver"]["change_ml"] is None


def test_ranges_are_dropped_once_the_label_is_edited():
    noted = FIGURES | {"volume_ranges_ml": {"liver": [1, 2]}}
    assert with_ranges(FIGURES, noted) == noted
    edited = replace(LABEL, array=LABEL.array.copy())
    edited.array[5, 5, 5] = Mr.kidney_left
    assert "volume_ranges_ml" not in with_ranges(measure_mr(edited), noted)


@pytest.mark.parametrize("size", [lambda label: label, as_mouse])
@pytest.mark.parametrize(
    ("centre", "radius", "expected"),
    [((45, 5, 105), 65, "liver"), ((110, 0, 0), 25, "tumor"), ((100, 0, -90), 65, "tumor"),
     ((-80, 5, 105), 65, None), ((45, 5, 105), 48, None)],
)  # fmt: skip
def test_a_liver_is_told_from_a_tumour_or_left_open(size, centre, radius, expected):
    label = paint(kidneys_and_liver(liver=0), 3, np.array(centre), radius)
    assert third_value_of(size(label)) == expected


def test_real_livers_and_large_tumours(data):
    for path in sorted((data / "mr_chaos_t2" / "test" / "labels" / "final").iterdir()):
        assert third_value_of(read_label(path, "chaos")) == "liver"
    (largest,) = (data / "kits_masks").rglob("case_00030.nii.gz")
    assert third_value_of(read_label(largest, {1: "kidney_left", 2: "tumor", 3: "cyst"})) == "tumor"
