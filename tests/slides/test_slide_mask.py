import tempfile
from itertools import product

import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from renal.slides.masks import measure_mask
from renal_core.biopsy_phantom import biopsy_phantom
from renal_core.errors import RenalError
from renal_core.formats.slide_mask import SpooledLabel, is_slide_mask, write_slide_mask
from renal_core.labels import Pas
from renal_core.measurements.biopsy import measure_tile
from renal_core.pictures import picture

NOTES = {"assessed": list(Pas.__members__), "tissue_mm2": 0.5}


def write(path, label, um_per_px, *, block=100, notes=NOTES):
    """A label at 1 µm a pixel, as the mask of a slide."""
    size = tuple(np.rint(np.divide(label.shape[::-1], um_per_px)).astype(int).tolist())
    with tempfile.TemporaryFile() as file:
        spooled = SpooledLabel(file, block)
        for top, left in product(*(range(0, side, block) for side in label.shape)):
            spooled.add(left, top, label[top : top + block, left : left + block])
        write_slide_mask(path, spooled, size, um_per_px, notes)
    return size


@pytest.fixture(scope="module")
def phantom():
    return biopsy_phantom(620, 900)[1]


@settings(max_examples=12)
@given(
    across=st.floats(0.22, 1.6),
    stretch=st.floats(0.98, 1.02),
    shape=st.tuples(st.integers(5, 400), st.integers(5, 400)),
    block=st.sampled_from([37, 128, 1024]),
)
def test_each_pixel_of_each_level_has_the_value_under_its_centre(
    tmp_path_factory, across, stretch, shape, block
):
    label = np.random.default_rng(0).integers(0, 9, shape, np.uint8)
    label[: shape[0] // 2, shape[1] // 3 :] = 0
    path, um_per_px = tmp_path_factory.mktemp("mask") / "a.tif", (across, across * stretch)
    size = write(path, label, um_per_px, block=block)
    with openslide.OpenSlide(path) as mask:
        assert mask.dimensions == size
        assert max(mask.level_dimensions[-1]) <= 512
        stated = [float(mask.properties[f"openslide.mpp-{axis}"]) for axis in "xy"]
        assert stated == pytest.approx(um_per_px, rel=1e-5)
        for level, own in enumerate(mask.level_dimensions):
            xs, ys = (
                ((np.arange(n) + 0.5) * (um * full / n)).astype(int)
                for n, um, full in zip(own, um_per_px, size, strict=True)
            )
            found = np.asarray(mask.read_region((0, 0), level, own))[..., 0]
            assert np.array_equal(found, np.pad(label, (0, 2))[np.ix_(ys, xs)])


def test_the_mask_is_stored_as_asap_reads_it(tmp_path, phantom):
    write(tmp_path / "a.tif", phantom, (0.5, 0.5))
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert [(page.compression, page.is_tiled) for page in file.pages] == [(32946, True)] * 3
        assert not any(word in file.pages.first.description for word in ("xml", "XML", "DICOM"))


@pytest.mark.parametrize("um_per_px", [0.2527, 0.5, 1.0])
def test_a_mask_measures_like_its_label_wherever_its_tiles_part(tmp_path, phantom, um_per_px):
    write(tmp_path / "a.tif", phantom, (um_per_px, um_per_px))
    found = measure_mask(tmp_path / "a.tif")
    true = measure_tile(picture(phantom[None], (0.001, 0.001)))
    assert true["glomeruli"]["count"] >= 3 and true["tubules"]["count"] > 50
    for group in ("glomeruli", "tubules", "arteries", "areas_mm2"):
        assert found[group] == pytest.approx(true[group], rel=0.02), group
    places = [np.multiply(each["centre_px"], um_per_px) for each in found["structures"]]
    for each in true["structures"]:
        assert np.linalg.norm(np.subtract(places, each["centre_px"]), axis=1).min() < 2
    assert found["tissue_area_mm2"] == 0.5


def test_a_mask_remembers_which_classes_were_looked_for(tmp_path, phantom):
    notes = NOTES | {"assessed": ["glomerulus", "artery"]}
    write(tmp_path / "a.tif", phantom * (phantom == Pas.glomerulus), (1, 1), notes=notes)
    found = measure_mask(tmp_path / "a.tif")
    assert (found["arteries"]["count"], found["tubules"]["count"]) == (0, None)


def test_another_programs_mask_needs_a_scale_and_the_right_values(tmp_path, phantom):
    path = tmp_path / "other.tif"
    tifffile.imwrite(path, phantom * (phantom < 3), tile=(128, 128), resolution=(72, 72))
    with pytest.raises(RenalError, match="--um-per-px"):
        measure_mask(path)
    found = measure_mask(path, 2.0)
    assert found["areas_mm2"]["glomerulus"] == pytest.approx(4e-6 * (phantom == 1).sum())
    assert found["tissue_area_mm2"] is found["arteries"]["count"] is None
    tifffile.imwrite(path, phantom * 9, tile=(128, 128))
    with pytest.raises(RenalError, match="no class of a biopsy"):
        measure_mask(path, 1.0)


def test_slides_and_broken_files_are_not_measured(tmp_path, phantom):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, np.zeros((300, 300, 3), np.uint8), tile=(128, 128))
    assert not is_slide_mask(path)
    write(path, phantom, (1, 1))
    assert is_slide_mask(path)
    whole = path.read_bytes()
    for length in (0, 20, len(whole) // 3):
        path.write_bytes(whole[:length])
        with pytest.raises(RenalError, match=r"TIFF|damaged"):
            measure_mask(path)
