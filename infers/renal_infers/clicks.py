"""Correcting a label around an annotator's clicks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from renal_core.errors import GeometryError
from renal_core.labels import Ct
from renal_core.masks import pieces, points_mm
from renal_core.models import HINT_DECAY_MM, Stage
from renal_core.volume import Array, Box, Volume, grow_box
from renal_infers import kidney_rules
from renal_infers.ct import CtSegmenter

#: How far around a click the network looks, and then again if the change reaches that far.
_REACH_MM = np.array([[27.0, 40.0, 40.0], [54.0, 72.0, 72.0]])

#: Logits added at a click, tried in turn until the result obeys it.
_INSISTENCE = (0.0, 2.0, 5.0, 10.0, 20.0, 40.0)

#: A change is made only where it comes this close to the click.
_LOCAL_MM = 12.0

#: A negative click within this share of a piece's radius from its centre may remove all of it.
_CENTRAL = 0.55


@dataclass(frozen=True)
class Click:
    """That a voxel of the scan's own grid does, or does not, have a label value."""

    voxel: tuple[int, int, int]
    value: int
    positive: bool

    def holds_in(self, label: Array) -> bool:
        return bool(label[self.voxel] == self.value) == self.positive


def correct(segmenter: CtSegmenter, scan: Volume, label: Volume, clicks: Sequence[Click]) -> None:
    """Change the label, in place, around each click that it does not yet agree with."""
    for click in clicks:
        if not all(0 <= at < size for at, size in zip(click.voxel, scan.shape, strict=True)):
            raise GeometryError(f"the click at {list(click.voxel)} is outside the scan")
    for click in clicks:
        if not click.holds_in(label.array):
            _correct_one(segmenter, scan, label, click, clicks)


def _correct_one(
    segmenter: CtSegmenter, scan: Volume, label: Volume, click: Click, clicks: Sequence[Click]
) -> None:
    view, target = scan.canonical(), label.canonical()
    place_mm = scan.to_mm(np.array(click.voxel))
    voxel = np.rint(view.to_indices(place_mm)).astype(int)
    for reach_mm in _REACH_MM:
        box = grow_box(
            tuple(slice(at, at + 1) for at in voxel), reach_mm / view.spacing_mm, view.shape
        )
        before = target.crop(box)
        within = tuple(voxel - [part.start for part in box])
        heart_mm = None if click.positive else _heart_mm(before, within)
        after = _redrawn(
            segmenter, scan, box, before.array, within, click, clicks, heart_mm is None
        )
        differs = (after == click.value) != (before.array == click.value)
        differs &= (after == click.value) == click.positive
        # Another lesion is taken over only by a click on it.
        differs &= (before.array <= Ct.kidney_left) | (before.array == before.array[within])
        changed = _local(before.with_array(differs), place_mm)
        if heart_mm is not None:
            points = points_mm(before.with_array(changed))
            to_click, to_heart = (
                np.linalg.norm(points - at, axis=1) for at in (place_mm, heart_mm)
            )
            changed[changed] = to_click < to_heart
        if not _reaches_edge(changed, box, view.shape):
            break
    before.array[changed] = after[changed]
    if not click.holds_in(label.array):
        label.array[click.voxel] = click.value if click.positive else 0


def _heart_mm(label: Volume, voxel: tuple[int, ...]) -> Array | None:
    """The centre of the piece under a click near its edge. Such a click trims, and no more."""
    place_mm = label.to_mm(np.array(voxel))
    own = next(
        piece
        for piece in pieces(label.with_array(label.array == label.array[voxel]))
        if np.linalg.norm(piece.points_mm - place_mm, axis=1).min() < 1e-3
    )
    heart_mm: Array = own.points_mm.mean(axis=0)
    radius_mm = 10 * np.cbrt(own.volume_ml * 3 / (4 * np.pi))
    return heart_mm if np.linalg.norm(place_mm - heart_mm) > _CENTRAL * radius_mm else None


def _redrawn(
    segmenter: CtSegmenter,
    scan: Volume,
    box: Box,
    before: Array,
    within: tuple[int, ...],
    click: Click,
    clicks: Sequence[Click],
    may_drop: bool,
) -> Array:
    """What the network makes of a box, given the clicks in and near it."""
    stage, view = segmenter.model.segmenter, scan.canonical()
    lattice, image = segmenter.sample(view, box, stage)
    hints = _hints(stage, image, scan, clicks)
    probability = segmenter.predict(stage, image.array, hints).clip(1e-6, 1 - 1e-6)
    logits = np.log(probability / (1 - probability))
    kidney = _kidney_value(before, click)
    for insistence in _INSISTENCE:
        decided = 0.5 + 0.5 * np.tanh(0.5 * (logits + insistence * hints * np.abs(hints)))
        if may_drop:
            kidney_rules.decide_lesions(decided, image)
        near = tuple(
            slice(part.start + at, part.start + at + 1)
            for part, at in zip(box, within, strict=True)
        )
        value = kidney_rules.paint(decided, image.array, lattice, view, near).item()
        if ((kidney if value == Ct.kidney_right else value) == click.value) == click.positive:
            break
    after = kidney_rules.paint(decided, image.array, lattice, view, box)
    after[after == Ct.kidney_right] = kidney
    if not may_drop:
        # What is trimmed off a tumour is not thereby a cyst.
        after[(after > Ct.kidney_left) & (after != click.value)] = kidney
    return after


def _hints(stage: Stage, grid: Volume, scan: Volume, clicks: Sequence[Click]) -> Array:
    """For each region, from 1 at a click that is inside it to -1 at one that is outside."""
    inside, outside = np.zeros((2, len(stage.regions), *grid.shape), np.float32)
    for click in clicks:
        centre = grid.to_indices(scan.to_mm(np.array(click.voxel)))
        z, y, x = (
            ((np.arange(size) - at) * mm).astype(np.float32) ** 2
            for size, at, mm in zip(grid.shape, centre, stage.spacing_mm, strict=True)
        )
        hint = np.exp(-np.sqrt(z[:, None, None] + y[:, None] + x) / np.float32(HINT_DECAY_MM))
        narrowest = min((region for region in stage.regions if click.value in region), key=len)
        for index, region in enumerate(stage.regions):
            if click.positive:
                side = inside if click.value in region else outside
                np.maximum(side[index], hint, out=side[index])
            elif region <= narrowest:
                np.maximum(outside[index], hint, out=outside[index])
    return np.asarray(inside - outside)


def _kidney_value(before: Array, click: Click) -> int:
    """Which kidney new parenchyma joins; none, if there is none nearby."""
    sides = (Ct.kidney_right, Ct.kidney_left)
    if click.value in sides:
        return click.value
    counts = [np.count_nonzero(before == side.value) for side in sides]
    return int(sides[np.argmax(counts)]) if any(counts) else 0


def _local(difference: Volume, place_mm: Array) -> Array:
    """The pieces of a difference that come near a click."""
    kept = np.zeros(difference.shape, bool)
    for piece in pieces(difference):
        corners = difference.to_mm(np.array([(p.start, p.stop - 1) for p in piece.box]).T)
        beyond = np.linalg.norm(place_mm - corners.mean(axis=0)) - np.linalg.norm(
            np.ptp(corners, axis=0)
        )
        if (
            beyond < _LOCAL_MM
            and np.linalg.norm(piece.points_mm - place_mm, axis=1).min() < _LOCAL_MM
        ):
            kept[piece.box] |= piece.mask.array
    return kept


def _reaches_edge(changed: Array, box: Box, shape: tuple[int, ...]) -> bool:
    """Whether the box, and not the scan, cuts off more than a sliver of the change."""
    return any(
        cuts and changed.take(end, axis).mean() > 0.01
        for axis, (part, size) in enumerate(zip(box, shape, strict=True))
        for end, cuts in ((0, part.start > 0), (-1, part.stop < size))
    )
