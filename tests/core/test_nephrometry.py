import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.spatial.transform import Rotation

from renal_core.errors import RenalError
from renal_core.formats.label_files import read_label
from renal_core.labels import CODINGS, Ct
from renal_core.masks import dilate, points_mm
from renal_core.measurements.ct import measure_ct
from renal_core.measurements.nephrometry import Nephrometry, size_category
from tests.support.shapes import RADII, UPRIGHT, blank, ellipsoid_ml, kidney, paint

ORIGIN = np.zeros(3)
GRIDS = {
    "fine": {"spacing": (1, 1, 1)},
    "thick": {"spacing": (0.9, 0.9, 4)},
    "tilted": {"spacing": (1, 1, 2), "axes": np.array([[1, 0, 0], [0, 1, 0.4], [0, 0, 1]])},
}
on_each_grid = pytest.mark.parametrize("grid", GRIDS)


def with_tumor(centre, radius, grid="fine", turn=UPRIGHT, **options):
    """A right kidney at the origin, with its hilum towards -x."""
    label = kidney(blank((70, 60, 85), **GRIDS[grid]), centre=ORIGIN, turn=turn, **options)
    return paint(label, Ct.tumor, turn @ centre, radius)


def tumor_of(label, **options):
    return measure_ct(label, **options)["lesions"][0]


def scored(**values):
    plain = Nephrometry(20, 0.8, 20, 0, False, 0.5, 40)
    return Nephrometry(**vars(plain) | values)


@pytest.mark.parametrize(
    ("part", "field", "points"),
    [
        ("radius", "diameter_mm", {40: 1, 40.1: 2, 69.9: 2, 70: 3}),
        ("exophytic", "exophytic_fraction", {0.5: 1, 0.49: 2, 0.03: 2, 0: 3}),
        ("nearness", "sinus_distance_mm", {7: 1, 6.9: 2, 4.1: 2, 4: 3}),
        ("location", "interpolar_fraction", {0: 1, 0.05: 2, 0.5: 2, 0.51: 3}),
        ("location", "crosses_midline", {False: 1, True: 3}),
        ("suffix", "anterior_fraction", {1: "a", 0.5: "x", 0: "p"}),
    ],
)
def test_points_change_at_the_published_limits(part, field, points):
    assert {value: getattr(scored(**{field: value}), part) for value in points} == points


def test_totals_fall_into_the_published_bands():
    six = {"diameter_mm": 80}
    seven = six | {"sinus_distance_mm": 5}
    nine = seven | {"crosses_midline": True}
    scores = [scored(**values) for values in (six, seven, nine, nine | {"sinus_distance_mm": 0})]
    assert [(score.total, score.complexity) for score in scores] == [
        (6, "low"), (7, "moderate"), (9, "moderate"), (10, "high"),
    ]  # fmt: skip


def test_size_categories():
    sizes = {40: "T1a", 40.1: "T1b", 70: "T1b", 70.1: "T2a", 100: "T2a", 100.1: "T2b"}
    assert {mm: size_category(mm) for mm in sizes} == sizes


@on_each_grid
@pytest.mark.parametrize(
    ("centre", "radius", "parts"),
    [
        ((5, 0, 58), 12, (1, 1, 1, 1, "x")),
        ((0, 0, -42), 7, (1, 3, 1, 1, "x")),
        ((12, 17, 25), 11, (1, 2, 1, 2, "a")),
        ((10, 0, 0), 9, (1, 3, 3, 3, "x")),
        ((32, -25, 0), 24, (2, 1, 1, 3, "p")),
        ((30, 0, 30), 37, (3, 1, 3, 3, "x")),
    ],
)
def test_each_part_is_right_on_constructed_kidneys(grid, centre, radius, parts):
    score = tumor_of(with_tumor(centre, radius, grid))["nephrometry"]
    names = ("radius", "exophytic", "nearness", "location", "suffix")
    assert tuple(score[name] for name in names) == parts
    assert score["total"] == sum(parts[:4])


@on_each_grid
@pytest.mark.parametrize("gap_mm", [2.5, 5.5, 9])
def test_the_gap_to_the_sinus(grid, gap_mm):
    score = tumor_of(with_tumor((2 + gap_mm + 8, 0, 0), 8, grid))["nephrometry"]
    assert score["sinus_distance_mm"] == approx(gap_mm, abs=1)


@settings(max_examples=12)
@given(st.floats(-1.5, 1.5), st.floats(-1.5, 1.5), st.floats(-0.6, 0.8), st.floats(-40, 40))
def test_the_part_outside_and_the_c_index_anywhere_on_a_leaning_kidney(around, up, sunk, lean):
    direction = np.array([np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)])
    centre = direction * (RADII - 14 * sunk)
    turn = Rotation.from_euler("y", lean, degrees=True).as_matrix()
    label = with_tumor(centre, 14, turn=turn)
    points = points_mm(label.with_array(label.array == Ct.tumor)) @ turn
    tumor = tumor_of(label)
    outside = np.mean(((points / RADII) ** 2).sum(axis=1) > 1)
    assert tumor["nephrometry"]["exophytic_fraction"] == approx(outside, abs=0.06)
    assert tumor["c_index"] == approx(np.linalg.norm(centre) / 14, abs=0.25)


def test_a_rind_around_a_tumour_does_not_make_it_endophytic():
    label = with_tumor((38, 0, 0), 16)
    label.array[dilate(label.array == Ct.tumor) & (label.array == 0)] = Ct.kidney_right
    figures = measure_ct(label)
    assert figures["lesions"][0]["nephrometry"]["exophytic"] == 1
    assert "rind" in [flag["code"] for flag in figures["flags"]]


@pytest.mark.parametrize(("centre", "nearness"), [((0, 0, 0), 3), ((0, 0, 50), 1)])
def test_a_solid_kidney_gets_an_assumed_sinus_and_says_so(centre, nearness):
    figures = measure_ct(with_tumor(centre, 6, sinus=False))
    assert figures["lesions"][0]["nephrometry"]["nearness"] == nearness
    assert "sinus_assumed" in [flag["code"] for flag in figures["flags"]]


@on_each_grid
def test_contact_area_of_a_buried_sphere_and_of_one_half_buried(grid):
    buried = with_tumor(ORIGIN, 15, grid, sinus=False)
    assert tumor_of(buried)["contact_area_cm2"] == approx(4 * np.pi * 1.5**2, rel=0.03)
    half = paint(blank((75, 45, 45), **GRIDS[grid]), Ct.kidney_right, ORIGIN, 40)
    paint(half, Ct.tumor, (40, 0, 0), 20)
    cap_cm2 = 2 * np.pi * 2**2 * (1 - 20 / (2 * 40))
    assert tumor_of(half)["contact_area_cm2"] == approx(cap_cm2, rel=0.05)


@on_each_grid
@pytest.mark.parametrize("margin_mm", [0, 5, 10])
def test_a_margin_takes_a_shell_of_parenchyma(grid, margin_mm):
    figures = measure_ct(with_tumor(ORIGIN, 14, grid, sinus=False), margin_mm=margin_mm)
    right = figures["kidneys"]["right"]
    lost_ml = right["volume_ml"] - right["remaining_parenchyma_ml"]
    reach_mm = (lost_ml / ellipsoid_ml(1) + 14**3) ** (1 / 3) - 14
    assert reach_mm == approx(margin_mm, abs=0.6 if grid == "thick" else 0.3)


def test_overlapping_margins_count_once_for_the_kidney():
    label = paint(with_tumor((0, 0, 11), 10, sinus=False), Ct.tumor, (0, 0, -11), 9)
    figures = measure_ct(label)
    whole, *own = (
        100 - each["remaining_parenchyma_percent"]
        for each in (figures["kidneys"]["right"], *figures["lesions"])
    )
    assert max(own) < whole < sum(own) - 0.1


def test_a_detached_tumour_has_no_contact_and_costs_no_parenchyma():
    tumor = tumor_of(with_tumor((55, 0, 0), 8))
    assert (tumor["contact_area_cm2"], tumor["remaining_parenchyma_percent"]) == (0, 100)
    assert tumor["nephrometry"]["exophytic_fraction"] == 1


@pytest.mark.parametrize("margin_mm", [-1, 31, float("nan")])
def test_a_margin_out_of_range_is_refused(margin_mm):
    with pytest.raises(RenalError, match="from 0 to 30 mm"):
        measure_ct(blank(), margin_mm=margin_mm)


def test_a_real_case_is_close_to_its_published_scores(data):
    """The program seg-to-nephrometry gives 27.8 mm, 0.60, 5x (1, 2, 1, 1) and 2.44."""
    tumor = tumor_of(read_label(data / "kits_masks" / "case_00000.nii.gz", CODINGS["kits"]))
    score = tumor["nephrometry"]
    assert tumor["axial_diameter_mm"] == approx(27.8, abs=0.5)
    assert 1 - score["exophytic_fraction"] == approx(0.60, abs=0.05)
    assert (score["radius"], score["exophytic"], score["location"]) == (1, 2, 1)
    assert score["complexity"] == "low"
    assert tumor["c_index"] == approx(2.44, abs=0.3)
