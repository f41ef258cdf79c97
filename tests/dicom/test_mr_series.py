import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from renal_core.errors import GeometryError
from renal_core.formats.ct_series import ct_series
from renal_core.formats.dicom_origin import dataset_of
from renal_core.formats.volumes import find_sources, read_volume
from renal_core.volume import Volume
from tests.support.dicom import multi_frame, same_series, write_files


def scan(seed=0, turn=(0, 0, 0), shift_mm=0.0):
    affine = np.diag([1.5, 1.5, 6.0, 1])
    affine[2, 3] = shift_mm
    affine[:3] = Rotation.from_euler("xyz", turn, degrees=True).as_matrix() @ affine[:3]
    return Volume(np.random.default_rng(seed).integers(0, 900, (9, 7, 6), np.int16), affine, "MR")


def one_series(*stacks):
    """Each stack is a scan and its attributes."""
    datasets = []
    for volume, attributes in stacks:
        datasets += ct_series(volume, **attributes, **(same_series(datasets) if datasets else {}))
    return datasets


def assert_found(datasets, folder, *expected):
    write_files(datasets, folder)
    found = [source.read() for source in find_sources(folder)[0]]
    assert len(found) == len(expected) and {volume.modality for volume in found} == {"MR"}
    for volume in expected:
        assert any(x.same_grid(volume) and np.array_equal(x.array, volume.array) for x in found)


def test_axial_coronal_and_oblique_stacks_of_one_series_are_three_scans(tmp_path):
    scans = [scan(n, turn) for n, turn in enumerate([(0, 0, 0), (90, 0, 0), (70, 10, 5)])]
    assert_found(one_series(*((each, {}) for each in scans)), tmp_path, *scans)


@pytest.mark.parametrize(
    "second", [{"EchoNumbers": 2}, {"EchoTime": 180}, {"ImageType": ["ORIGINAL", "PRIMARY", "P"]}]
)
def test_contrasts_are_told_apart(tmp_path, second):
    assert_found(one_series((scan(0), {}), (scan(1), second)), tmp_path, scan(0), scan(1))


def test_echoes_that_alternate_in_an_enhanced_file_are_told_apart(tmp_path):
    scaled = {"RescaleSlope": 1, "RescaleIntercept": 0}
    pairs = zip(ct_series(scan(0), **scaled), ct_series(scan(1)), strict=True)
    merged = multi_frame([dataset for pair in pairs for dataset in pair])
    for index, groups in enumerate(merged.PerFrameFunctionalGroupsSequence):
        groups.MREchoSequence = [dataset_of(EffectiveEchoTime=40.0 + 80 * (index % 2))]
    assert_found([merged], tmp_path, scan(0), scan(1))


@pytest.mark.parametrize("shift_mm", [21.0, 120.0])
def test_two_stations_are_two_scans_whether_they_overlap_or_lie_apart(tmp_path, shift_mm):
    upper = scan(1, shift_mm=shift_mm)
    datasets = one_series((scan(0), {}), (upper, {"AcquisitionNumber": 2}))
    assert_found(datasets, tmp_path, scan(0), upper)


def test_slices_interleaved_over_two_breaths_are_one_scan_and_a_missing_one_is_named(tmp_path):
    datasets = ct_series(scan())
    for dataset in datasets[1::2]:
        dataset.AcquisitionNumber = 2
    assert_found(datasets, tmp_path / "whole", scan())
    write_files(datasets[:2] + datasets[3:], tmp_path / "gap")
    with pytest.raises(GeometryError, match="a slice is missing"):
        read_volume(tmp_path / "gap")


@pytest.mark.parametrize("description", ["localizer_bh", "SURVEY", "3-Plane Loc", "AAScout"])
def test_a_localiser_is_known_by_its_description(tmp_path, description):
    datasets = ct_series(scan(1), SeriesDescription=description)
    datasets += ct_series(scan(0), SeriesDescription="t2_haste_cor_block")
    assert_found(datasets, tmp_path, scan(0))
