"""Pictures of a label: cuts through the scan, and views of its surfaces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from renal.reports.pages import jpeg_url
from renal.reports.style import Line, structures_of
from renal_core.labels import PALETTE
from renal_core.masks import shell
from renal_core.meshes import Mesh
from renal_core.volume import Array, Volume

PIXELS = 360

_WINDOW_HU = (-150.0, 300.0)
_LIGHT = np.array([-0.35, 0.45, 0.82])
_OUTER_OPACITY = 0.55
_PIXELS_A_STEP = 1.7

#: A line is drawn in a picture if it leaves the picture's plane by less than about 20 degrees.
_IN_PLANE = 0.35


@dataclass(frozen=True, eq=False)
class View:
    """A square, seen face on."""

    centre_mm: Array
    rightward: Array
    upward: Array
    size_mm: float

    @property
    def axes(self) -> Array:
        """Rows: to the picture's right, to its top, and to the viewer."""
        return np.array([self.rightward, self.upward, np.cross(self.rightward, self.upward)])

    def to_pixels(self, points_mm: Array) -> Array:
        """Column and row from the top left corner, and nearness to the viewer."""
        along = (points_mm - self.centre_mm) @ self.axes.T * (PIXELS / self.size_mm)
        return np.asarray(along * (1, -1, 1) + (PIXELS / 2, PIXELS / 2, 0))

    def indices_in(self, volume: Volume) -> Array:
        """Where each pixel lies in a volume: (3, pixels)."""
        offsets = ((np.arange(PIXELS, dtype=np.float32) + 0.5) / PIXELS - 0.5) * self.size_mm
        points = self.centre_mm + np.array([np.zeros(3), self.rightward, self.upward])
        centre, right, up = volume.to_indices(points).astype(np.float32)[..., None, None]
        grid = centre + (right - centre) * offsets - (up - centre) * offsets[:, None]
        return np.asarray(grid.reshape(3, -1))


@dataclass(frozen=True, eq=False)
class Picture:
    caption: str
    url: str
    view: View
    lines: Sequence[Line] = field(default_factory=tuple)

    @property
    def letters(self) -> list[str]:
        """The patient's directions at the left, right, top and bottom edges."""
        right, up, _ = self.view.axes
        return [_letters(direction) for direction in (-right, right, up, -up)]

    @property
    def scale_mm(self) -> int:
        return 20 if self.view.size_mm > 60 else 2

    @property
    def scale_pixels(self) -> float:
        return self.scale_mm * PIXELS / self.view.size_mm

    def drawn(self) -> list[tuple[str, Array, Array]]:
        """The text and the two ends of each line that lies in the picture."""
        return [
            (
                f"{x.length_mm:.{int(self.scale_mm < 20)}f} mm",
                self.view.to_pixels(x.start_mm),
                self.view.to_pixels(x.end_mm),
            )
            for x in (line.segment for line in self.lines)
            if abs(x.direction @ self.view.axes[2]) < _IN_PLANE
        ]


def window_of(scan: Volume) -> tuple[float, float]:
    """Soft tissue on CT. MR has no fixed scale, so there it is nearly all of the scan's range."""
    if scan.modality != "MR":
        return _WINDOW_HU
    low, high = np.percentile(np.nan_to_num(scan.array[::3, ::3, ::3]), (0.5, 99.8)).tolist()
    return low, high if high > low else low + 1


def cut(view: View, label: Volume, scan: Volume | None) -> str:
    """The scan in a plane, with the label's outlines. Without a scan, the label is filled in."""
    image = np.zeros((PIXELS, PIXELS, 3), np.uint8)
    if scan is not None:
        inside, values, parts = _neighbours(scan, view)
        grey = np.interp(np.nan_to_num(_blended(values, parts)), window_of(scan), (0, 255))
        image.reshape(-1, 3)[inside] = grey.astype(np.uint8)[:, None]
    inside, values, parts = _neighbours(label, view)
    structures, mixed = structures_of(label), np.flatnonzero((values != values[0]).any(axis=0))
    shares = [_blended(values[:, mixed] == x, parts[:, mixed]) for x in range(len(structures) + 1)]
    shown = np.zeros((PIXELS, PIXELS), np.uint8)
    shown.flat[inside] = values[0]
    shown.flat[inside[mixed]] = np.argmax(shares, axis=0)
    for name, value in structures.items():
        mask, colour = shown == value, PALETTE[name]
        if scan is None:
            image[mask] = np.multiply(colour, 0.45)
        edge = shell(mask)
        image[edge | shell(mask & ~edge)] = colour
    return jpeg_url(image)


def surfaces(view: View, meshes: Mapping[str, Mesh], step_mm: float) -> str:
    """Shaded surfaces. Lesions show through the kidneys, and kidneys through the liver."""
    pixels = min(PIXELS, int(_PIXELS_A_STEP * view.size_mm / step_mm))
    clear = ("liver",) if "liver" in meshes else ("kidney_right", "kidney_left")
    outer, outer_depth = _splat(view, {x: m for x, m in meshes.items() if x in clear}, pixels)
    inner, inner_depth = _splat(view, {x: m for x, m in meshes.items() if x not in clear}, pixels)
    opacity = np.where(np.isfinite(inner_depth), _OUTER_OPACITY, 1) * (outer_depth > inner_depth)
    image = inner + (outer - inner) * opacity[..., None]
    return jpeg_url(image.astype(np.uint8))


def _splat(view: View, meshes: Mapping[str, Mesh], pixels: int) -> tuple[Array, Array]:
    """Each vertex that faces the viewer as a small square; the nearest in each pixel wins."""
    image, depth = np.full((pixels**2, 3), 255.0), np.full(pixels**2, -np.inf)
    for name, mesh in meshes.items():
        normals = mesh.normals @ view.axes.T
        facing = normals[:, 2] > -0.1
        column, row, near = view.to_pixels(mesh.vertices_mm[facing]).T * (pixels / PIXELS)
        light = 0.35 + 0.7 * (normals[facing] @ _LIGHT).clip(0)
        corner = (row - 0.5).astype(int) * pixels + (column - 0.5).astype(int)
        places = (
            (corner + np.array([[0], [1], [pixels], [pixels + 1]])).ravel().clip(0, len(depth) - 1)
        )
        near, light = np.tile(near, 4), np.tile(light, 4)
        np.maximum.at(depth, places, near)
        front = near > depth[places] - 3
        counts = np.bincount(places[front], minlength=len(depth))
        mean = np.bincount(places[front], light[front], len(depth))[counts > 0] / counts[counts > 0]
        image[counts > 0] = np.outer(mean, PALETTE[name]).clip(0, 255)
    return image.reshape(pixels, pixels, 3), depth.reshape(pixels, pixels)


def _neighbours(volume: Volume, view: View) -> tuple[Array, Array, Array]:
    """The pixels within a volume, the eight voxels around each, and how far between them it is."""
    indices, last = view.indices_in(volume), np.array(volume.shape, np.float32)[:, None] - 1
    inside = np.flatnonzero(((indices > -0.5) & (indices < last + 0.5)).all(axis=0))
    at = indices.take(inside, axis=1).clip(0, last)
    low = np.floor(at)
    sides = zip(low.astype(int), np.minimum(low + 1, last).astype(int), strict=True)
    return inside, np.array([volume.array[corner] for corner in product(*sides)]), at - low


def _blended(corners: Array, parts: Array) -> Array:
    values = corners.astype(np.float32)
    for part in parts:
        low, high = np.split(values, 2)
        values = low + (high - low) * part
    return np.asarray(values[0])


def _letters(direction: Array) -> str:
    order = [axis for axis in np.argsort(-np.abs(direction)) if abs(direction[axis]) > 0.4]
    return "".join(("LR", "PA", "IS")[axis][int(direction[axis] > 0)] for axis in order[:2])
