"""CT: find the kidneys coarsely, then segment only around them."""

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np

from renal_core.masks import Piece, dilate
from renal_core.measurements.ct import measure_ct
from renal_core.models import Stage
from renal_core.resample import Lattice, resample
from renal_core.sides import assign_sides
from renal_core.volume import Array, Box, Volume, grow_box
from renal_infers import kidney_rules
from renal_infers.modality import check_modality
from renal_infers.segmenter import Crop, Segmentation, Segmenter

_MARGIN_MM = 12.0

#: In steps of the finder's grid, how far the segmenter may go beyond a finding.
_LEEWAY = 2


class CtSegmentation(Segmentation):
    unscored = (1,)  # Lesions count as tumours, and as part of the kidney.


class CtSegmenter(Segmenter):
    def __call__(self, scan: Volume) -> Segmentation:
        check_modality(scan, self.model)
        view = scan.canonical()
        label = scan.with_array(np.zeros(scan.shape, np.uint8, order="F"))
        crops = self._crops(view, label.canonical().array)
        assign_sides(label, scan=scan)
        return CtSegmentation(scan, label, crops)

    def measure(self, segmentation: Segmentation) -> dict[str, Any]:
        return measure_ct(segmentation.label, segmentation.scan)

    def sample(self, view: Volume, box: Box, stage: Stage) -> tuple[Lattice, Volume]:
        """Part of a canonical view, on a stage's grid and at a size that its network takes."""
        stride = stage.architecture.stride
        step = np.array(stage.spacing_mm) / view.spacing_mm
        lattice = Lattice.covering(box, step, multiple=(1, stride, stride))
        image = resample(view.array, lattice, window=self.model.window)
        return lattice, Volume(image, lattice.affine(view))

    def _crops(self, view: Volume, label: Array) -> list[Crop]:
        coarse = self._body(view)
        if coarse is None:
            return []
        findings = kidney_rules.findings(self.predict(self.model.stages[0], coarse.array), coarse)
        found = np.zeros(coarse.shape, bool)
        for piece in findings:
            found[piece.box] |= piece.mask.array
        near = found
        for _ in range(_LEEWAY):
            near = dilate(near)
        guides = coarse.with_array(found), coarse.with_array(near)
        boxes = _merged([_box_around(view, piece) for piece in findings])
        return [self._segment(view, label, box, *guides) for box in boxes]

    def _body(self, view: Volume) -> Volume | None:
        """The patient on the finder's grid. Leaving out the air saves work, and its influence."""
        stage, (low, high) = self.model.stages[0], self.model.window
        spacing = np.array(stage.spacing_mm)
        sparse = view.thinned(2 * spacing)
        box = view.box_around(sparse.with_array(sparse.array > low + (high - low) / 5))
        if box is None:
            return None
        # Two samples for each coarse voxel and axis are enough to average noise away.
        body = view.crop(box).thinned(spacing / 2)
        return self.sample(body, tuple(slice(0, size) for size in body.shape), stage)[1]

    def _segment(self, view: Volume, label: Array, box: Box, found: Volume, near: Volume) -> Crop:
        stage = self.model.segmenter
        lattice, image = self.sample(view, box, stage)
        origin = found.to_indices(image.affine[:3, 3])
        coarse = Lattice(origin, image.spacing_mm / found.spacing_mm, image.shape)
        # The finder sees the whole body, and knows better what is spleen, liver or bowel.
        probability = self.predict(stage, image.array) * resample(near.array, coarse)
        at_edge = box[0].start == 0, box[0].stop == view.shape[0]
        decided = kidney_rules.decide(probability, image, resample(found.array, coarse), at_edge)
        label[box] = kidney_rules.paint(decided, image.array, lattice, view, box)
        return Crop(box, lattice, image, probability, np.logical_and.accumulate(decided > 0.5))


def _box_around(view: Volume, piece: Piece) -> Box:
    ends = view.to_indices(piece.mask.to_mm(np.outer((0, 1), np.array(piece.mask.shape) - 1)))
    first, last = np.rint(ends).astype(int).clip(0, np.array(view.shape) - 1).tolist()
    box = tuple(slice(start, stop + 1) for start, stop in zip(first, last, strict=True))
    return grow_box(box, _MARGIN_MM / view.spacing_mm, view.shape)


def _merged(boxes: list[Box]) -> list[Box]:
    """Join boxes until none overlap."""
    for a, b in combinations(boxes, 2):
        pairs = list(zip(a, b, strict=True))
        if all(p.start < q.stop and q.start < p.stop for p, q in pairs):
            union = tuple(slice(min(p.start, q.start), max(p.stop, q.stop)) for p, q in pairs)
            return _merged([union, *(box for box in boxes if box not in (a, b))])
    return boxes
