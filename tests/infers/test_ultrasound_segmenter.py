from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from renal_core.agreement.overlap import dice
from renal_core.errors import ModalityError
from renal_core.labels import Us
from renal_core.models import US_KIDNEY
from renal_core.models.us import GRID
from renal_core.pictures import frames_of, picture
from renal_core.resample import resample
from renal_core.us_phantom import AXES_MM, us_phantom
from renal_core.weights import load_weights, shipped_path
from renal_infers.ultrasound import UsSegmenter
from renal_infers.ultrasound_view import View
from renal_scoring.uncertainty import uncertainty, uncertainty_map

FRAME, TRUTH, MM_PER_PX = us_phantom()
EMPTY = us_phantom(None)[0]


@pytest.fixture(scope="module")
def segmenter():
    return UsSegmenter(load_weights(US_KIDNEY, shipped_path(US_KIDNEY)), device="cpu")


@pytest.mark.parametrize("view", AXES_MM)
@pytest.mark.parametrize("size", [(200, 240), (512, 512), (1080, 1920)])
def test_a_kidney_and_its_centre_are_outlined_at_any_size(segmenter, view, size):
    frame, truth, _ = us_phantom(view, size=size)
    label, confidence = segmenter.outline(frame)
    assert label.dtype == np.uint8 and 0.8 < confidence <= 1
    assert dice(label > 0, truth > 0) > 0.9
    assert dice(label == Us.central_complex, truth == Us.central_complex) > 0.75


@pytest.mark.parametrize(
    "frame",
    [
        EMPTY,
        np.zeros((512, 512), np.uint8),
        np.full((300, 400), 255, np.uint8),
        np.random.default_rng(0).integers(256, size=(256, 256), dtype=np.uint8),
        np.full((1, 1), 90, np.uint8),
        np.tile(np.arange(250, dtype=np.uint8), (2, 16)),
    ],
    ids=["no kidney", "black", "white", "noise", "one pixel", "a strip"],
)
def test_a_frame_without_a_kidney_gives_an_empty_label(segmenter, frame):
    label, confidence = segmenter.outline(frame)
    assert label.shape == frame.shape and not label.any() and confidence == 0


@pytest.mark.parametrize("background", [0, 16])
def test_a_screen_of_text_and_scales_around_the_fan_changes_little(segmenter, background):
    screen = np.zeros((768, 1280), np.uint8)
    place = np.s_[150:630, 400:1040]
    screen[place], screen[:60], screen[200:500, 1200:1220] = FRAME, 70, 200
    for row in range(120, 700, 40):
        cv2.putText(screen, "C5-2 Gain 54", (20, row), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 255, 2)
        cv2.line(screen, (1050, row), (1065, row), 255, 2)
    label, _ = segmenter.outline(cv2.add(screen, background))
    assert dice(label[place] > 0, segmenter.outline(FRAME)[0] > 0) > 0.96
    assert label[place].sum() == label.sum()


def test_calibration_colour_depth_and_stated_directions_do_not_change_the_label(segmenter):
    expected, frames = segmenter.outline(FRAME)[0], FRAME[None]
    for scan in (
        picture(frames),
        picture(frames, (0.1, 0.3)),
        picture(np.stack([frames] * 3, axis=-1)),
        replace(picture(frames), affine=np.eye(4)),
    ):
        label = segmenter(scan).label
        assert label.same_grid(scan) and label.calibrated == scan.calibrated
        assert np.array_equal(frames_of(label)[0], expected)
    deep = segmenter(picture(frames.astype(np.uint16) * 200)).label
    assert dice(frames_of(deep)[0] > 0, expected > 0) > 0.99


def test_each_frame_of_a_clip_has_its_own_label_and_doubt(segmenter):
    result = segmenter(picture(np.stack([EMPTY, FRAME, np.roll(FRAME, 30, axis=1)])))
    none, first, moved = frames_of(result.label) > 0
    assert not none.any() and dice(np.roll(first, 30, axis=1), moved) > 0.97
    doubt = frames_of(uncertainty_map(result))[1]
    edge = cv2.morphologyEx(first.astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0
    assert doubt[edge].mean() > 10 * doubt.mean()
    assert uncertainty(result) < 0.5 < uncertainty(segmenter(picture(EMPTY[None])))


def test_the_length_is_measured_only_with_calibration(segmenter):
    def length_mm(scale):
        return segmenter.measure(segmenter(picture(FRAME[None], scale)))["kidney"]["length_mm"]

    assert length_mm((MM_PER_PX, MM_PER_PX)) == pytest.approx(AXES_MM["coronal"][0], abs=6)
    assert length_mm(None) is None


def test_a_scan_of_another_modality_is_refused(segmenter):
    with pytest.raises(ModalityError, match="this is CT, but us_kidney takes US"):
        segmenter(picture(FRAME[None], modality="CT"))


@given(*[st.integers(0, 150)] * 2, *[st.integers(200, 600)] * 2)
def test_a_place_keeps_its_position_into_the_network_and_back(top, left, rows, columns):
    frame = np.pad(np.full((rows, columns), 60, np.uint8), ((top, 70), (left, 70)))
    view, spot = View.of(frame), (top + rows // 3, left + 2 * columns // 3)
    blob = cv2.circle(np.zeros_like(frame), spot[::-1], 30, 255, cv2.FILLED)
    cells = cv2.resize(
        view.shrink(blob).astype(np.float32), GRID[::-1], interpolation=cv2.INTER_AREA
    )
    by_lattice = resample(cells[None], view.lattice(0).inverse((slice(0, 1), *view.box)))[0]
    for back in (view.restore(cells), by_lattice):
        centre = np.argwhere(back > 127).mean(axis=0) + [part.start for part in view.box]
        assert centre == pytest.approx(spot, abs=0.75)
