import struct
import zlib

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from renal_core.errors import GeometryError, LabelError, RenalError, TooLargeError
from renal_core.formats.label_files import read_label
from renal_core.formats.volumes import is_slide, read_volume, write_volume
from renal_core.pictures import frames_of, picture

RNG = np.random.default_rng(0)
GREY = RNG.integers(0, 256, (6, 9), np.uint8)
COLOURS = RNG.integers(0, 256, (6, 9, 3), np.uint8)


def saved(folder, image, name="a.png", **options):
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(
        folder / name, **options
    )
    return folder / name


def shown(path):
    return frames_of(read_volume(path))[0]


@given(
    suffix=st.sampled_from([".png", ".nii.gz"]),
    colour=st.booleans(),
    scale=st.none() | st.tuples(*[st.floats(1e-4, 1)] * 2),
    modality=st.sampled_from([None, "US", "SM"]),
)
def test_a_picture_keeps_its_scale_and_modality(tmp_path, suffix, colour, scale, modality):
    written = picture((COLOURS if colour else GREY)[None], scale, modality)
    write_volume(written, tmp_path / f"a{suffix}")
    found = read_volume(tmp_path / f"a{suffix}")
    assert np.array_equal(found.array, written.array)
    assert np.allclose(found.affine, written.affine, rtol=1e-6)
    assert (found.modality, found.calibrated) == (modality, scale is not None)


def test_exif_turns_it_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert np.array_equal(shown(saved(tmp_path, GREY, exif=exif)), np.rot90(GREY, -1))


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_sixteen_bits_go_by_those_in_use(tmp_path, bits):
    deep = np.rint(GREY * ((2**bits - 1) / 255)).astype(np.uint16)
    assert np.array_equal(shown(saved(tmp_path, deep)), GREY)


def test_grey_in_three_channels_is_grey_and_a_palette_gives_its_colours(tmp_path):
    assert np.array_equal(shown(saved(tmp_path, np.dstack([GREY] * 3))), GREY)
    indexed = Image.fromarray(COLOURS).quantize(64)
    assert np.array_equal(shown(saved(tmp_path, indexed)), indexed.convert("RGB"))


def test_what_is_transparent_is_black_on_grey_and_white_on_colour(tmp_path):
    clear = np.zeros_like(GREY)
    assert not shown(saved(tmp_path, np.dstack([GREY, clear]))).any()
    assert (shown(saved(tmp_path, np.dstack([COLOURS, clear]))) == 255).all()


def test_only_a_microscopes_resolution_is_a_scale(tmp_path):
    assert not read_volume(saved(tmp_path, COLOURS, "a.tif", dpi=(300, 300))).calibrated
    tile = read_volume(saved(tmp_path, COLOURS, "a.tif", dpi=(50800, 101600)))
    assert tile.spacing_mm[:2] == pytest.approx([0.0005, 0.00025])


def test_a_tiled_tiff_is_a_whole_slide(tmp_path):
    tifffile.imwrite(tmp_path / "slide.tif", np.zeros((64, 64, 3), np.uint8), tile=(32, 32))
    assert is_slide(tmp_path / "slide.tif") and not is_slide(saved(tmp_path, COLOURS, "a.tif"))


@pytest.mark.parametrize("side", [9000, 100_000])
def test_a_huge_picture_is_refused_from_its_header(tmp_path, side):
    data = bytearray(saved(tmp_path, GREY).read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(TooLargeError, match="pixels"):
        read_volume(tmp_path / "a.png")


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
@pytest.mark.parametrize("share", [0, 0.01, 0.7])
def test_a_cut_file_is_refused(tmp_path, name, share):
    path = saved(tmp_path, RNG.integers(0, 256, (64, 64), np.uint8), name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(RenalError):
        read_volume(path)


def test_a_labels_palette_is_not_applied_and_it_takes_its_pictures_scale(tmp_path):
    scan, values = picture(GREY[None], (0.2, 0.3), "US"), Image.fromarray(GREY % 3)
    values.putpalette([9, 9, 9, 255, 0, 0, 0, 255, 0])
    label = read_label(saved(tmp_path, values), scan=scan)
    assert np.array_equal(frames_of(label)[0], GREY % 3)
    assert label.same_grid(scan) and label.calibrated and label.modality == "US"


@pytest.mark.parametrize(
    ("values", "name", "modality", "cause"),
    [
        (COLOURS, "a.png", "SM", "in colours"),
        (GREY % 3, "a.jpg", "US", "JPEG"),
        (GREY % 4, "a.png", "US", "the value 3 has no name"),
        (GREY % 2 * 255, "a.png", "SM", "pixels to ignore"),
        (GREY[1:] % 3, "a.png", "US", "9×5×1 pixels"),
    ],
)
def test_a_label_that_cannot_be_meant_is_refused(tmp_path, values, name, modality, cause):
    with pytest.raises((LabelError, GeometryError), match=cause):
        read_label(saved(tmp_path, values, name), scan=picture(GREY[None], None, modality))
