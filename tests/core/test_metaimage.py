import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st

from renal_core.formats.volumes import read_volume, write_volume
from renal_core.volume import LPS_TO_RAS
from tests.support.volumes import oblique_volumes


@given(
    volume=oblique_volumes(),
    kind=st.sampled_from(["u1", "i2", "u2", "i4", "i8", "f4", "f8"]),
    suffix=st.sampled_from([".mha", ".mhd"]),
    compressed=st.booleans(),
)
def test_what_itk_writes_is_read_back(tmp_path_factory, volume, kind, suffix, compressed):
    folder, volume = tmp_path_factory.mktemp("itk"), volume.with_array(volume.array.astype(kind))
    write_volume(volume, folder / "a.nrrd")
    SimpleITK.WriteImage(SimpleITK.ReadImage(folder / "a.nrrd"), folder / f"a{suffix}", compressed)
    copy = read_volume(folder / f"a{suffix}")
    assert copy.array.dtype == kind and np.array_equal(copy.array, volume.array)
    assert np.allclose(copy.affine, volume.affine, atol=1e-3)


@pytest.mark.parametrize("skipped", [5, -1])
def test_an_older_header_is_read_as_itk_reads_it(tmp_path, skipped):
    (tmp_path / "a b.raw").write_bytes(b"12345" + np.arange(24, dtype=">i2").tobytes())
    (path := tmp_path / "a.mhd").write_bytes(
        b"NDims = 3\r\nDimSize = 2 3 4\r\nElementSize = 1 2 3\r\nPosition = 4 5 6\r\n"
        b"Orientation = 0 1 0 -1 0 0 0 0 1\r\nElementByteOrderMSB = True\r\nHeaderSize = %d\r\n"
        b"ElementType = MET_SHORT\r\nElementDataFile = a b.raw" % skipped
    )
    ours, theirs = read_volume(path), SimpleITK.ReadImage(path)
    assert np.array_equal(ours.array, SimpleITK.GetArrayFromImage(theirs).T)
    corner = (LPS_TO_RAS @ ours.affine @ (1, 2, 3, 1))[:3]
    assert corner == pytest.approx(theirs.TransformIndexToPhysicalPoint((1, 2, 3)))
