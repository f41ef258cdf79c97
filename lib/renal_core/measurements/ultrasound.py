"""Callipers on an ultrasound frame, and a clip's best frame. docs/measurements.md defines them.

Places in a frame are (x, y) in pixels, from the centre of its first pixel. A scale is the
distance between rows and between columns, in millimetres.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot
from typing import Any, Literal

import cc3d
import numpy as np

from renal_core.measurements import rounded
from renal_core.measurements.ct import ellipsoid_volume_ml
from renal_core.pictures import frame_of, frames_of
from renal_core.volume import Array, Volume, bounding_box

FORMAT_VERSION = 1

type View = Literal["coronal", "transverse"]
type Point = tuple[float, float]
type Scale = tuple[float, float]

#: What the long and the short calliper measure in each view.
DIMENSIONS: dict[View, tuple[str, ...]] = {
    "coronal": ("length_mm",),
    "transverse": ("width_mm", "thickness_mm"),
}
_SIZES = tuple(name for names in DIMENSIONS.values() for name in names)

#: A section at least this many times longer than wide is taken to run along the kidney. It parts
#: the two views best in the outlines of the Open Kidney data set.
CORONAL_ELONGATION = 1.6

#: An outline is cut off if this share of it has only black this many pixels beyond it.
_CUT_SHARE, _BEYOND_PX, _BLACK = 0.1, 4, 1

#: A frame is borne out by a neighbour with this share of its merit.
_BORNE_OUT = 0.85


@dataclass(frozen=True)
class Calliper:
    start: Point
    end: Point

    def length(self, mm_per_px: Scale | None = None) -> float:
        """In millimetres, or without a scale in pixels."""
        down, across = mm_per_px or (1.0, 1.0)
        (x0, y0), (x1, y1) = self.start, self.end
        return hypot((x1 - x0) * across, (y1 - y0) * down)


@dataclass(frozen=True)
class Section:
    """The kidney in one frame: the midlines of the box along its principal axes."""

    long: Calliper
    short: Calliper
    area_px: int
    truncated: bool
    """It reaches the edge of the picture or of the fan."""
    mm_per_px: Scale | None
    confidence: float | None = None

    @property
    def view(self) -> View:
        long, short = self.long.length(self.mm_per_px), self.short.length(self.mm_per_px)
        return "coronal" if long >= CORONAL_ELONGATION * short else "transverse"


def section_of(
    label: Array,
    mm_per_px: Scale | None = None,
    frame: Array | None = None,
    confidence: float | None = None,
) -> Section | None:
    """Measure the largest piece of a 2D label, if it has any. The frame shows the fan's edge."""
    box = bounding_box(label)
    if box is None:
        return None
    mask = _largest_piece(label[box] != 0)
    corner = np.array([box[1].start, box[0].start])
    pixel = np.array((mm_per_px or (1.0, 1.0))[::-1])
    faces = [(points + corner, outward) for points, outward in _outer_faces(mask)]
    axes = _principal_axes(mask, pixel)
    along = np.concatenate([_smoothed(points) for points, _ in faces]) * pixel @ axes.T
    low, high = along.min(axis=0), along.max(axis=0)
    centre = (low + high) / 2 @ axes
    halves = [(high - low)[axis] / 2 * axes[axis] for axis in np.argsort(low - high)]
    long, short = (
        Calliper(*(tuple((end / pixel).tolist()) for end in (centre - half, centre + half)))
        for half in halves
    )
    cut = _is_cut_off(faces, label.shape, frame)
    return Section(long, short, int(np.count_nonzero(mask)), cut, mm_per_px, confidence)


def sizes_in(view: View, callipers: Sequence[Calliper], mm_per_px: Scale | None) -> dict[str, Any]:
    """The kidney's dimensions that a view shows. Without a scale there are none."""
    lengths = (rounded(x.length(mm_per_px)) if mm_per_px else None for x in callipers)
    return dict(zip(DIMENSIONS[view], lengths, strict=False))


def kidney_size(*views: dict[str, Any]) -> dict[str, Any]:
    """The three dimensions from the measurements of some views, and a volume if all are known."""
    sizes: dict[str, Any] = {
        name: next((view[name] for view in views if view.get(name)), None) for name in _SIZES
    }
    volume_ml = rounded(ellipsoid_volume_ml(**sizes)) if all(sizes.values()) else None
    return sizes | {"ellipsoid_volume_ml": volume_ml}


def describe(section: Section | None) -> dict[str, Any] | None:
    if section is None:
        return None
    scale, callipers = section.mm_per_px, (section.long, section.short)
    return {
        "view": section.view,
        **dict.fromkeys(_SIZES) | sizes_in(section.view, callipers, scale),
        "long_axis_mm": rounded(section.long.length(scale)) if scale else None,
        "short_axis_mm": rounded(section.short.length(scale)) if scale else None,
        "area_mm2": rounded(section.area_px * scale[0] * scale[1]) if scale else None,
        "long_axis_px": rounded(section.long.length()),
        "short_axis_px": rounded(section.short.length()),
        "callipers": [np.round([x.start, x.end], 2).tolist() for x in callipers],
        "truncated": section.truncated,
        "confidence": None if section.confidence is None else rounded(section.confidence),
    }


def best_frame(sections: Sequence[Section | None], view: View | None = None) -> int | None:
    """The largest confident section of a view, or else of the view that most frames show.

    Those that are cut off come last, and after others those that no neighbour bears out.
    """
    found = {at: section for at, section in enumerate(sections) if section}
    view = view or max(DIMENSIONS, key=[x.view for x in found.values()].count)
    calibrated = all(section.mm_per_px for section in found.values())
    merits = {at: _merit(x, calibrated) for at, x in found.items() if x.view == view}

    def rank(at: int) -> tuple[bool, bool, float]:
        support = max(merits.get(at - 1, 0), merits.get(at + 1, 0))
        return not found[at].truncated, support >= _BORNE_OUT * merits[at], merits[at]

    return max(merits, key=rank, default=None)


def measure_ultrasound(
    label: Volume, scan: Volume | None = None, confidences: Sequence[float] | None = None
) -> dict[str, Any]:
    """Measure a picture or clip in the coding of ``us_kidney``. What is absent is None."""
    scale = scale_of(label)
    sections = [
        section_of(
            plane,
            scale,
            None if scan is None else frame_of(scan, at),
            None if confidences is None else float(confidences[at]),
        )
        for at, plane in enumerate(frames_of(label))
    ]
    best = best_frame(sections)
    return {
        "format_version": FORMAT_VERSION,
        "mm_per_px": scale and list(scale),
        "kidney": None if best is None else describe(sections[best]),
        "best_frame": best,
        "best_frames": {view: best_frame(sections, view) for view in DIMENSIONS},
        "frames": [describe(section) for section in sections],
    }


def scale_of(picture: Volume) -> Scale | None:
    across, down = picture.spacing_mm[:2].tolist()
    return (down, across) if picture.calibrated else None


def _largest_piece(mask: Array) -> Array:
    numbered, count = cc3d.connected_components(np.ascontiguousarray(mask), return_N=True)
    return numbered == np.bincount(numbered[mask]).argmax() if count > 1 else mask


def _principal_axes(mask: Array, pixel: Array) -> Array:
    """Two unit vectors in millimetres, one a row. Each points right or down."""
    weights = mask.astype(np.float32)
    columns, rows = weights.sum(axis=0), weights.sum(axis=1)
    x, y = (np.arange(len(n)) - np.average(np.arange(len(n)), weights=n) for n in (columns, rows))
    mixed = y @ np.einsum("ij,j->i", weights, x.astype(np.float32))
    moments = np.array([[x**2 @ columns, mixed], [mixed, y**2 @ rows]]) * np.outer(pixel, pixel)
    axes = np.linalg.eigh(moments)[1].T
    return np.asarray(axes * np.sign(axes[[0, 1], np.abs(axes).argmax(axis=1)])[:, None])


def _outer_faces(mask: Array) -> list[tuple[Array, Array]]:
    """From the left, right, top and bottom: the first pixel faces met, and the way out."""
    faces = []
    for lines, order in ((mask, np.s_[:]), (mask.T, np.s_[::-1])):
        filled = np.flatnonzero(lines.any(axis=1))
        first = lines.argmax(axis=1) - 0.5
        last = lines.shape[1] - 0.5 - lines[:, ::-1].argmax(axis=1)
        for places, sign in ((first, -1), (last, 1)):
            points = np.column_stack([places[filled], filled])
            faces.append((points[:, order], np.array([sign, 0])[order]))
    return faces


def _smoothed(points: Array) -> Array:
    """Without the staircase, whose steps stand out beyond the true edge."""
    return (points[:-2] + points[1:-1] + points[2:]) / 3 if len(points) > 4 else points


def _is_cut_off(
    faces: list[tuple[Array, Array]], shape: tuple[int, ...], frame: Array | None
) -> bool:
    last = np.array(shape[::-1]) - 1
    if any((points < 0).any() or (points > last).any() for points, _ in faces):
        return True
    if frame is None:
        return False
    beyond = np.concatenate([points + (_BEYOND_PX + 0.5) * outward for points, outward in faces])
    x, y = beyond.clip(0, last).astype(int).T
    return bool((frame[y, x] <= _BLACK).mean() > _CUT_SHARE)


def _merit(section: Section, calibrated: bool) -> float:
    """An off-centre or oblique long view is too short; a short view off the hilum, too small."""
    scale = section.mm_per_px if calibrated else None
    size = section.long.length(scale)
    if section.view == "transverse":
        size = (size * section.short.length(scale)) ** 0.5
    return size * (1 if section.confidence is None else section.confidence)
