"""Callipers, views, volumes and the best frame."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from renal_core.measurements.ultrasound import (
    best_frame,
    describe,
    kidney_size,
    measure_ultrasound,
    section_of,
)
from renal_core.pictures import picture
from tests.support.ultrasound import ellipse

SHAPE = (400, 420)
sides = st.floats(0.35, 0.7)


def sweep(*axes):
    return [section_of(ellipse((160, 160), pair)) if pair else None for pair in axes]


@given(st.floats(40, 125), st.floats(1.1, 3.2), st.floats(0, 180), sides, sides, st.floats(0, 1))
def test_a_rotated_ellipse_measures_within_a_pixel(length, ratio, degrees, down, across, shift):
    axes, scale = (length, length / ratio), (down, across)
    section = section_of(ellipse(SHAPE, axes, degrees, scale, (200 + shift, 210 - shift)), scale)
    measured = section.long.length(scale), section.short.length(scale)
    assert measured == pytest.approx(axes, abs=max(scale))


def test_callipers_lie_on_the_axes_of_the_shape_in_millimetres_not_in_pixels():
    scale = (0.7, 0.35)
    section = section_of(ellipse(SHAPE, (100, 50), 30, scale), scale)
    half = np.array([np.cos(np.pi / 6) / 0.35, np.sin(np.pi / 6) / 0.7]) * 50
    assert section.long.start == pytest.approx(np.subtract((210, 200), half), abs=1.5)
    assert section.long.end == pytest.approx(np.add((210, 200), half), abs=1.5)


@pytest.mark.parametrize(("rows", "columns"), [(40, 100), (1, 9), (1, 1)])
def test_a_rectangle_measures_its_pixels_exactly(rows, columns):
    section = section_of(np.pad(np.ones((rows, columns), np.uint8), 5))
    assert (section.long.length(), section.short.length()) == pytest.approx((columns, rows))


def test_a_speck_elsewhere_does_not_stretch_the_box():
    label = ellipse(SHAPE, (200, 90), 20)
    alone = section_of(label)
    label[5:8, 5:8] = 1
    assert section_of(label).long.length() == pytest.approx(alone.long.length())


def test_a_kidney_at_the_edge_of_the_picture_or_the_fan_is_truncated():
    label, frame = ellipse(SHAPE, (200, 90)), np.full(SHAPE, 80, np.uint8)
    assert not section_of(label, frame=frame).truncated
    assert section_of(label[:, 150:]).truncated
    label[:, :150] = frame[:, :150] = 0
    assert section_of(label, frame=frame).truncated


def test_two_views_give_the_ellipsoid_volume():
    scale = (0.4, 0.4)
    coronal, transverse = (
        describe(section_of(ellipse(SHAPE, axes, 25, scale), scale))
        for axes in ((110, 48), (55, 45))
    )
    assert (coronal["view"], coronal["width_mm"]) == ("coronal", None)
    assert (transverse["view"], transverse["length_mm"]) == ("transverse", None)
    assert kidney_size(coronal)["ellipsoid_volume_ml"] is None
    volume = kidney_size(coronal, transverse)["ellipsoid_volume_ml"]
    assert volume == pytest.approx(np.pi / 6 * 11 * 5.5 * 4.5, rel=0.015)


def test_without_calibration_there_are_no_millimetres():
    figures = measure_ultrasound(picture(ellipse(SHAPE, (200, 90))[None]))
    assert figures["mm_per_px"] is None
    assert {value for name, value in figures["kidney"].items() if "_mm" in name} == {None}
    assert figures["kidney"]["long_axis_px"] == pytest.approx(200, abs=1)


def test_a_clip_is_measured_frame_by_frame_in_its_own_scale():
    scale = (0.6, 0.4)
    frames = [ellipse(SHAPE, (length, 45), 60, scale) for length in (95, 104, 110, 101)]
    figures = measure_ultrasound(picture(np.stack([*frames, 0 * frames[0]]), scale))
    assert json.loads(json.dumps(figures, allow_nan=False)) == figures
    assert (figures["best_frame"], figures["frames"][4]) == (2, None)
    assert figures["best_frames"] == {"coronal": 2, "transverse": None}
    assert figures["kidney"]["length_mm"] == pytest.approx(110, abs=0.6)


def test_no_kidney_is_null():
    figures = measure_ultrasound(picture(np.zeros((2, 20, 20), np.uint8), (0.3, 0.3)))
    assert (figures["kidney"], figures["best_frame"]) == (None, None)


def test_the_best_frame_is_neither_an_overshoot_nor_cut_off():
    assert best_frame(sweep((100, 45), (104, 45), (150, 45), (101, 45))) == 1
    assert best_frame(sweep((100, 45), (104, 45), None, (170, 45), (170, 45))) == 1


def test_each_view_has_its_own_best_frame():
    sections = sweep((100, 45), (50, 42), (56, 46), (52, 44))
    assert (best_frame(sections), best_frame(sections, "coronal")) == (2, 0)
