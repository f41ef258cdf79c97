import numpy as np
from pytest import approx

from renal_core.labels import Ct
from renal_core.measurements.change import visit_change, volume_change
from renal_core.measurements.ct import measure_ct
from renal_core.volume import Volume
from tests.support.shapes import blank, kidney, paint, pair


def test_the_yearly_percentage_is_compound():
    change = volume_change(1000, 1210, 2 * 365.25)
    assert list(change.values()) == approx([1000, 1210, 210, 21, 105, 10])


def test_no_rate_for_close_visits_and_no_percentage_of_nothing():
    assert volume_change(100, 101, 3)["percent_per_year"] is None
    assert volume_change(0, 5, 365)["change_percent"] is None
    assert volume_change(100, None, 365)["change_ml"] is None


def test_lesions_are_matched_by_their_place_although_their_order_and_the_patient_moved():
    before = pair(
        (Ct.tumor, (95, 0, 30), 12), (Ct.tumor, (95, 0, -25), 9), (Ct.cyst, (-90, 0, 30), 7)
    )
    after = kidney(kidney(blank(spacing=(1.2, 1.2, 3)), centre=(70, 0, 20)), "left")
    paint(paint(after, Ct.tumor, (96, 2, 51), 12), Ct.tumor, (97, 0, -7), 15)
    paint(after, Ct.cyst, (-90, 0, -30), 7)
    moved = after.affine.copy()
    moved[:3, 3] += (15, -40, 700)
    change = visit_change(measure_ct(before), measure_ct(Volume(after.array, moved)), 365.25)
    assert [(x["status"], x["before_index"], x["after_index"]) for x in change["lesions"]] == [
        ("matched", 0, 1), ("matched", 1, 0), ("gone", 2, None), ("new", None, 2),
    ]  # fmt: skip
    assert change["lesions"][1]["percent_per_year"] == approx(100 * ((15 / 9) ** 3 - 1), rel=0.05)


def test_after_a_nephrectomy_the_side_is_null_and_its_tumour_gone():
    before, after = pair((Ct.tumor, (95, 0, 30), 12)), kidney(blank(), "left")
    change = visit_change(measure_ct(before), measure_ct(after), 100)
    assert change["kidneys"]["right"]["change_ml"] is None
    assert change["kidneys"]["left"]["change_ml"] == 0
    assert [lesion["status"] for lesion in change["lesions"]] == ["gone"]


def test_many_cysts_keep_their_partners():
    places = np.mgrid[58:95:12, -12:13:12, -36:37:12].reshape(3, -1).T
    visits = [pair(*((Ct.cyst, at, r) for at in places), spacing=(1, 1, 2)) for r in (3, 3.6)]
    before, after = map(measure_ct, visits)
    for lesion in visit_change(before, after, 365)["lesions"]:
        old, new = (
            before["lesions"][lesion["before_index"]],
            after["lesions"][lesion["after_index"]],
        )
        assert old["centre_ras_mm"] == approx(new["centre_ras_mm"], abs=1.5)
