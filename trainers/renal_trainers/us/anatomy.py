"""A labelled CT, reduced to the maps that B-mode is simulated from."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from renal_core.volume import Array, Volume, bounding_box, grow_box

#: BTCV's label values.
_KIDNEYS, _GLANDS, _LIVER, _FLUIDS = (2, 3), (1, 6), 6, (4, 8, 9, 10)

#: Spleen, gall bladder, stomach, vena cava and pancreas, and above all the liver.
_SIGHTS = (1, 4, 7, 9, 11, *[_LIVER] * 4)

_LOWEST_HU, _HIGHEST_HU = -125.0, 275.0
_AIR_BELOW_HU, _FAT_HU, _BONE_ABOVE_HU = -122.0, -90.0, 200.0

#: With contrast, the liver's vessels are this much brighter than the liver.
_VESSEL_HU = 35.0

#: How far from the kidneys' level a probe can see, and from a capsule its distance is kept.
_REACH_MM, _NEAR_MM = 110.0, 32.0

#: OpenCV samples pictures of up to this many rows.
_MAX_ROWS = 32766


class Maps:
    """Up to four quantities, each from 0 to 1, that can be read anywhere in a volume."""

    def __init__(self, maps: list[Array], spacing_mm: Array, origin_mm: Array) -> None:
        self._spacing_mm, self._origin_mm = spacing_mm.tolist(), origin_mm.tolist()
        self._shape = maps[0].shape
        stacked = np.stack([(255 * m.clip(0, 1) + 0.5).astype(np.uint8) for m in maps], axis=-1)
        self._slices = stacked.reshape(-1, *stacked.shape[2:])

    def at(self, points_mm: Array) -> Array:
        """(maps, rows, columns) at points of shape (3, rows, columns). The edges repeat."""
        z, y, x = (
            ((along - origin) / step).clip(0, size - 1.001)
            for along, origin, step, size in zip(
                points_mm, self._origin_mm, self._spacing_mm, self._shape, strict=True
            )
        )
        level = np.floor(z)
        below, above = (
            np.array(
                cv2.split(cv2.remap(self._slices, x, y + at * self._shape[1], cv2.INTER_LINEAR)),
                np.float32,
            )
            for at in (level, level + 1)
        )
        return np.asarray((below + (above - below) * (z - level)) / 255)


@dataclass(frozen=True, eq=False)
class Kidney:
    """Its capsule is the convex hull of its label, since sonographers draw around the sinus."""

    centre_mm: Array
    long_axis: Array
    corners_mm: Array
    """Of the hull, from the centre."""
    core_mm: float
    """The greatest depth under the capsule."""
    maps: Maps

    def at(self, offsets_mm: Array) -> tuple[Array, Array]:
        """At offsets from the centre: the depth under the capsule in mm, and the share of hilum."""
        depth, hilum = self.maps.at(offsets_mm)
        return (2 * depth - 1) * _NEAR_MM, hilum


@dataclass(frozen=True, eq=False)
class Body:
    """Positions are along the canonical axes: head, back, left."""

    maps: Maps
    """Density, and the shares of liver or spleen, of fluid, and of bone or gas. The kidneys are
    replaced by fat, so that they can be drawn at any size."""
    kidneys: list[Kidney]
    middle_mm: Array
    sights_mm: Array
    """Places in other organs to aim a probe at."""


def body_from(scan: Volume, label: Volume) -> Body:
    """From a CT and its label in BTCV's coding."""
    scan, label = scan.canonical(), label.canonical()
    spacing = scan.spacing_mm
    levels = bounding_box(np.isin(label.array, _KIDNEYS)) or ()
    kept = grow_box(levels, _REACH_MM / spacing, scan.shape)[0]
    most = _MAX_ROWS // scan.shape[1]
    hu: Array = np.array(scan.array[kept][:most], np.float32, order="C")
    organs = np.array(label.array[kept][:most], np.uint8, order="C")
    masks = [organs == value for value in _KIDNEYS]
    kidneys = [_kidney(mask, hu, spacing) for mask in masks if mask.any()]
    hu[ndimage.binary_dilation(np.any(masks, axis=0), np.ones((1, 3, 3)))] = _FAT_HU
    hu = _smooth(hu, spacing)
    liver = organs == _LIVER
    fluid = np.isin(organs, _FLUIDS) | (liver & (hu > np.median(hu[liver]) + _VESSEL_HU))
    inside = np.array([ndimage.binary_fill_holes(level > _AIR_BELOW_HU) for level in hu])
    barrier = (organs == 0) & ((hu > _BONE_ABOVE_HU) | (inside & (hu < _AIR_BELOW_HU)))
    shares = [_smooth(mask, spacing) for mask in (np.isin(organs, _GLANDS), fluid, barrier)]
    density = (hu - _LOWEST_HU) / (_HIGHEST_HU - _LOWEST_HU)
    others = [np.argwhere(organs[::2, ::4, ::4] == value) for value in _SIGHTS]
    sights = [found[:: len(found) // 20 + 1] for found in others]
    return Body(
        Maps([density, *shares], spacing, np.zeros(3)),
        kidneys,
        np.argwhere(inside[::4, ::4, ::4]).mean(axis=0) * 4 * spacing,
        np.concatenate(sights) * (2, 4, 4) * spacing,
    )


def _kidney(mask: Array, hu: Array, spacing: Array) -> Kidney:
    box = grow_box(bounding_box(mask) or (), _NEAR_MM / spacing, mask.shape)
    mask, hu = mask[box], hu[box]
    points = np.argwhere(mask) * spacing
    centre = points.mean(axis=0)
    hull = ConvexHull(points - centre)
    grid = np.indices(mask.shape).reshape(3, -1).T * spacing - centre
    grid, depth = grid.astype(np.float32), np.full(mask.size, np.inf, np.float32)
    for *normal, offset in hull.equations.astype(np.float32):
        np.minimum(depth, -offset - grid @ normal, out=depth)
    depth = ndimage.gaussian_filter(depth.reshape(mask.shape), 2.5 / spacing) + 1
    hilum = ndimage.gaussian_filter(1.0 * ((depth > 2) & (~mask | (hu < 0))), 2.5 / spacing)
    return Kidney(
        centre + np.array([part.start for part in box]) * spacing,
        np.linalg.eigh(np.cov(points.T))[1][:, -1],
        hull.points[hull.vertices],
        float(depth.max()),
        Maps([(depth / _NEAR_MM + 1) / 2, hilum], spacing, -centre),
    )


def _smooth(values: Array, spacing: Array) -> Array:
    """Enough to hide the steps between slices."""
    sigma = np.maximum(1.1 / spacing, 0.6)
    return np.asarray(ndimage.gaussian_filter(values.astype(np.float32), sigma, truncate=2))
