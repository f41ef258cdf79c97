"""Distances between the surfaces of two masks, without a distance map of the whole image."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from scipy.spatial import KDTree
from skimage.measure import marching_cubes

from renal_core.masks import shell
from renal_core.volume import Array, Volume

#: Most points have the other surface within this many voxels, and are settled by looking there.
_NEARBY = 3


@dataclass(frozen=True)
class Distances:
    """Between the outermost voxels of both masks, in both directions, as MONAI defines them."""

    mean_surface_distance_mm: float
    hausdorff95_mm: float
    hausdorff_mm: float


def surface_distances(a: Volume, b: Volume) -> Distances:
    """For two masks on one grid, neither of them empty."""
    first, second, steps = *(shell(_padded(mask)) for mask in (a, b)), a.affine[:3, :3]
    there, back = _distances_mm(first, second, steps), _distances_mm(second, first, steps)
    return Distances(
        float(np.concatenate([there, back]).mean()),
        float(max(np.percentile(there, 95), np.percentile(back, 95))),
        float(max(there.max(), back.max())),
    )


def surface_dice(a: Volume, b: Volume, tolerance_mm: float) -> float:
    """The share of both surfaces' area within a tolerance of the other (Nikolov et al., 2021).

    For two masks on one grid, neither of them empty.
    """
    steps = a.affine[:3, :3]
    # An area's vector turns with the inverse transpose, and scales with the determinant.
    areas = np.linalg.norm(_triangles() @ np.linalg.inv(steps), axis=2).sum(axis=1)
    codes = [_corner_codes(_padded(mask)) for mask in (a, b)]
    borders = [(code != 0) & (code != 255) for code in codes]
    close = total = 0.0
    for code, own, other in zip(codes, borders, borders[::-1], strict=True):
        weights = areas[code[own]]
        close += weights[_distances_mm(own, other, steps, tolerance_mm) <= tolerance_mm].sum()
        total += weights.sum()
    return float(close / total)


def _padded(mask: Volume) -> Array:
    return np.pad(np.ascontiguousarray(mask.array), _NEARBY + 1)


def _distances_mm(source: Array, target: Array, steps: Array, limit_mm: float = np.inf) -> Array:
    """From each voxel of a padded mask to the nearest of another; infinite past a limit."""
    offsets = np.array(list(product(range(-_NEARBY, _NEARBY + 1), repeat=3)))
    lengths = np.linalg.norm(offsets @ steps.T, axis=1)
    # No voxel outside the block of offsets is closer than this.
    sure_mm = (_NEARBY + 1) / np.linalg.norm(np.linalg.inv(steps), axis=1).max()
    places, flat = np.flatnonzero(source), target.ravel()
    result, waiting = np.full(len(places), np.inf), np.arange(len(places))
    for index in np.argsort(lengths):
        if lengths[index] > min(sure_mm, limit_mm):
            break
        found = flat[places + offsets[index] @ target.strides]
        if found.any():
            result[waiting[found]] = lengths[index]
            places, waiting = places[~found], waiting[~found]
    if len(places) and limit_mm >= sure_mm:
        sought, known = (
            np.transpose(np.unravel_index(at, target.shape)) @ steps.T
            for at in (places, np.flatnonzero(flat))
        )
        tree = KDTree(known, leafsize=32, balanced_tree=False)
        result[waiting] = tree.query(sought, distance_upper_bound=limit_mm + 1e-9)[0]
    return result


def _corner_codes(mask: Array) -> Array:
    """For each corner between eight voxels, a bit for each of them."""
    code = mask.view(np.uint8)
    code = code[:-1] + 16 * code[1:]
    code = code[:, :-1] + 4 * code[:, 1:]
    return np.asarray(code[..., :-1] + 2 * code[..., 1:])


@cache
def _triangles() -> Array:
    """For each corner code, the area vectors of the surface's triangles in a unit cube."""
    table = np.zeros((256, 5, 3))
    for code in range(1, 255):
        cube = (code >> np.arange(8) & 1).reshape(2, 2, 2)
        # A shape and its inverse have one surface, which parts the corners that are fewer.
        vertices, faces, *_ = marching_cubes(
            cube if cube.sum() <= 4 else 1 - cube, 0.5, method="lorensen"
        )
        p, q, r = vertices[faces].transpose(1, 0, 2)
        table[code, : len(faces)] = np.cross(q - p, r - p) / 2
    return table
