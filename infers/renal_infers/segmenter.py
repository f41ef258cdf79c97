"""The one inference path: find the organs coarsely, then segment only around them."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from renal_core.errors import TooLargeError
from renal_core.models import Stage
from renal_core.resample import Lattice, resample
from renal_core.sides import assign_sides
from renal_core.volume import Array, Box, Volume, bounding_box, grow_box
from renal_core.weights import Weights
from renal_infers import kidney_rules
from renal_infers.modality import check_modality
from renal_infers.runtime import load_network, resolve_device
from renal_infers.stage import probabilities

MAX_EXTENT_MM = 2500.0

_MARGIN_MM = np.array([9.0, 10.0, 10.0])
_GROWTH_MM = 24.0
_MAX_GROWTHS = 3


@dataclass(frozen=True, eq=False)
class Crop:
    """What the segmenter saw and thought around one finding, on its own grid."""

    box: Box
    """In the scan's canonical view."""
    lattice: Lattice
    image: Volume
    probability: Array
    """(regions, ...) as the network gave it."""
    decided: Array
    """The same after the anatomical rules."""


@dataclass(frozen=True, eq=False)
class Segmentation:
    scan: Volume
    label: Volume
    """On the scan's own grid."""
    crops: list[Crop]


class Segmenter:
    """A model with its weights loaded. Threads may share one."""

    def __init__(self, weights: Weights, *, device: str = "auto") -> None:
        self.model = weights.model
        self.version = weights.version
        self.device = resolve_device(device)
        self._pause: Callable[[], None] = lambda: None
        self._networks = {
            stage.name: load_network(stage.architecture, weights.stages[stage.name], self.device)
            for stage in self.model.stages
        }

    def __call__(self, scan: Volume) -> Segmentation:
        check_modality(scan, self.model)
        _check_extent(scan)
        view = scan.canonical()
        crops = self._segment_around(view, self._find(view))
        label = scan.with_array(np.zeros(scan.shape, np.uint8, order="F"))
        for crop in crops:
            label.canonical().array[crop.box] = kidney_rules.paint(
                crop.decided, crop.lattice, crop.box
            )
        assign_sides(label, scan=scan)
        return Segmentation(scan, label, crops)

    def pausing(self, pause: Callable[[], None]) -> Segmenter:
        """The same model, calling ``pause`` before each use of a network."""
        twin = copy(self)
        twin._pause = pause
        return twin

    def predict(self, stage: Stage, image: Array, hints: Array | None = None) -> Array:
        """Region probabilities for an image on the stage's grid."""
        self._pause()
        return probabilities(self._networks[stage.name], stage, image, self.model.window, hints)

    def sample(self, view: Volume, box: Box, stage: Stage) -> tuple[Lattice, Volume]:
        """Part of a canonical view, on a stage's grid and at a size that its network takes."""
        stride = stage.architecture.stride
        step = np.array(stage.spacing_mm) / view.spacing_mm
        lattice = Lattice.covering(box, step, multiple=(1, stride, stride))
        image = resample(view.array, lattice, window=self.model.window)
        return lattice, Volume(image, lattice.affine(view))

    def _find(self, view: Volume) -> list[Array]:
        """Points, in mm, of each piece that may be a kidney."""
        stage, (low, high) = self.model.finder, self.model.window
        spacing = np.array(stage.spacing_mm)
        # Cropping to the body saves work, and makes air around it irrelevant.
        glance = np.maximum(2 * spacing // view.spacing_mm, 1).astype(int)
        found = bounding_box(
            view.array[:: glance[0], :: glance[1], :: glance[2]] > low + (high - low) / 5
        )
        if found is None:
            return []
        exact = tuple(slice(p.start * by, p.stop * by) for p, by in zip(found, glance, strict=True))
        body = view.crop(grow_box(exact, glance, view.shape))
        # Two samples for each coarse voxel and axis are enough to average noise away.
        skip = np.maximum(spacing / 2 // view.spacing_mm, 1).astype(int)
        body = body.crop(tuple(slice(None, None, by) for by in skip))
        _, image = self.sample(body, tuple(slice(0, size) for size in body.shape), stage)
        return [p.points_mm for p in kidney_rules.findings(self.predict(stage, image.array), image)]

    def _segment_around(self, view: Volume, findings: list[Array]) -> list[Crop]:
        """Segment around each finding, and again in a wider box where the result is cut off."""
        if not findings:
            return []
        seeds_mm = np.concatenate(findings)
        boxes = [_box_around(view, points) for points in findings]
        crops: list[Crop] = []
        for _ in range(_MAX_GROWTHS + 1):
            crops = [
                next((crop for crop in crops if crop.box == box), None)
                or self._segment(view, box, seeds_mm)
                for box in _merged(boxes)
            ]
            boxes = [_uncut(crop, view) for crop in crops]
        return crops

    def _segment(self, view: Volume, box: Box, seeds_mm: Array) -> Crop:
        stage = self.model.segmenter
        lattice, image = self.sample(view, box, stage)
        probability = self.predict(stage, image.array)
        at_edge = box[0].start == 0, box[0].stop == view.shape[0]
        decided = kidney_rules.decide(probability, image, seeds_mm, at_edge)
        return Crop(box, lattice, image, probability, decided)


def _check_extent(scan: Volume) -> None:
    extent = scan.spacing_mm * scan.shape
    if extent.max() > MAX_EXTENT_MM or np.median(extent) > MAX_EXTENT_MM / 2:
        raise TooLargeError(
            f"the header makes the scan {' × '.join(f'{mm:.0f}' for mm in extent)} mm, which is "
            "larger than a patient; check its voxel size"
        )


def _box_around(view: Volume, points_mm: Array) -> Box:
    indices = np.rint(view.to_indices(points_mm)).astype(int).clip(0, np.array(view.shape) - 1)
    box = tuple(map(slice, indices.min(axis=0).tolist(), (indices.max(axis=0) + 1).tolist()))
    return grow_box(box, _MARGIN_MM / view.spacing_mm, view.shape)


def _merged(boxes: list[Box]) -> list[Box]:
    """Join boxes until none overlap."""
    for a, b in combinations(boxes, 2):
        pairs = list(zip(a, b, strict=True))
        if all(p.start < q.stop and q.start < p.stop for p, q in pairs):
            union = tuple(slice(min(p.start, q.start), max(p.stop, q.stop)) for p, q in pairs)
            return _merged([union, *(box for box in boxes if box not in (a, b))])
    return boxes


def _uncut(crop: Crop, view: Volume) -> Box:
    """The crop's box, widened on each face that its result reaches."""
    filled = bounding_box(crop.decided[0] > 0.5)
    if filled is None:
        return crop.box
    wider = grow_box(crop.box, _GROWTH_MM / view.spacing_mm, view.shape)
    return tuple(
        slice(
            wide.start if origin + (used.start - 0.6) * step < part.start else part.start,
            wide.stop if origin + (used.stop - 0.4) * step > part.stop - 1 else part.stop,
        )
        for part, wide, used, origin, step in zip(
            crop.box, wider, filled, crop.lattice.origin, crop.lattice.step, strict=True
        )
    )
