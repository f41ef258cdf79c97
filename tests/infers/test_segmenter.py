"""The shipped model on generated scans, and on public ones."""

from dataclasses import replace

import numpy as np
import pytest

import renal
from renal_core.agreement.overlap import dice
from renal_core.errors import ModalityError, TooLargeError
from renal_core.formats.volumes import read_volume
from renal_core.labels import Ct
from renal_core.phantom import DEMO_PHANTOMS, Phantom
from renal_core.volume import Volume
from tests.support.volumes import reordered


@pytest.fixture(scope="module")
def result(abdomen):
    return renal.segment(abdomen[0])


@pytest.fixture(scope="module")
def healthy(data):
    folder = data / "ct_btcv/test"
    return tuple(read_volume(p / "btcv_0004.nii.gz") for p in (folder, folder / "labels/final"))


@pytest.mark.parametrize("phantom", DEMO_PHANTOMS.values(), ids=DEMO_PHANTOMS)
def test_the_demo_phantoms_are_segmented(phantom):
    scan, truth = phantom.render()
    found = renal.segment(scan)
    assert [side for side, kidney in found.measurements["kidneys"].items() if kidney] == list(
        phantom.kidneys
    )
    for value in np.unique(truth.array)[1:]:
        assert dice(found.label.array == value, truth.array == value) > (0.9 if value <= 2 else 0.7)
    assert sum(lesion["kind"] == "tumor" for lesion in found.measurements["lesions"]) == len(
        phantom.tumors
    )


@pytest.mark.parametrize("order", [((2, 0, 1), (-1, 1, -1)), ((1, 0, 2), (1, -1, 1))])
def test_voxel_order_changes_nothing(abdomen, result, order):
    other = renal.segment(reordered(abdomen[0], *order))
    assert np.array_equal(other.label.array, reordered(result.label, *order).array)
    assert other.measurements["kidneys"] == result.measurements["kidneys"]


def test_a_mirrored_patient_has_the_tumour_on_the_other_side(abdomen, result):
    mirrored = renal.segment(abdomen[0].with_array(abdomen[0].array[::-1]))
    tumors = (r.measurements["lesions"][0]["side"] for r in (result, mirrored))
    assert tuple(tumors) == ("left", "right")


def test_air_around_the_scan_and_values_outside_the_window_change_little(abdomen, result):
    padded = np.pad(
        abdomen[0].array.clip(-125, 275), [(40, 13), (7, 30), (0, 0)], constant_values=-2048
    )
    other = renal.segment(abdomen[0].with_array(padded))
    assert dice(other.label.array[40:-13, 7:-30] > 0, result.label.array > 0) > 0.99
    assert other.measurements["uncertainty"] == pytest.approx(
        result.measurements["uncertainty"], abs=0.03
    )


def test_a_scan_without_kidneys_gives_nulls():
    for scan in (Phantom(kidneys=()).render()[0], Volume(np.full((40, 40, 9), -1000), np.eye(4))):
        figures = renal.segment(scan).measurements
        assert figures["kidneys"] == {"right": None, "left": None}
        assert (figures["total_kidney_volume_ml"], figures["lesions"]) == (None, [])


def test_a_kidney_cut_by_the_scan_is_flagged(abdomen, result):
    cut = renal.segment(abdomen[0].crop((slice(None), slice(None), slice(30, None))))
    assert [k["truncated"] for k in cut.measurements["kidneys"].values()] == [True, True]
    assert [k["truncated"] for k in result.measurements["kidneys"].values()] == [False, False]


def test_missing_values_count_as_air(abdomen, result):
    array = abdomen[0].array.astype(np.float32)
    array[array < -500] = np.nan
    assert (
        dice(renal.segment(abdomen[0].with_array(array)).label.array > 0, result.label.array > 0)
        > 0.99
    )


def test_what_is_not_ct_is_refused(abdomen):
    with pytest.raises(ModalityError, match="this is MR"):
        renal.segment(replace(abdomen[0], modality="MR"), model="ct_kidney_tumor")
    with pytest.raises(ModalityError, match="Hounsfield"):
        renal.segment(abdomen[0].with_array(abdomen[0].array + 1100))
    with pytest.raises(TooLargeError, match="voxel size"):
        renal.segment(Volume(abdomen[0].array, abdomen[0].affine * 1000))


def test_the_ct_model_refuses_real_mr(data):
    for path in (data / "mr_chaos_t2/test").glob("*.nii.gz"):
        with pytest.raises(ModalityError, match="looks like MR"):
            renal.segment(path, model="ct_kidney_tumor")


def test_a_real_healthy_scan_has_two_kidneys_and_no_tumour(healthy):
    scan, truth = healthy
    label = renal.segment(scan).label.array
    assert dice(label == Ct.kidney_right, truth.array == 2) > 0.9
    assert dice(label == Ct.kidney_left, truth.array == 3) > 0.9
    assert (label == Ct.tumor).sum() * scan.voxel_ml < 1


def test_a_real_scan_of_chest_or_pelvis_alone_has_no_kidney(healthy):
    scan, truth = (volume.canonical() for volume in healthy)
    levels = np.flatnonzero(np.isin(truth.array, (2, 3)).any(axis=(1, 2)))
    for part in (slice(levels[0] - 3), slice(levels[-1] + 4, None)):
        assert not renal.segment(scan.crop((part, slice(None), slice(None)))).label.array.any()


def test_a_real_tumour_is_found_in_a_whole_scan(data):
    folder = data / "ct_kits_whole/test"
    label = renal.segment(folder / "case_00000.nii.gz").label.array
    truth = read_volume(folder / "labels/final/case_00000.nii.gz").array
    assert dice(label > 0, truth > 0) > 0.94
    assert dice(label == Ct.tumor, truth == 2) > 0.7


def test_the_real_dicom_series_has_two_plausible_kidneys(data):
    for kidney in renal.segment(data / "formats/ct_series").measurements["kidneys"].values():
        assert 90 < kidney["volume_ml"] < 260
        assert 80 < kidney["length_mm"] < 135
