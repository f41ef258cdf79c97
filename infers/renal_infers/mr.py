"""MR: several observers look at the whole abdomen, each at its own zoom, and vote."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from renal_core.labels import Mr
from renal_core.masks import Piece, dilate, pieces
from renal_core.measurements import rounded
from renal_core.measurements.mr import measure_mr
from renal_core.mr_sides import body_midline_mm, sided
from renal_core.resample import Lattice, resample
from renal_core.volume import Array, Box, Volume, bounding_box, grow_box
from renal_infers.modality import check_modality
from renal_infers.mr_grid import Exposure, magnification, slice_view, stage_step
from renal_infers.segmenter import Crop, Segmentation, Segmenter

_ZOOMS = (1.0, 1.1, 0.91)

#: The later observers stand back from more voxels than this, which saves time on large organs.
_MOST_VOXELS, _FARTHEST = 450_000, 0.75

#: In the stage's voxels, how much the later observers see around what the first suspects.
_MARGIN = np.array([1, 10, 10])
_SUSPECTED = 0.2

#: A piece of an organ needs this size in a patient, and this mean probability.
_LEAST_ML = 12.0
_SURE = 0.75

#: Of an organ's pieces, those are kept that are nearly as sure as the surest, and of a size
#: with the largest.
_LESS_SURE, _FURTHER_SHARE = 0.08, 0.25

#: An observer's dissent counts for an organ's range up to this many voxels from it.
_FARTHEST_VOTE = 4


@dataclass(frozen=True, eq=False)
class MrSegmentation(Segmentation):
    spread: dict[str, tuple[float, float]]
    """For each label, what all observers draw and what any does, as shares of the vote."""

    expected = (0, 1)

    def view(self, volume: Volume) -> Volume:
        return slice_view(volume)


class MrSegmenter(Segmenter):
    def __call__(self, scan: Volume) -> MrSegmentation:
        check_modality(scan, self.model)
        view = slice_view(scan)
        exposure = Exposure(view)
        lattice = self._lattice(exposure.body, stage_step(view, self.model.segmenter))
        image = Volume(exposure.sample(lattice), lattice.affine(view))
        opinions = self._opinions(exposure, lattice, image.array)
        probability = opinions.mean(axis=0)
        least_ml = _LEAST_ML / magnification(view) ** 3
        organs = _organs(probability, image, body_midline_mm(scan), least_ml)

        label = scan.with_array(np.zeros(scan.shape, np.uint8, order="F"))
        _paint(slice_view(label).array, organs, probability, lattice)
        drawn = np.stack([(organs > 0) & (organs != Mr.liver), organs == Mr.liver])
        crop = Crop(exposure.body, lattice, image, probability, drawn)
        return MrSegmentation(scan, label, [crop], _spread(organs, opinions))

    def measure(self, segmentation: Segmentation) -> dict[str, Any]:
        assert isinstance(segmentation, MrSegmentation)
        figures = measure_mr(segmentation.label)
        organs = [*figures["kidneys"].values(), figures["liver"]]
        ranges = {
            label.name: organ and organ["volume_ml"] * np.array(segmentation.spread[label.name])
            for label, organ in zip(Mr, organs, strict=True)
        }
        kidneys = [ends for ends in list(ranges.values())[:2] if ends is not None]
        ranges["total_kidney"] = sum(kidneys) if kidneys else None
        return figures | {
            "volume_ranges_ml": {
                name: None if ends is None else [rounded(end) for end in ends]
                for name, ends in ranges.items()
            }
        }

    def _lattice(self, box: Box, step: Array) -> Lattice:
        stride = self.model.segmenter.architecture.stride
        return Lattice.covering(box, step, multiple=(1, stride, stride))

    def _opinions(self, exposure: Exposure, base: Lattice, image: Array) -> Array:
        """Each observer's probabilities on the base lattice: (observers, regions, ...)."""
        stage = self.model.segmenter
        heads = stage.architecture.observers, len(stage.regions)
        opinions = self.predict(stage, image).reshape(*heads, *base.shape)
        suspected = bounding_box(opinions[0].max(axis=0) > _SUSPECTED)
        if suspected is None:
            return opinions
        box = grow_box(suspected, _MARGIN, base.shape)
        back = np.clip(np.sqrt(_MOST_VOXELS / image[box].size), _FARTHEST, 1)
        for observer, zoom in enumerate(back * np.array(_ZOOMS[1 : heads[0]]), start=1):
            within = self._lattice(box, np.array([1, 1 / zoom, 1 / zoom]))
            own = Lattice(
                base.origin + within.origin * base.step, within.step * base.step, within.shape
            )
            seen = self.predict(stage, exposure.sample(own)).reshape(*heads, *own.shape)[observer]
            for region, probability in zip(opinions[observer], seen, strict=True):
                region[box] = resample(probability, within.inverse(box))
        return opinions


def _organs(probability: Array, grid: Volume, midline_mm: float, least_ml: float) -> Array:
    """The label on the network's grid, without the stray pieces of each organ."""
    kidney, liver = probability
    somewhere = kidney + liver > 0.5
    kidneys = _sure_pieces(grid.with_array(somewhere & (kidney >= liver)), kidney, least_ml)
    organs = sided(grid.with_array(_joined(kidneys, grid.shape)), midline_mm)
    organs[somewhere & (kidney < liver)] = Mr.liver
    for organ, belief in zip(Mr, (kidney, kidney, liver), strict=True):
        own = organs == organ
        main = _main(_sure_pieces(grid.with_array(own), belief, least_ml))
        organs[own & ~_joined(main, grid.shape)] = 0
    return organs


def _sure_pieces(mask: Volume, belief: Array, least_ml: float) -> dict[Piece, float]:
    """Each with its mean belief, largest first."""
    large = (piece for piece in pieces(mask) if piece.volume_ml >= least_ml)
    means = {piece: belief[piece.box][piece.mask.array].mean() for piece in large}
    return {piece: mean for piece, mean in means.items() if mean >= _SURE}


def _main(sure: dict[Piece, float]) -> list[Piece]:
    surest = max(sure.values(), default=0)
    alike = [piece for piece, mean in sure.items() if mean >= surest - _LESS_SURE]
    return [piece for piece in alike if piece.voxels >= _FURTHER_SHARE * alike[0].voxels]


def _joined(parts: Iterable[Piece], shape: tuple[int, ...]) -> Array:
    mask = np.zeros(shape, bool)
    for piece in parts:
        mask[piece.box] |= piece.mask.array
    return mask


def _paint(label: Array, organs: Array, probability: Array, lattice: Lattice) -> None:
    """Carry the organs to the scan's own voxels, with their outlines between the grid's.

    All starts as left kidney. The right one, and then the liver, take what leans their way.
    """
    kidney, liver = probability
    belief = (kidney + liver).clip(max=1)
    if box := _reached(organs, lattice, label.shape):
        inside = resample(belief * ((organs > 0) | (belief <= 0.5)), lattice.inverse(box)) > 0.5
        label[box] = inside * np.uint8(Mr.kidney_left)
    right, left, hepatic = (organs == organ.value for organ in Mr)
    for organ, own, lean in (
        (Mr.kidney_right, right, right.view(np.int8) - left),
        (Mr.liver, hepatic, (hepatic.view(np.int8) - (right | left)) * np.abs(kidney - liver)),
    ):
        if box := _reached(own, lattice, label.shape):
            label[box][(resample(lean, lattice.inverse(box)) > 0) & (label[box] > 0)] = organ


def _reached(mask: Array, lattice: Lattice, shape: tuple[int, ...]) -> Box | None:
    """Around the scan's voxels that are interpolated from any of a mask on the lattice."""
    found = bounding_box(mask)
    if found is None:
        return None
    ends = np.array([(part.start - 1, part.stop) for part in found]).T * lattice.step
    ends = np.ceil(lattice.origin + ends).astype(int).clip(0, shape)
    return tuple(map(slice, *ends.tolist()))


def _spread(organs: Array, opinions: Array) -> dict[str, tuple[float, float]]:
    votes = (opinions > 0.5).sum(axis=0)
    spread = {}
    for organ in Mr:
        own, count = organs == organ, votes[int(organ == Mr.liver)]
        if not own.any():
            continue
        near = own
        for _ in range(_FARTHEST_VOTE):
            near = dilate(near)
        further = near & (count > 0) & (organs == 0)
        spread[organ.name] = np.mean(count[own] == len(opinions)), 1 + further.sum() / own.sum()
    return spread
