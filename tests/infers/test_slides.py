"""The sweep's geometry, with a network that reads its answers off the colours."""

import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from renal_core.errors import GeometryError
from renal_core.formats.slide import Slide
from renal_core.labels import Pas
from renal_core.models import PAS_BIOPSY
from renal_core.models.pas import BORDER
from renal_infers import slide_windows
from renal_infers.slides import BLOCK, segment_slide
from renal_infers.tiles import TileSegmenter
from renal_infers.tissue import EVERYWHERE, find_tissue

GLOMERULUS, CAPSULE, EDGE = (0, 255, 255), (255, 0, 255), (0, 255, 0)


class Oracle(TileSegmenter):
    def __init__(self, *assessed):
        self.model, self.windows = PAS_BIOPSY, 0
        self.notes = {"assessed": [kind.name for kind in assessed or (Pas.glomerulus, Pas.capsule)]}

    def predict(self, stage, image, hints=None):
        self.windows += 1
        found = np.full((BORDER + 1, *image.shape[:3]), 0.6, np.float32)
        found[[Pas.glomerulus - 1, Pas.capsule - 1, BORDER]] = 1 - np.moveaxis(image, -1, 0) / 255
        return found


def glass(height, width):
    return np.full((height, width, 3), 255, np.uint8)


def swept(colours, segmenter=None, um_per_px=1.0, **options):
    slide = Slide.of_picture(colours, (um_per_px, um_per_px))
    label, structures = np.zeros(slide.grid_size()[::-1], np.uint8), []
    for block in segment_slide(segmenter or Oracle(), slide, **{"tissue": EVERYWHERE} | options):
        label[block.top : block.top + BLOCK, block.left : block.left + BLOCK] = block.label
        structures += block.structures
    return label, structures


@settings(max_examples=6)
@given(st.integers(BLOCK - 220, BLOCK + 110), st.integers(BLOCK - 110, BLOCK + 110))
def test_touching_glomeruli_are_parted_and_whole_wherever_the_seams_fall(x, y):
    colours = glass(1300, 1400)
    for centre in ((x, y), (x + 150, y)):
        cv2.circle(colours, centre, 80, EDGE, cv2.FILLED)
        cv2.circle(colours, centre, 74, GLOMERULUS, cv2.FILLED)
    label, structures = swept(colours)
    first, second = sorted((s.outline for s in structures), key=lambda outline: outline.bounds)
    assert second.area == pytest.approx(np.pi * 80**2, rel=0.02)
    assert second.centroid.coords[0] == pytest.approx((x + 150.5, y + 0.5), abs=1)
    assert first.area + second.area == pytest.approx(label.sum(), rel=0.01)
    assert cv2.connectedComponents(label, connectivity=4)[0] == 3
    assert first.is_valid and not any(structure.truncated for structure in structures)


def test_a_long_structure_is_whole_and_an_endless_one_comes_in_parts():
    colours = glass(300, 3300)
    colours[40:100, 500:2400] = GLOMERULUS
    colours[200:260, 100:3200] = CAPSULE
    label, structures = swept(colours)
    (whole,) = (s for s in structures if s.kind == Pas.glomerulus)
    parts = [s.outline.area for s in structures if s.kind == Pas.capsule and s.truncated]
    assert whole.outline.bounds == pytest.approx((500, 40, 2400, 100), abs=1)
    assert len(parts) == 4 and sum(parts) == pytest.approx(60 * 3100, rel=0.02)
    assert (label[230, 102:3198] == Pas.capsule).all()


def test_only_assessed_classes_are_drawn():
    colours = cv2.circle(glass(300, 300), (150, 150), 80, GLOMERULUS, cv2.FILLED)
    assert np.unique(swept(colours, Oracle(Pas.glomerulus))[0]).tolist() == [0, 1]
    label, (structure,) = swept(colours, Oracle(Pas(1), Pas(2), Pas.interstitium))
    assert np.unique(label).tolist() == [2, 8] and structure.kind == Pas.sclerotic_glomerulus
    assert structure.doubt == pytest.approx(0.4, abs=0.02)


def test_nothing_is_run_or_drawn_outside_the_mask_or_the_region():
    colours, oracle = glass(400, 1600), Oracle()
    for x in (200, 600, 1400):
        cv2.circle(colours, (x, 200), 50, GLOMERULUS, cv2.FILLED)
    mask = np.zeros((4, 16), np.uint8)
    mask[:, :2] = 255
    label, (half,) = swept(colours, oracle, 2.0, tissue=mask)
    assert oracle.windows == 1 and label[400, 399] and not label[:, 400:].any()
    label, (cut,) = swept(colours, um_per_px=2.0, region=(600, 100, 300, 900))
    assert cut.truncated and cut.outline.bounds == pytest.approx((600, 150, 651, 251), abs=1.5)
    assert cut.outline.area == pytest.approx(half.outline.area, rel=0.04)
    assert not label[:, :1200].any()
    with pytest.raises(GeometryError, match="holds nothing of the slide"):
        swept(colours, region=(1600, 0, 50, 50))


def test_doubt_is_where_the_network_is_unsure():
    colours = glass(200, 330)
    colours[64:128, 192:256, 0] = 140
    slide = Slide.of_picture(colours, (1, 1))
    (block,) = segment_slide(Oracle(), slide, tissue=EVERYWHERE)
    assert block.doubt.shape == (7, 11) and (block.doubt[2:4, 6:8] > 0.9).all()
    assert block.uncertainty == pytest.approx(64 * 64 / (200 * 330), rel=0.05)


def test_memory_does_not_grow_with_the_slide(monkeypatch):
    monkeypatch.setattr(slide_windows, "_WINDOWS_KEPT", 3)
    peaks = []
    for width in (500, 2000):
        slide = Slide.of_picture(glass(20, width), (8, 8))
        tracemalloc.start()
        assert sum(1 for _ in segment_slide(Oracle(), slide, tissue=EVERYWHERE)) == width / 125
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 300_000


@pytest.mark.parametrize("tint", [(255, 255, 255), (222, 221, 223), (238, 228, 238)])
def test_tissue_is_found_with_its_lumina_and_without_glass_dirt_or_ink(tint):
    colours = np.full((400, 500, 3), tint, np.uint8)
    colours[100:300, 50:250] = (215, 170, 210)
    cv2.circle(colours, (150, 200), 12, tint, cv2.FILLED)
    colours[20:25, 300:305] = (150, 60, 150)
    colours[50:350, 400:440] = (40, 130, 70)
    colours[:, 480:] = 0
    mask = find_tissue(Slide.of_picture(colours, (8, 8)))
    assert mask[101:299, 51:249].all() and mask.sum() == pytest.approx(200 * 200, rel=0.01)
    assert not find_tissue(Slide.of_picture(np.full((99, 99, 3), tint, np.uint8), (8, 8))).any()
