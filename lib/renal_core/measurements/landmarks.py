"""A kidney's outline, sinus and polar lines, estimated from the shape of its parenchyma."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from renal_core.labels import Ct
from renal_core.masks import pieces, points_mm, shell
from renal_core.measurements.anatomy import Kidney, box_within, voxels_at
from renal_core.measurements.extents import Shape, spread_directions, thinned
from renal_core.volume import Array, Volume, bounding_box

_HULL_DIRECTIONS = 160
_HULL_POINTS = 12000
_RIND_MM = 3.0

#: So many rows of a grid against all planes of a hull still fit the processor's cache.
_ROWS_AT_ONCE = 512

#: A hollow counts as sinus from this depth; shallower ones are dents in the capsule.
_SINUS_DEPTH_MM = 4.0
_MIN_SINUS_ML = 0.3
_MIN_POCKET_ML = 0.1
_MINOR_HOLLOW_SHARE = 0.2

#: Where a label has no hollow, the sinus is an ellipsoid of these shares of the kidney's axes.
_ASSUMED_SINUS = (0.45, 0.35, 0.3)

#: The polar lines pass through the lips of the hilum, which is the sinus down to this depth.
#: Where vessels were outlined as kidney and leave too short a gap, the sinus's ends stand in.
_HILUM_DEPTH_MM = 10.0
_MIN_HILUM_SHARE = 0.18

#: This percentage of the hollow, its thin tip, may lie beyond each line.
_SINUS_TIP_PERCENT = 1.0

#: The long axis is trusted if the kidney is this much longer than it is wide.
_ELONGATED = 1.2

#: The capsule within about this distance of a tumour decides how it would have run across it.
_CAPSULE_REACH_MM = 12.0

_ANTERIOR, _SUPERIOR = np.eye(3)[1:]


@dataclass(frozen=True, eq=False)
class Hull:
    """The convex hull of a kidney, as the planes that touch it from many directions."""

    normals: Array
    corners_mm: Array
    """The point at which each plane touches."""

    @classmethod
    def around(cls, surface_mm: Array) -> Hull:
        half = spread_directions(_HULL_DIRECTIONS)
        along = half.astype(np.float32) @ surface_mm.T.astype(np.float32)
        corners = np.concatenate([along.argmax(axis=1), along.argmin(axis=1)])
        return cls(np.concatenate([half, -half]), surface_mm[corners])

    @property
    def reach_mm(self) -> Array:
        return np.asarray((self.normals * self.corners_mm).sum(axis=1))

    def contains(self, points_mm: Array) -> Array:
        return np.asarray((points_mm @ self.normals.T <= self.reach_mm).all(axis=1))

    def core(self, grid: Volume, depth_mm: float) -> Array:
        """The voxels that lie at least this deep. Each row of the grid enters and leaves once."""
        slopes = self.normals @ grid.affine[:3, :3]
        room = self.reach_mm - depth_mm - self.normals @ grid.affine[:3, 3]
        rate = np.copysign(np.abs(slopes[:, 2]).clip(1e-6), slopes[:, 2])
        planes = (np.column_stack([-slopes[:, :2], room]) / rate[:, None]).astype(np.float32)
        rows = np.ones((3, grid.shape[0] * grid.shape[1]), np.float32)
        rows[:2] = np.indices(grid.shape[:2]).reshape(2, -1)
        parts = np.array_split(rows, -(-rows.shape[1] // _ROWS_AT_ONCE), axis=1)
        entries, exits, size = planes[rate < 0], planes[rate > 0], grid.shape[2]
        start = np.concatenate([np.ceil((entries @ part).max(axis=0)) for part in parts])
        stop = np.concatenate([np.floor((exits @ part).min(axis=0)) + 1 for part in parts])
        before = np.tri(size + 1, size, -1, bool)
        inside = before[stop.clip(0, size).astype(int)] > before[start.clip(0, size).astype(int)]
        return np.asarray(inside).reshape(grid.shape)

    def dome_contains(self, points_mm: Array) -> Array:
        """Which of a tumour's points lie in an ellipsoid that continues the capsule around it.

        The hull alone runs flat across the tumour's bed, and would cut off a whole pole.
        """
        corners = np.unique(self.corners_mm, axis=0)
        gaps = np.linalg.norm(corners[:, None] - thinned(points_mm, 100), axis=2).min(axis=1)
        weights, centre = 1 / (1 + (gaps / _CAPSULE_REACH_MM) ** 2), corners.mean(axis=0)
        terms = _quadric_terms(corners - centre) * weights[:, None]
        k, _, rank, _ = np.linalg.lstsq(terms, weights, rcond=None)
        if rank < len(k) or np.linalg.eigvalsh(k[[[0, 3, 4], [3, 1, 5], [4, 5, 2]]])[0] <= 0:
            return np.zeros(len(points_mm), bool)
        return np.asarray(_quadric_terms(points_mm - centre) @ k <= 1)


@dataclass(frozen=True, eq=False)
class Landmarks:
    hull: Hull
    centre_mm: Array
    upward: Array
    """A unit vector along the kidney. The polar lines are planes across it."""
    forward: Array
    """The normal of the plane through the hilum, which parts anterior from posterior."""
    polar_levels_mm: tuple[float, float]
    """Where the lower and the upper polar line cross ``upward``, from the centre."""
    sinus: Shape
    sinus_assumed: bool
    """The label has no hollow, so a sinus of usual size was put in the kidney's middle."""

    def inside_share(self, tumor_mm: Array) -> float:
        """How much of a tumour lies within the outline that the kidney would have without it."""
        return float(np.mean(self.hull.contains(tumor_mm) | self.hull.dome_contains(tumor_mm)))


def landmarks_of(kidney: Kidney, label: Volume) -> Landmarks | None:
    """None for a scrap of parenchyma that is too thin to hold a sinus."""
    grid = label.crop(box_within(label, kidney.parenchyma))
    hull = Hull.around(_capsule_mm(kidney, grid))
    core = hull.core(grid, _SINUS_DEPTH_MM)
    if not core.any():
        return None
    centre = Shape(grid.with_array(core)).moments[0]
    hollow = _hollow(grid, core)
    sinus = _assumed_sinus(kidney, grid, centre) if hollow is None else hollow
    box = bounding_box(sinus)
    if box is None:
        return None
    shape = Shape(grid.with_array(sinus).crop(box))
    upward = _upward(kidney)
    mouth = _mouth_mm(shape.mask, hull)
    lower, upper = _span_mm(mouth - centre, upward)
    if upper - lower < _MIN_HILUM_SHARE * kidney.axes[0].length_mm:
        lower, upper = _span_mm(points_mm(shape.mask) - centre, upward)
    forward = _forward(upward, shape.moments[0] - centre)
    return Landmarks(hull, centre, upward, forward, (lower, upper), shape, hollow is None)


def _mouth_mm(sinus: Volume, hull: Hull) -> Array:
    """The hilum: the largest part of the sinus that lies close under the kidney's outline."""
    outer = sinus.with_array(sinus.array & ~hull.core(sinus, _HILUM_DEPTH_MM))
    return next((piece.points_mm for piece in pieces(outer)), np.empty((0, 3)))


def _span_mm(points: Array, direction: Array) -> tuple[float, float]:
    if not len(points):
        return 0.0, 0.0
    lower, upper = np.percentile(points @ direction, (_SINUS_TIP_PERCENT, 100 - _SINUS_TIP_PERCENT))
    return float(lower), float(upper)


def _capsule_mm(kidney: Kidney, grid: Volume) -> Array:
    """The parenchyma's surface, without the thin rind that outlines often leave around a lesion."""
    reach = np.rint(_RIND_MM / grid.spacing_mm).clip(1).astype(int)
    near = _grown(grid.array >= Ct.tumor.value, reach)
    surface = thinned(kidney.body.surface_mm, _HULL_POINTS)
    clear = surface[~near[voxels_at(grid, surface)]]
    return np.asarray(clear if len(clear) >= _HULL_DIRECTIONS else surface)


def _grown(mask: Array, reach: Array) -> Array:
    """Dilated by a box. Each shift of the flat array doubles the stretch that a voxel has seen."""
    padded = np.ascontiguousarray(np.pad(mask, [(n, 0) for n in reach]))
    flat = padded.ravel()
    for stride, length in zip(padded.strides, 2 * reach + 1, strict=True):
        seen = 1
        while shift := min(seen, length - seen):
            flat[: -shift * stride] |= flat[shift * stride :]
            seen += shift
    return padded[tuple(map(slice, mask.shape))]


def _hollow(grid: Volume, core: Array) -> Array | None:
    """The main hollows, and the pockets of fat that a label encloses between its vessels."""
    found = pieces(grid.with_array(core & (grid.array == 0)))
    rim, hollow = shell(core), np.zeros(grid.shape, bool)
    for piece in found:
        main = piece.voxels >= _MINOR_HOLLOW_SHARE * found[0].voxels
        if piece.volume_ml >= _MIN_POCKET_ML and (
            main or not rim[piece.box][piece.mask.array].any()
        ):
            hollow[piece.box] |= piece.mask.array
    return hollow if np.count_nonzero(hollow) * grid.voxel_ml >= _MIN_SINUS_ML else None


def _assumed_sinus(kidney: Kidney, grid: Volume, centre_mm: Array) -> Array:
    indices, radius = np.ogrid[tuple(map(slice, grid.shape))], np.zeros(grid.shape, np.float32)
    for axis, share in zip(kidney.axes, _ASSUMED_SINUS, strict=True):
        scaled = axis.direction / (share * axis.length_mm / 2)
        steps, start = scaled @ grid.affine[:3, :3], scaled @ (grid.affine[:3, 3] - centre_mm)
        i, j, k = ((n * step).astype(np.float32) for n, step in zip(indices, steps, strict=True))
        radius += (i + float(start) + j + k) ** 2
    return radius <= 1


def _upward(kidney: Kidney) -> Array:
    length, width, _ = kidney.axes
    if kidney.truncated or length.length_mm < _ELONGATED * width.length_mm:
        return np.asarray(_SUPERIOR)
    return np.asarray(length.direction * np.copysign(1, length.direction[2]))


def _forward(upward: Array, to_sinus_mm: Array) -> Array:
    """The patient's front stands in where the hilum is unclear, or itself faces the front."""
    normal = np.cross(upward, to_sinus_mm)
    size = np.linalg.norm(normal)
    if size < 2 or abs(normal[1]) < 0.3 * size:
        return np.asarray(_ANTERIOR)
    return np.asarray(normal / np.copysign(size, normal[1]))


def _quadric_terms(points: Array) -> Array:
    x, y, z = points.T
    return np.column_stack([x * x, y * y, z * z, 2 * x * y, 2 * x * z, 2 * y * z, x, y, z])
