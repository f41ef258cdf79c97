import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from renal_core.errors import GeometryError, TooLargeError, UnreadableError
from renal_core.formats.slide import Slide
from renal_core.structures import parted
from tests.support.slides import write_dicom_slide, write_slide

PICTURE = np.full((320, 416, 3), 240, np.uint8)
PICTURE[96:224, 128:320] = (180, 60, 150)


def assert_shows_the_square(slide, um_per_px):
    width, height = slide.grid_size(um_per_px)
    share = (240 - slide.read(0, 0, width, height, um_per_px)[..., 1].astype(float)) / 180
    middle = [np.average(at + 0.5, weights=share) * um_per_px for at in np.indices(share.shape)]
    assert share.sum() * um_per_px**2 == pytest.approx(128 * 192, rel=0.02)
    assert middle == pytest.approx([160, 224], abs=0.4 * um_per_px)


@pytest.mark.parametrize(
    ("name", "um_per_px", "levels"),
    [
        ("a.svs", 0.25, [1, 3]),
        ("a.svs", 0.5, [0, 2]),
        ("a.tif", 0.2527, [1, 3]),
        ("a.tif", 0.4, [0, 2]),
    ],
)
def test_a_pyramid_of_uneven_steps_is_read_from_the_right_level(tmp_path, name, um_per_px, levels):
    with Slide(write_slide(tmp_path / name, PICTURE, um_per_px)) as slide:
        assert slide.um_per_px == pytest.approx((um_per_px, um_per_px))
        assert [slide.level_for(1), slide.level_for(8)] == levels
        assert_shows_the_square(slide, 1)
        assert_shows_the_square(slide, 8)


def test_a_dicom_slide_opens_by_any_of_its_files(tmp_path):
    for path in write_dicom_slide(tmp_path / "series", PICTURE):
        with Slide(path) as slide:
            assert (slide.size, slide.um_per_px, slide.level_for(1)) == ((832, 640), (0.5, 0.5), 1)
            assert_shows_the_square(slide, 1)


def test_a_scanners_own_file(data):
    with Slide(data / "formats" / "CMU-1-Small-Region.svs") as slide:
        colours = slide.read(0, 0, *slide.grid_size(5), 5)
        assert slide.um_per_px == (0.499, 0.499) and slide.grid_size() == (1108, 1481)
        assert colours.shape == (296, 222, 3)
        assert colours[..., 0].mean() > colours[..., 1].mean() + 5


@given(st.floats(0.2, 5), st.floats(0.8, 1.2), st.integers(-20, 60), st.integers(-20, 60))
def test_a_pixel_does_not_depend_on_the_box_that_it_is_read_in(um_per_px, aspect, left, top):
    noise = np.random.default_rng(0).integers(0, 200, (150, 170, 3), np.uint8)
    slide = Slide.of_picture(cv2.blur(noise, (3, 3)), (um_per_px, um_per_px * aspect))
    whole = slide.read(-20, -20, 120, 120).astype(int)
    assert (
        np.abs(whole[top + 20 :, left + 20 :][:30, :25] - slide.read(left, top, 25, 30)).max() < 4
    )
    assert (whole[:20] == 255).all() and (whole[20:44, 20:44] < 200).all()


@pytest.mark.parametrize("name", ["a.svs", "a.tif"])
def test_an_unknown_resolution_must_be_given(tmp_path, name):
    path = write_slide(tmp_path / name, PICTURE, stated=False)
    with pytest.raises(GeometryError, match="does not state its resolution"):
        Slide(path)
    with pytest.raises(GeometryError, match="must be from"):
        Slide(path, float("nan"))
    assert Slide(path, 0.5).grid_size() == (416, 320)


def test_a_printers_resolution_is_none_and_a_scanners_is_kept(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PICTURE, tile=(64, 64), resolution=(72, 72))
    with pytest.raises(GeometryError, match="does not state"):
        Slide(tmp_path / "a.tif")
    assert Slide(write_slide(tmp_path / "a.svs", PICTURE), 2.0).um_per_px == (0.5, 0.5)


def test_bad_files_are_refused_by_cause(tmp_path):
    path = write_slide(tmp_path / "a.svs", PICTURE, shrinks=(1,))
    whole = path.read_bytes()
    for content in (b"", b"no slide", whole[: len(whole) // 2], whole[:-3000] + bytes(3000)):
        path.write_bytes(content)
        with pytest.raises(UnreadableError, match=r"is (cut short|damaged|empty)"):
            Slide(path).read(0, 0, 2000, 2000, 0.5)
    with pytest.raises(UnreadableError, match="no file"):
        Slide(tmp_path / "b.svs")
    with pytest.raises(TooLargeError, match="160 mm"):
        Slide.of_picture(np.zeros((2, 17000, 3), np.uint8), (10, 10))


@given(st.integers(0, 1000))
def test_no_two_parted_structures_touch(seed):
    numbers = np.random.default_rng(seed).integers(0, 4, (5, 5)).repeat(4, 0).repeat(4, 1)
    apart = parted(numbers)
    _, pieces = cv2.connectedComponents((apart > 0).view(np.uint8))
    assert all(len(np.unique(apart[pieces == piece])) == 1 for piece in np.unique(pieces))
    assert (apart[1::4, 1::4] == numbers[1::4, 1::4]).all()
