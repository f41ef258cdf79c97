"""Scans from DICOM files: each way of storing one must give the same volume."""

import random
import shutil

import numpy as np
import pydicom
import pytest
from imagecodecs import jpeg8_encode
from pydicom.encaps import encapsulate, generate_frames

from renal_core.errors import GeometryError, UnreadableError
from renal_core.formats.ct_series import ct_series
from renal_core.formats.volumes import find_sources, read_volume
from renal_core.volume import Volume
from tests.support.dicom import compress, multi_frame, same_series, small_case, write_files

SCAN, _ = small_case()
SYNTAXES = ["JPEGLSLossless", "JPEG2000Lossless", "JPEGLosslessProcess14_1", "RLELossless"]


def assert_same(found, expected=SCAN):
    found, expected = found.canonical(), expected.canonical()
    assert np.array_equal(found.array, expected.array)
    assert np.allclose(found.affine, expected.affine, atol=0.01)


def read(datasets, folder):
    write_files(datasets, folder)
    return read_volume(folder)


def test_shuffled_files_without_extensions(tmp_path):
    datasets = ct_series(SCAN)
    random.Random(0).shuffle(datasets)
    for number, dataset in enumerate(datasets):
        dataset.InstanceNumber = number
    write_files(datasets, tmp_path, suffix="")
    assert_same(read_volume(tmp_path))


def test_feet_first(tmp_path):
    turned = SCAN.crop((slice(None, None, -1), slice(None), slice(None, None, -1)))
    assert_same(read(ct_series(turned, PatientPosition="FFS"), tmp_path))


@pytest.mark.parametrize("syntax", ["ImplicitVRLittleEndian", "DeflatedExplicitVRLittleEndian"])
def test_unsigned_pixels_in_other_plain_encodings(tmp_path, syntax):
    datasets = ct_series(SCAN.with_array(SCAN.array + 500), PixelRepresentation=0)
    for dataset in datasets:
        dataset.file_meta.TransferSyntaxUID = getattr(pydicom.uid, syntax)
        dataset.RescaleIntercept -= 500
    assert_same(read(datasets, tmp_path))


def test_a_file_that_was_cut_short_is_refused(tmp_path):
    path = write_files(ct_series(SCAN), tmp_path)[3]
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UnreadableError, match="cannot decode the pixels"):
        read_volume(tmp_path)


def test_multi_frame(tmp_path):
    assert_same(read([multi_frame(ct_series(SCAN)[::-1])], tmp_path))


def test_tilted_gantry_keeps_the_voxel_volume(tmp_path):
    affine = SCAN.affine.copy()
    affine[1:3, 1] = -6 * np.cos(0.3), 6 * np.sin(0.3)
    found = read(ct_series(Volume(SCAN.array, affine)), tmp_path)
    assert_same(found, Volume(SCAN.array, affine))
    assert found.voxel_ml == pytest.approx(SCAN.voxel_ml * np.cos(0.3))


def test_positions_that_jitter(tmp_path):
    datasets, rng = ct_series(SCAN), np.random.default_rng(0)
    for dataset in datasets:
        moved = np.array(dataset.ImagePositionPatient) + rng.uniform(-1e-3, 1e-3, 3)
        dataset.ImagePositionPatient = moved.round(4).tolist()
    assert_same(read(datasets, tmp_path))


def test_a_missing_slice_is_refused_and_named(tmp_path):
    datasets = ct_series(SCAN)
    del datasets[10]
    with pytest.raises(GeometryError, match=r"gap of 18.00 mm .* -4.50 and 13.50 mm.* missing"):
        read(datasets, tmp_path)


@pytest.mark.parametrize("acquisition", [2, 1])
def test_two_phases_under_one_uid_are_told_apart(tmp_path, acquisition):
    later = SCAN.with_array(SCAN.array + 50)
    first = ct_series(SCAN)
    second = ct_series(later, AcquisitionNumber=acquisition, **same_series(first))
    for dataset in second:
        dataset.InstanceNumber += len(first)
    write_files(first + second, tmp_path)
    sources, _ = find_sources(tmp_path)
    for source, expected in zip(sources, (SCAN, later), strict=True):
        assert_same(source.read(), expected)


def test_phases_that_nothing_tells_apart_are_refused(tmp_path):
    first = ct_series(SCAN)
    with pytest.raises(GeometryError, match="several slices lie at"):
        read(first + ct_series(SCAN, **same_series(first)), tmp_path)


def test_scouts_are_passed_over(tmp_path):
    scout = ct_series(SCAN, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])[:2]
    assert_same(read(ct_series(SCAN) + scout, tmp_path))


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_compressed(tmp_path, syntax):
    for path in write_files(ct_series(SCAN), tmp_path)[1:]:
        compress(path, syntax)
    assert_same(read_volume(tmp_path))


@pytest.mark.parametrize("signed", [False, True])
def test_lossy_jpeg_of_twelve_bits(tmp_path, signed):
    # Signed values are all negative here, since a lossy stream cannot wrap around.
    offset = -2000 if signed else 100
    scan = SCAN.with_array(SCAN.array.clip(-1024, 700))
    datasets = ct_series(scan, BitsStored=12, HighBit=11, PixelRepresentation=int(signed))
    for dataset in datasets:
        stored = (np.frombuffer(dataset.PixelData, "<i2") + offset).view(np.uint16) & 0xFFF
        stream = jpeg8_encode(stored.reshape(dataset.Rows, -1), 100, bitspersample=12)
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGExtended12Bit
        dataset.add_new("PixelData", "OB", encapsulate([stream]))
        dataset.RescaleIntercept -= offset
    found = read(datasets, tmp_path).canonical()
    assert np.abs(found.array - scan.canonical().array).max() <= 3


def test_values_beyond_the_stated_bits_are_kept_in_every_encoding(tmp_path):
    datasets = ct_series(SCAN, BitsStored=8, HighBit=7)
    datasets[0].file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    assert_same(read(datasets, tmp_path))


@pytest.mark.parametrize("damage", ["scrambled", "cut short"])
@pytest.mark.parametrize("syntax", SYNTAXES)
def test_corrupt_compressed_pixels_are_an_error_and_not_a_crash(tmp_path, syntax, damage):
    path = write_files(ct_series(SCAN), tmp_path)[3]
    compress(path, syntax)
    dataset = pydicom.dcmread(path)
    stream = next(generate_frames(dataset.PixelData))
    scrambled = stream[:4] + random.Random(0).randbytes(200) + stream[204:]
    dataset.PixelData = encapsulate([scrambled if damage == "scrambled" else stream[:600]])
    dataset.save_as(path)
    with pytest.raises(UnreadableError, match=f"cannot decode the pixels of {path.name}"):
        read_volume(tmp_path)


def test_a_real_feet_first_jpeg_ls_series_with_part_of_a_second_phase(data, tmp_path):
    for name in ("ct_series", "ct_series_other_phase"):
        shutil.copytree(data / "formats" / name, tmp_path / name)
    sources, problems = find_sources(tmp_path)
    assert not problems
    assert sorted(len(source.dicom.frames) for source in sources) == [3, 62]
    scan = max(sources, key=lambda source: len(source.dicom.frames)).read().canonical()
    # The liver is on the right, and the spine at the back.
    organs = ((scan.array > 60) & (scan.array < 160))[-15:]
    assert organs[:, :, :256].sum() > 1.3 * organs[:, :, 256:].sum()
    assert np.nonzero(scan.array[:, :, 230:280] > 500)[1].mean() > 256
