"""Real anatomy, from MR or CT, as the raw material of simulated MR scans."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy import ndimage

from renal_core.labels import Mr
from renal_core.resample import Lattice, nearest, resample
from renal_core.volume import Array, Volume, bounding_box, grow_box

_SPACING_MM = np.array([3.0, 2.0, 2.0])
_MARGIN_MM = np.array([110.0, 500.0, 500.0])


class Tissue(IntEnum):
    """What else a CT tells apart. The first three values are the organs of ``Mr``."""

    spleen = 4
    gall_bladder = 5
    stomach = 6
    vessel = 7
    gland = 8
    bowel = 9
    air = 10


#: By BTCV's value.
_BTCV = np.array([0, 4, 1, 2, 5, 0, 3, 6, 7, 7, 7, 8, 8, 8], np.uint8)
_CHAOS = np.array([0, Mr.liver, Mr.kidney_right, Mr.kidney_left, Tissue.spleen], np.uint8)


@dataclass(frozen=True, eq=False)
class Anatomy:
    """All on one canonical grid."""

    image: Volume
    """Hounsfield units, or T2 signal with fluid near 1."""
    tissues: Array
    organs: Array
    """(3, ...): the share of each voxel within each organ of ``Mr``."""

    def extent(self, organ: Mr) -> tuple[Array, Array] | None:
        """An organ's centre and the matrix that maps a unit ball onto it, in canonical mm."""
        points = np.argwhere(self.organs[organ - 1] > 0.5) * self.image.spacing_mm
        if len(points) < 100:
            return None
        variances, axes = np.linalg.eigh(np.cov(points.T))
        return points.mean(axis=0), axes * np.sqrt(5 * variances) @ axes.T


def chaos_label(label: Volume) -> Volume:
    """In the model's coding."""
    coded = _CHAOS[label.array.astype(np.uint8)]
    return label.with_array(coded * (coded <= Mr.liver))


def from_chaos(scan: Volume, label: Volume) -> Anatomy:
    signal = scan.array / np.percentile(scan.array[scan.array > scan.array.mean()], 99)
    return _anatomy(Volume(signal, scan.affine, "MR"), _CHAOS[label.array.astype(np.uint8)])


def from_btcv(scan: Volume, label: Volume) -> Anatomy:
    anatomy = _anatomy(Volume(scan.array, scan.affine, "CT"), _BTCV[label.array.astype(np.uint8)])
    hu, tissues = anatomy.image.array, anatomy.tissues
    # BTCV is clipped, so that air is only a little darker than fat, but quite even.
    air = ndimage.uniform_filter(hu, (1, 3, 3)) < -122
    body = np.stack([ndimage.binary_fill_holes(~plane) for plane in air])
    wall = np.maximum(3, np.rint(np.sqrt(body.sum(axis=(1, 2)).max()) * 0.3)).astype(int)
    deep = ndimage.minimum_filter(body, (1, wall, wall), mode="constant")
    spine = ndimage.uniform_filter((hu > 230) * np.float32(1), (15, 15, 15)) > 0.12
    back = np.logical_or.accumulate(ndimage.maximum_filter(spine, (1, 9, 37)), axis=1)
    tissues[(tissues == 0) & deep & ~back & (hu > -10)] = Tissue.bowel
    tissues[(tissues == 0) & air] = Tissue.air
    tissues[:, [0, -1]] = tissues[:, :, [0, -1]] = Tissue.air
    return anatomy


def _anatomy(scan: Volume, tissues: Array) -> Anatomy:
    scan, tissues = scan.canonical(), scan.with_array(tissues).canonical().array
    box = grow_box(bounding_box(tissues) or (), _MARGIN_MM / scan.spacing_mm, scan.shape)
    lattice = Lattice.covering(box, _SPACING_MM / scan.spacing_mm)
    organs = np.stack([resample(tissues == organ, lattice) for organ in Mr])
    # Outlines drawn slice by slice are stepped, which enlarging them would show.
    organs = ndimage.gaussian_filter(organs, (0, 0.8, 0.6, 0.6), truncate=2)
    image = Volume(resample(scan.array, lattice), lattice.affine(scan), scan.modality)
    # Beyond its edges a source is repeated, and beside the patient that should be air.
    image.array[:, [0, -1]] = image.array[:, :, [0, -1]] = image.array.min()
    return Anatomy(image, nearest(tissues, lattice), organs)
