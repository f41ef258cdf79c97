"""Lengths of a shape, to a fraction of a voxel, on any grid."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from renal_core.masks import shell
from renal_core.volume import Array, Volume

_AXIAL_DIRECTIONS = 60
_SEARCH_DIRECTIONS = 64
_COARSE_POINTS = 600

#: How deep a cap is fitted to find a tip, in the voxel's steps along that direction.
_CAP_STEPS = 3.5
_MIN_CAP_FACES = 30


@dataclass(frozen=True, eq=False)
class Segment:
    """A measured length, and where to draw it."""

    start_mm: Array
    end_mm: Array

    @property
    def length_mm(self) -> float:
        return float(np.linalg.norm(self.end_mm - self.start_mm))

    @property
    def middle_mm(self) -> Array:
        return np.asarray((self.start_mm + self.end_mm) / 2)

    @property
    def direction(self) -> Array:
        return np.asarray((self.end_mm - self.start_mm) / self.length_mm)


@dataclass(frozen=True, eq=False)
class Shape:
    """A boolean mask, which is not empty, seen as a solid in patient coordinates."""

    mask: Volume

    @cached_property
    def surface_mm(self) -> Array:
        """The centres of its outermost voxels."""
        indices = np.array(np.unravel_index(self._surface, self._padded.shape), float) - 1
        return np.asarray((self.mask.affine[:3, :3] @ indices).T + self.mask.affine[:3, 3])

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """Its centre, and its principal directions as rows, the longest last."""
        # Each run of voxels along the last axis is known by its ends, which are on the surface.
        first, last = (self._is_open(2, way) for way in (-1, 1))
        lengths = (self._surface[last] - self._surface[first] + 1).astype(float)
        middles = (self.surface_mm.T[:, first] + self.surface_mm.T[:, last]) / 2
        centre, step = middles @ lengths / lengths.sum(), self.mask.affine[:3, 2]
        offsets = middles - centre[:, None]
        within_runs = np.outer(step, step) * (lengths @ (lengths**2 - 1)) / 12
        return centre, np.linalg.eigh((offsets * lengths) @ offsets.T + within_runs)[1].T

    def principal_axes(self) -> list[Segment]:
        """The box along the principal axes, as its three midlines, longest first."""
        directions = self.moments[1]
        spans = np.array([self.span_mm(direction) for direction in directions])
        centre = spans.mean(axis=1) @ directions
        halves = directions * np.diff(spans) / 2
        return sorted((Segment(centre - h, centre + h) for h in halves), key=lambda s: -s.length_mm)

    def longest_diameter(self) -> Segment:
        surface, directions = self._corners_mm(range(3)), spread_directions(_SEARCH_DIRECTIONS)
        centre, principal = self.moments
        if len(surface) == 1:
            return self._through(centre, self.mask.affine[:3, self.mask.spacing_mm.argmax()])
        for _ in range(3):
            along = directions @ surface.T
            starts, ends = surface[along.argmin(axis=1)], surface[along.argmax(axis=1)]
            lengths = np.linalg.norm(ends - starts, axis=1)
            best = np.argsort(-lengths)[:8]
            directions = (ends - starts)[best] / lengths[best, None].clip(1e-9)
        # On thick slices the farthest voxels can lie well off the true axis, so try that too.
        candidates = (
            self._through(starts[best[0]], directions[0]),
            self._through(centre, principal[-1]),
        )
        return max(candidates, key=lambda segment: segment.length_mm)

    def longest_axial_diameter(self) -> Segment:
        """The longest line within one of the patient's axial planes, however it was sliced."""
        corners = self._corners_mm(np.flatnonzero(self.mask.affine[2, :3] == 0))
        heights = corners[:, 2]
        level = np.rint((heights - heights.min()) / np.abs(self.mask.affine[2, :3]).max())
        order = np.argsort(level, kind="stable")
        surface, firsts = corners[order], np.unique(level[order], return_index=True)[1]
        angles = np.arange(_AXIAL_DIRECTIONS) * np.pi / _AXIAL_DIRECTIONS
        directions = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
        along = directions @ surface.T
        widths = np.maximum.reduceat(along, firsts, 1) - np.minimum.reduceat(along, firsts, 1)
        angle, plane = np.unravel_index(widths.argmax(), widths.shape)
        within = slice(firsts[plane], firsts[plane + 1] if plane + 1 < len(firsts) else None)
        start = surface[within][along[angle, within].argmin()]
        # The farthest of many pairs of centres is only a little short of the outline.
        short = self.mask.spacing_mm.min() * (0.25 if widths.max() else 1)
        ends = np.outer((-short / 2, widths.max() + short / 2), directions[angle])
        return Segment(*(start + ends))

    def span_mm(self, direction: Array) -> tuple[float, float]:
        """Where the shape starts and ends along a unit vector."""
        return -self._tip_mm(-direction), self._tip_mm(direction)

    @cached_property
    def _padded(self) -> Array:
        return np.ascontiguousarray(np.pad(self.mask.array, 1))

    @cached_property
    def _surface(self) -> Array:
        """Flat indices into ``_padded``."""
        return np.flatnonzero(shell(self._padded))

    def _is_open(self, axis: int, way: int, which: Array | slice = slice(None)) -> Array:
        """Whether the next voxel along an axis is empty, for voxels of the surface."""
        beside = self._surface[which] + way * self._padded.strides[axis]
        return np.asarray(~self._padded.ravel().take(beside))

    def _corners_mm(self, axes: Iterable[int]) -> Array:
        """The surface without voxels that lie between two others, and so end no longest line."""
        kept = np.arange(len(self._surface))
        for axis in axes:
            kept = kept[self._is_open(axis, -1, kept) | self._is_open(axis, 1, kept)]
        return np.asarray(self.surface_mm[kept])

    def _faces_mm(self, which: Array) -> Array:
        """The middles of the outer faces of some surface voxels, but not between thick slices."""
        spacing, centres = self.mask.spacing_mm, self.surface_mm[which]
        faces = [
            centres[self._is_open(axis, way, which)] + way * self.mask.affine[:3, axis] / 2
            for axis in np.flatnonzero(spacing < 1.5 * np.median(spacing)).tolist()
            for way in (-1, 1)
        ]
        return np.concatenate(faces)

    def _tip_mm(self, direction: Array) -> float:
        """Where the shape ends, which is up to one step past its last voxel centre.

        An ellipsoidal cap, fitted to the outlines in the last few slices, finds a rounded tip
        between slices. A flat, ragged or tiny end gets half a step.
        """
        along = self.surface_mm @ direction
        last, step = float(along.max()), step_mm(self.mask, direction)
        faces = self._faces_mm(np.flatnonzero(along > last - (_CAP_STEPS + 1) * step))
        heights = faces @ direction
        within = np.flatnonzero(heights > last - _CAP_STEPS * step)
        cap, depth = faces[within], (last - heights[within]) / step
        if len(cap) < _MIN_CAP_FACES or np.ptp(depth) < 1.9:
            return last + step / 2
        a, b = np.linalg.svd(direction[None])[2][1:] @ (cap - cap.mean(axis=0)).T
        terms = np.stack([depth**2, depth, np.ones_like(a), a, b, a * a - b * b, a * b], axis=1)
        k, *_ = np.linalg.lstsq(terms, a * a + b * b, rcond=None)
        form = np.array([[1 - k[5], -k[6] / 2], [-k[6] / 2, 1 + k[5]]])
        # The cross-section shrinks to a point where this polynomial in depth is zero.
        roots = np.roots([k[0], k[1], k[2] + k[3:5] @ np.linalg.pinv(form) @ k[3:5] / 4])
        tips = roots[np.isreal(roots) & (np.abs(roots.real + 0.5) < 1.5)].real
        return last + step * (float(np.clip(-tips.max(), 0, 1)) if tips.size else 0.5)

    def _through(self, point: Array, direction: Array) -> Segment:
        direction = direction / np.linalg.norm(direction)
        ends = np.array(self.span_mm(direction)) - point @ direction
        return Segment(*(point + np.outer(ends, direction)))


def spread_directions(count: int) -> Array:
    """Unit vectors spread evenly over a hemisphere, on a Fibonacci spiral."""
    index = np.arange(count) + 0.5
    height, angle = index / count, index * np.pi * (1 + 5**0.5)
    radius = np.sqrt(1 - height**2)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle), height], axis=1)


def step_mm(grid: Volume, direction: Array) -> float:
    """The furthest that one voxel's step reaches along a unit vector."""
    return float(np.abs(direction @ grid.affine[:3, :3]).max())


def thinned(points: Array, count: int) -> Array:
    """At most ``count`` of the points, picked without falling into step with the grid's rows."""
    if len(points) <= count:
        return points
    strata = np.arange(count)
    return np.asarray(points[((strata + strata * 0.618034 % 1) * len(points) / count).astype(int)])


def closest_pair(a: Array, b: Array) -> Segment:
    """From one surface's points to another's: the best of a sample, then walked downhill."""
    few_a, few_b = thinned(a, _COARSE_POINTS), thinned(b, _COARSE_POINTS)
    apart = (few_a**2).sum(axis=1)[:, None] + (few_b**2).sum(axis=1) - 2 * few_a @ few_b.T
    start = few_a[apart.min(axis=1).argmin()]
    for _ in range(4):
        end = nearest(b, start)
        start = nearest(a, end)
    return Segment(start, end)


def nearest(points: Array, to: Array) -> Array:
    offsets = np.subtract(points.T, to[:, None], order="C")
    return np.asarray(points[np.einsum("ij,ij->j", offsets, offsets).argmin()])
