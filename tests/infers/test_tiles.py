"""The shipped slide model on real tissue."""

import cv2
import numpy as np
import pytest

from renal_core.agreement.overlap import dice
from renal_core.errors import GeometryError, ModalityError, TooLargeError
from renal_core.formats.slide import Slide
from renal_core.labels import Pas
from renal_core.measurements.biopsy import measure_tile
from renal_core.models import PAS_BIOPSY
from renal_core.pictures import frames_of, picture
from renal_core.weights import load_weights, shipped_path
from renal_infers.slides import segment_slide
from renal_infers.tiles import TileSegmenter
from renal_scoring.uncertainty import uncertainty, uncertainty_map
from renal_trainers.pas.public import tiles
from tests.support.slides import write_slide


@pytest.fixture(scope="module")
def segmenter():
    return TileSegmenter(load_weights(PAS_BIOPSY, shipped_path(PAS_BIOPSY)))


@pytest.fixture(scope="module")
def cortex(data):
    """A tile at 1 µm a pixel, with its glomeruli."""
    hubmap = [tile for tile in tiles(data, "train") if tile.source == "hubmap"]
    return hubmap[2].image()[300:, 450:1400], hubmap[2].label()[300:, 450:1400] > 0


def tile_of(colours, um_per_px, own=1.0):
    size = np.rint(np.multiply(colours.shape[1::-1], own / um_per_px)).astype(int).tolist()
    how = cv2.INTER_AREA if um_per_px > own else cv2.INTER_CUBIC
    return picture(cv2.resize(colours, size, interpolation=how)[None], (um_per_px / 1000,) * 2)


def test_glomeruli_of_the_test_biopsies(segmenter, data):
    biopsies = [tile for tile in tiles(data, "test") if tile.source == "aidpath"]
    labels = np.concatenate([frames_of(segmenter(tile_of(t.image(), 0.5)).label) for t in biopsies])
    truth = np.stack([tile.label() for tile in biopsies]).repeat(2, axis=1).repeat(2, axis=2)
    assert dice(labels > 0, truth > 0) >= 0.88
    assert labels.max() <= Pas.sclerotic_glomerulus


@pytest.mark.parametrize("um_per_px", [0.4, 2.3])
def test_a_tile_is_drawn_and_measured_on_its_own_grid(segmenter, cortex, um_per_px):
    scan = tile_of(cortex[0], um_per_px)
    result = segmenter(scan)
    figures, label = segmenter.measure(result), frames_of(result.label)[0]
    assert result.label.same_grid(scan) and uncertainty_map(result).same_grid(scan)
    assert dice(cv2.resize(label, cortex[1].shape[::-1]) > 0, cortex[1]) > 0.85
    assert figures["glomeruli"]["count"] == measure_tile(result.label)["glomeruli"]["count"] == 4
    assert sum(s.outline.area for s in result.structures) == pytest.approx((label > 0).sum(), 0.02)
    assert figures["areas_mm2"]["interstitium"] is None and 0 < uncertainty(result) < 0.5


def test_the_same_tissue_gives_the_same_areas_at_any_resolution_and_place(
    segmenter, cortex, tmp_path
):
    areas = []
    for um_per_px, left in ((0.25, 128), (0.5, 128), (0.5, 640), (0.5, 777)):
        colours = np.pad(cortex[0], [(0, 0), (left, 128), (0, 0)], constant_values=225)
        with Slide(write_slide(tmp_path / "a.svs", colours, um_per_px)) as slide:
            outlines = [s.outline for b in segment_slide(segmenter, slide) for s in b.structures]
        areas.append([o.area * um_per_px**2 for o in sorted(outlines, key=lambda o: o.bounds)])
    assert len(areas[0]) == 4
    for other in areas[1:]:
        assert other == pytest.approx(areas[0], rel=0.06)
        assert sum(other) == pytest.approx(sum(areas[0]), rel=0.02)
    assert areas[2] == pytest.approx(areas[1], rel=0.02)


@pytest.mark.parametrize("grey", [0, 200, 255])
def test_glass_holds_nothing(segmenter, grey):
    result = segmenter(tile_of(np.full((90, 70, 3), grey, np.uint8), 5.0, 5.0))
    assert not result.label.array.any() and result.tissue_mm2 == 0


def test_what_is_no_calibrated_colour_tile_is_refused(segmenter):
    colours = np.zeros((1, 1100, 1100, 3), np.uint8)
    with pytest.raises(GeometryError, match="resolution is unknown"):
        segmenter(picture(colours))
    with pytest.raises(GeometryError, match="must be from"):
        segmenter(picture(colours, (0.5, 0.5)))
    with pytest.raises(ModalityError, match="one colour picture"):
        segmenter(picture(colours[..., 0], (0.001, 0.001)))
    with pytest.raises(TooLargeError, match="121 mm²"):
        segmenter(picture(colours, (0.01, 0.01)))
    assert segmenter(picture(colours[:, :1, :1], (0.0002, 0.0002))).label.shape == (1, 1, 1)
