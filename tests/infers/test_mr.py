"""The shipped MR model, on generated scans and on public ones."""

from dataclasses import replace

import numpy as np
import pytest

from renal.api import load_segmenter
from renal_core.agreement.overlap import dice
from renal_core.errors import ModalityError
from renal_core.formats import nifti
from renal_core.labels import Mr
from renal_core.mr_phantom import mr_phantom
from renal_core.volume import Volume
from renal_infers.modality import guess_modality
from renal_scoring.uncertainty import doubtful_slices, uncertainty, uncertainty_map
from renal_trainers.mr.anatomy import chaos_label
from tests.support.volumes import reordered


@pytest.fixture(scope="module")
def segmenter():
    return load_segmenter("mr_kidney_liver")


@pytest.fixture(scope="module")
def healthy(data):
    folder = data / "mr_chaos_t2/test"
    scan, label = (nifti.read(p / "chaos02.nii.gz") for p in (folder, folder / "labels/final"))
    return scan, chaos_label(label)


@pytest.fixture(scope="module")
def result(segmenter, healthy):
    return segmenter(healthy[0])


def least_dice(label, truth):
    return min(dice(label == organ, truth == organ) for organ in Mr)


def test_a_real_scan_has_its_organs_on_their_sides(result, healthy):
    assert least_dice(result.label.array, healthy[1].array) > 0.9


def test_each_volume_lies_within_its_range(segmenter, result):
    figures = segmenter.measure(result)
    volumes = {f"kidney_{side}": k["volume_ml"] for side, k in figures["kidneys"].items()}
    volumes["liver"] = figures["liver"]["volume_ml"]
    volumes["total_kidney"] = figures["total_kidney_volume_ml"]
    for name, (low, high) in figures["volume_ranges_ml"].items():
        assert 0.8 * volumes[name] < low < volumes[name] < high < 1.2 * volumes[name]


def test_voxel_order_and_intensity_scale_change_nothing(segmenter, healthy, result):
    order = (2, 0, 1), (-1, 1, -1)
    scan = reordered(healthy[0].with_array(healthy[0].array * 1e-3 + 5), *order)
    assert least_dice(segmenter(scan).label.array, reordered(result.label, *order).array) > 0.999


def test_a_bias_field_changes_little(segmenter, healthy, result):
    field = np.geomspace(0.6, 1.6, healthy[0].shape[0])[:, None, None]
    shaded = segmenter(healthy[0].with_array(healthy[0].array * field))
    assert least_dice(shaded.label.array, result.label.array) > 0.93


def test_a_coronal_phantom_with_cysts_is_segmented(segmenter):
    scan, truth = mr_phantom(polycystic=True, coronal=True)
    found = segmenter(scan)
    assert least_dice(found.label.array, truth.array) > 0.85
    assert {place["axis"] for place in doubtful_slices(found)} == {1}
    assert uncertainty_map(found).same_grid(scan)


def test_the_same_scan_at_a_mouses_size_is_segmented_too(segmenter, healthy):
    tiny = Volume(healthy[0].array, np.diag([0.08, 0.08, 0.08, 1]) @ healthy[0].affine)
    found = segmenter(tiny)
    assert least_dice(found.label.array, healthy[1].array) > 0.88
    assert 0.1 < segmenter.measure(found)["total_kidney_volume_ml"] < 0.3


def test_noise_has_no_organs_and_high_uncertainty(segmenter, result):
    noise = np.random.default_rng(0).rayleigh(size=(96, 96, 12))
    found = segmenter(Volume(noise, np.diag([2.0, 2.0, 7.0, 1.0])))
    figures = segmenter.measure(found)
    assert (figures["total_kidney_volume_ml"], figures["liver"]) == (None, None)
    assert set(figures["volume_ranges_ml"].values()) == {None}
    assert uncertainty(found) > 5 * uncertainty(result)


def test_ct_and_labels_are_refused(segmenter, abdomen, healthy):
    with pytest.raises(ModalityError, match="looks like CT"):
        segmenter(replace(abdomen[0], modality=None))
    with pytest.raises(ModalityError, match="looks like a label"):
        segmenter(healthy[1])


def test_values_tell_ct_from_mr(abdomen, healthy):
    ct = replace(abdomen[0], modality=None)
    assert (guess_modality(ct), guess_modality(healthy[0])) == ("CT", "MR")
    with pytest.raises(ModalityError, match="give it in Hounsfield units"):
        guess_modality(ct.with_array(ct.array + 1024))
