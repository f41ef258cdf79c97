"""A registered model: its library draws, and the label gets our values and checked sides."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from renal_core.labels import EITHER_KIDNEY, Ct
from renal_core.measurements import Figures
from renal_core.measurements.ct import measure_ct
from renal_core.measurements.mr import measure_mr
from renal_core.measurements.undrawn import without
from renal_core.mr_sides import with_sides
from renal_core.own_models import OwnModel
from renal_core.sides import assign_sides
from renal_core.volume import Volume, bounding_box
from renal_infers.modality import check_modality
from renal_infers.own.process import ModelProcess
from renal_infers.runtime import resolve_device
from renal_infers.segmenter import Drafter, Segmentation

#: A model's own sides stand while the anatomy disputes at most this share of the kidneys.
_DISPUTED_SHARE = 0.02

#: For each direction, its axis in a canonical view and the step along that axis.
_DIRECTIONS = {"S": (0, 1), "I": (0, -1), "P": (1, 1), "A": (1, -1), "L": (2, 1), "R": (2, -1)}


@dataclass(frozen=True, eq=False)
class OwnSegmentation(Segmentation):
    not_drawn: list[str]
    corrected_ml: float
    """How much kidney the model had on the other side, if its sides were replaced."""

    has_probabilities = False

    def qualified(self, figures: Figures) -> Figures:
        if self.corrected_ml:
            text = (
                f"The model put {self.corrected_ml:.4g} mL of kidney on the other side than the "
                "anatomy does, so the sides are the anatomy's: check them."
            )
            flag = {"code": "sides_corrected", "side": None, "text": text}
            figures = figures | {"flags": [*figures["flags"], flag]}
        return without(figures, self.not_drawn)


class OwnSegmenter(Drafter):
    model: OwnModel

    def __init__(self, model: OwnModel, *, device: str = "auto") -> None:
        super().__init__(model, model.version)
        values = model.labels | {EITHER_KIDNEY: Ct.kidney_right.value}
        table = [values.get(name, 0) for name in model.classes]
        self.process = ModelProcess(model, table, resolve_device(device))

    def __call__(self, scan: Volume) -> OwnSegmentation:
        check_modality(scan, self.model)
        self._pause()
        label = self.draw(scan)
        return OwnSegmentation(scan, label, [], self.model.not_drawn, self._side(label, scan))

    def measure(self, segmentation: Segmentation) -> Figures:
        label, scan = segmentation.label, segmentation.scan
        figures = measure_ct(label, scan) if self.model.modality == "CT" else measure_mr(label)
        return segmentation.qualified(figures)

    def draw(self, scan: Volume) -> Volume:
        """What the library draws, on the scan's own grid and in our values."""
        label = scan.with_array(np.zeros(scan.shape, np.uint8, order="F"))
        code = self.model.orientation
        oriented(label, code).array[...] = self.process.predict(oriented(scan, code))
        return label

    def _side(self, label: Volume, scan: Volume) -> float:
        """Settle the sides in place, and give the volume on which the model was overruled."""
        box = bounding_box(label.array)
        if box is None:
            return 0.0
        own = label.array[box].copy()
        if self.model.modality == "CT":
            assign_sides(label, scan=scan)
        else:
            label.array[box] = with_sides(label, scan).array[box]
        if not self.model.sided:
            return 0.0
        disputed = int(np.count_nonzero(label.array[box] != own))
        if disputed > _DISPUTED_SHARE * np.count_nonzero((own > 0) & (own <= Ct.kidney_left)):
            return disputed * label.voxel_ml
        label.array[box] = own
        return 0.0


def is_orientation(code: str) -> bool:
    return sorted(_DIRECTIONS.get(letter, (-1, 0))[0] for letter in code) == [0, 1, 2]


def oriented(volume: Volume, code: str) -> Volume:
    """A view whose indices grow as nearly as possible in some directions, such as ``RAS``."""
    axes, steps = zip(*(_DIRECTIONS[letter] for letter in code), strict=True)
    view = volume.canonical()
    turned = Volume(view.array.transpose(axes), view.affine[:, [*axes, 3]])
    return turned.crop(tuple(slice(None, None, step) for step in steps))
