import gzip

import nibabel
import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st

from renal_core.errors import RenalError
from renal_core.formats.volumes import read_volume, write_volume
from renal_core.volume import Volume
from tests.support.volumes import oblique_volumes

VOXELS = np.arange(24, dtype=np.int16).reshape(2, 3, 4)


def nifti_bytes(array=VOXELS, **fields):
    image = nibabel.Nifti1Image(array, np.eye(4))
    content = image.to_bytes()
    header = nibabel.Nifti1Header(content[:348])
    for name, value in fields.items():
        header[name] = value
    return header.binaryblock + content[348:]


@given(volume=oblique_volumes(), suffix=st.sampled_from([".nii.gz", ".NII", ".nrrd"]))
def test_what_we_write_is_read_back_by_us_and_by_itk(tmp_path_factory, volume, suffix):
    tmp_path = tmp_path_factory.mktemp("example")
    path = tmp_path / f"scan{suffix}"
    write_volume(volume, path)
    SimpleITK.WriteImage(
        SimpleITK.ReadImage(path.rename(path.with_name(path.name.lower()))), tmp_path / "itk.mha"
    )
    write_volume(volume, path)
    for copy in map(read_volume, (path, tmp_path / "itk.mha")):
        assert np.array_equal(copy.array, volume.array)
        assert np.allclose(copy.affine, volume.affine, atol=1e-3)


@pytest.mark.parametrize(
    ("slope", "intercept", "kind"), [(8, -1024, "i"), (0.5, 0, "f"), (4000, 0, "f")]
)
def test_intensity_scaling_is_applied(tmp_path, slope, intercept, kind):
    (tmp_path / "a.nii").write_bytes(nifti_bytes(scl_slope=slope, scl_inter=intercept))
    values = read_volume(tmp_path / "a.nii").array
    assert np.array_equal(values, VOXELS.astype(float) * slope + intercept)
    assert values.dtype.kind == kind


def test_metres_become_millimetres(tmp_path):
    (tmp_path / "a.nii").write_bytes(nifti_bytes(xyzt_units=1))
    assert read_volume(tmp_path / "a.nii").spacing_mm.tolist() == [1000] * 3


def test_nifti2_big_endian_with_a_fourth_axis_of_one_is_read(tmp_path):
    header = nibabel.Nifti2Header(endianness=">")
    nibabel.Nifti2Image(VOXELS[..., None], np.eye(4), header, dtype=">i2").to_filename(
        tmp_path / "a.nii"
    )
    assert np.array_equal(read_volume(tmp_path / "a.nii").array, VOXELS)


def test_a_label_whose_cosines_are_slightly_off_opens_in_itk(tmp_path):
    affine = np.diag([0.8, 0.8, 3.0, 1.0])
    affine[0, 1] = 0.0008
    write_volume(Volume(VOXELS, affine), tmp_path / "a.nii.gz")
    assert SimpleITK.ReadImage(tmp_path / "a.nii.gz").GetSpacing() == pytest.approx(
        (0.8, 0.8, 3), abs=1e-3
    )
    assert np.allclose(read_volume(tmp_path / "a.nii.gz").affine, affine)


NRRD = b"NRRD0004\ntype: uint8\ndimension: 3\nsizes: 2 2 2\nencoding: raw\n"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.nii.gz", b"", "empty"),
        ("a.nii.gz", b"plain text" * 99, "not a readable NIfTI"),
        ("a.nii.gz", gzip.compress(nifti_bytes())[:-30], "not a readable NIfTI"),
        ("a.nii.gz", gzip.compress(nifti_bytes())[:-8] + bytes(8), "CRC"),
        ("a.nii", nifti_bytes()[:-5], "ends before"),
        ("a.nii", b"x" * 600, "NIfTI header"),
        ("a.nii", nifti_bytes(dim=[3, 30000, 30000, 30000, 1, 1, 1, 1]), "limit"),
        ("a.nii", nifti_bytes(np.zeros((2, 2, 2, 2), np.int16)), "one 3D volume"),
        ("a.nii", nifti_bytes(sform_code=0, qform_code=0), "left and right"),
        ("a.nrrd", NRRD + b"\n" + bytes(8), "left and right"),
        ("a.nrrd", NRRD + b"data file: other.raw\n\n", "another file"),
        ("a.mha", b"nonsense", "."),
        ("a.txt", b"nonsense", "found no NIfTI"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(RenalError, match=cause):
        read_volume(tmp_path / name)
