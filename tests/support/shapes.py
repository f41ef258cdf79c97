"""Labels of analytic shapes, whose true measurements are known. Places are in RAS mm."""

from itertools import product

import numpy as np

from renal_core.labels import Ct, Mr
from renal_core.volume import Volume

#: Half of a kidney's width, thickness and length.
RADII = np.array([30.0, 25.0, 55.0])
RIGHT, LEFT = np.array([70.0, 0, 0]), np.array([-70.0, 0, 0])
UPRIGHT = np.eye(3)


def blank(reach=(130, 60, 90), spacing=(1.5, 1.5, 1.5), *, axes=UPRIGHT, centre=(0, 0, 0)):
    """An empty label that covers a box. The columns of ``axes`` are the grid's directions."""
    steps = axes * np.array(spacing)
    half = np.ceil(np.abs(np.linalg.inv(steps)) @ reach).astype(int)
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = steps, centre - steps @ (half + np.array([0.13, -0.21, 0.17]))
    return Volume(np.zeros(2 * half + 1, np.uint8), affine)


def paint(label, value, centre, radii, turn=UPRIGHT):
    """Fill an ellipsoid whose axes are the columns of ``turn``."""
    radii = np.broadcast_to(radii, 3)
    corners = label.to_indices(centre + np.array(list(product((-1, 1), repeat=3))) * radii @ turn.T)
    ends = np.clip([corners.min(axis=0), corners.max(axis=0) + 2], 0, label.shape).astype(int)
    box = tuple(map(slice, *ends, strict=True))
    points = label.to_mm(np.moveaxis(np.mgrid[box], 0, -1))
    label.array[box][(((points - centre) @ turn / radii) ** 2).sum(axis=-1) <= 1] = value
    return label


def kidney(label, side="right", *, centre=None, scale=1.0, turn=UPRIGHT, sinus=True):
    """A sinus of radii 20, 9 and 22 mm opens to the midline, from 2 mm past the centre."""
    outward = 1 if side == "right" else -1
    centre = outward * RIGHT if centre is None else np.array(centre, float)
    paint(label, Ct[f"kidney_{side}"], centre, RADII * scale, turn)
    if sinus:
        paint(label, 0, centre + turn @ (-18 * outward, 0, 0), (20, 9, 22), turn)
    return label


def pair(*lesions, scale=1.0, **grid):
    """Two kidneys, and lesions given as (value, centre, radius)."""
    label = kidney(kidney(blank(**grid), scale=scale), "left", scale=scale)
    for lesion in lesions:
        paint(label, *lesion)
    return label


def ellipsoid_ml(radii):
    return 4 / 3 * np.pi * np.prod(np.broadcast_to(radii, 3)) / 1000


def kidneys_and_liver(scale=1.0, liver=1.0, spacing=(3, 6, 3), reach=(190, 90, 190)):
    """A coronal MR label that does not say so: 173 mL a kidney, and 1206 mL of liver."""
    label = blank(reach, spacing)
    if liver:
        paint(label, Mr.liver, np.array([45, 5, 125]), liver * np.array([100, 64, 45]))
    for value, centre in ((Mr.kidney_right, RIGHT), (Mr.kidney_left, LEFT)):
        paint(label, value, 1.2 * centre - (0, 0, 30), scale * RADII)
    return label
