"""How an MR scan is shown to the network: in its own slices, at a patient's size and brightness."""

from __future__ import annotations

import numpy as np

from renal_core.errors import ModalityError
from renal_core.models import Stage
from renal_core.resample import Lattice, resample
from renal_core.volume import Array, Box, Volume

#: Slices this much further apart than their pixels were acquired as slices.
_THICK = 1.3

#: Slices at least this far apart are taken as they are; thinner ones are averaged.
_OWN_SLICES_MM = 4.5

#: A scan with pixels and a field of view below these is of a small animal. It is magnified.
_ANIMAL_PIXEL_MM, _ANIMAL_FIELD_MM = 0.45, 120.0
_PATIENT_FIELD_MM = 340.0

#: The brightest tissue is shown at this level, which leaves room for a coil's hot spots.
_TISSUE_PERCENTILE, _TISSUE_LEVEL = 99.0, 0.85
_AIR_SHARE = 0.06


def magnification(volume: Volume) -> float:
    field_mm = (volume.spacing_mm * volume.shape).max()
    small = volume.spacing_mm.min() < _ANIMAL_PIXEL_MM and field_mm < _ANIMAL_FIELD_MM
    return float(_PATIENT_FIELD_MM / field_mm) if small else 1.0


def slice_view(volume: Volume) -> Volume:
    """The canonical view with the acquired slices on the first axis. Writes go through.

    The network knows axial and coronal slices, so a patient's sagittal scan is shown as axial.
    """
    view = volume.canonical()
    axis = int(view.spacing_mm.argmax())
    sagittal = axis == 2 and magnification(view) == 1
    if sagittal or view.spacing_mm[axis] < _THICK * view.spacing_mm.min():
        axis = 0
    order = [axis, *(other for other in range(3) if other != axis)]
    return Volume(view.array.transpose(order), view.affine[:, [*order, 3]], view.modality)


def stage_step(view: Volume, stage: Stage) -> Array:
    """The stage's grid, in voxels of a slice view."""
    spacing_mm = view.spacing_mm * magnification(view)
    step: Array = stage.spacing_mm / spacing_mm
    if spacing_mm[0] >= _OWN_SLICES_MM:
        step[0] = 1
    return step


class Exposure:
    """Where the body is in a slice view, and how its intensities map to the range 0 to 1."""

    def __init__(self, view: Volume) -> None:
        self._view = view
        glance = view.sparse(64)
        values = glance.array[np.isfinite(glance.array)]
        if not values.size or values.min() == values.max():
            raise ModalityError("the scan is blank")
        self._low = float(np.percentile(values, 1))
        self._span = float(np.percentile(values[values > values.mean()], _TISSUE_PERCENTILE))
        self._span = max(self._span - self._low, 1e-30)
        tissue = glance.with_array(glance.array > self._low + _AIR_SHARE * self._span)
        self.body: Box = view.box_around(tissue) or ()

    def sample(self, lattice: Lattice) -> Array:
        """The square root keeps the liver visible beside bright cysts."""
        span = self._span / _TISSUE_LEVEL**2
        image = resample(self._view.array, lattice, window=(self._low, self._low + span))
        return np.asarray(np.sqrt(((image - self._low) / span).clip(0, 1)))
