"""Smooth, closed surfaces of a label's structures, in patient coordinates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from skimage.measure import marching_cubes

from renal_core.resample import Lattice, resample
from renal_core.volume import Array, Volume, bounding_box

_STEP_MM = 1.2
_MAX_SAMPLES = 6e6


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices_mm: Array
    triangles: Array
    """Counter-clockwise, seen from outside."""
    normals: Array


def usual_step_mm(grid: Volume) -> float:
    """Finer only on a grid as fine as an animal scanner's."""
    return min(_STEP_MM, 3 * float(grid.spacing_mm.min()))


def mesh_of(mask: Volume, step_mm: float | None = None) -> Mesh | None:
    """None for a mask that is empty, or nothing but specks under about three steps."""
    box = bounding_box(mask.array)
    if box is None:
        return None
    near = mask.crop(box)
    padded = np.pad(near.array, 2)
    step_mm = max(
        step_mm or usual_step_mm(mask),
        (padded.size * near.voxel_ml * 1000 / _MAX_SAMPLES) ** (1 / 3),
    )
    lattice = Lattice.covering(
        tuple(map(slice, (0, 0, 0), padded.shape)), step_mm / near.spacing_mm
    )
    field = np.pad(resample(padded, lattice), 2)
    for axis in range(3):
        view = np.moveaxis(field, axis, 0)
        view[1:-1] = (view[:-2] + 2 * view[1:-1] + view[2:]) / 4
    if field.max() <= 0.5:
        return None
    samples, triangles, normals, _ = marching_cubes(field, 0.5, gradient_direction="descent")
    steps = near.affine[:3, :3] * lattice.step
    normals = normals @ np.linalg.inv(steps)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-9)
    vertices = near.to_mm(lattice.origin + (samples - 2) * lattice.step - 2)
    return Mesh(vertices, triangles[:, ::-1] if np.linalg.det(steps) > 0 else triangles, normals)
