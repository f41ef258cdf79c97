"""Ultrasound: one kidney at most in each frame, whatever its scale."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

from renal_core.labels import Us
from renal_core.measurements.ultrasound import measure_ultrasound
from renal_core.pictures import frame_of, frame_view
from renal_core.volume import Array, Volume
from renal_infers.modality import check_modality
from renal_infers.segmenter import Crop, Segmentation, Segmenter
from renal_infers.ultrasound_view import View, grey, planes

#: A kidney has at least this many cells, and somewhere at least this probability.
_MIN_CELLS, _MIN_PEAK = 70, 0.35

#: The cells that get a second look.
_MIDDLE = slice(0, 40), slice(5, 59)

#: The outline follows this share of the highest probability.
_EDGE = 0.45
_AROUND = np.ones((3, 3), np.uint8)


class ClipSegmentation(Segmentation):
    """It has one crop for each frame, with or without a kidney."""

    def view(self, volume: Volume) -> Volume:
        return frame_view(volume)


class UsSegmenter(Segmenter):
    def __call__(self, scan: Volume) -> Segmentation:
        check_modality(scan, self.model)
        label = scan.with_array(np.zeros(scan.shape, np.uint8, order="F"))
        result = ClipSegmentation(scan, label, [])
        labels = frame_view(label)
        for index in range(scan.shape[2]):
            frame = grey(frame_of(scan, index))
            view, fitted, probability, kept = self._draw(frame, labels.array[index])
            lattice = view.lattice(index)
            image = cv2.resize(fitted, lattice.shape[:0:-1], interpolation=cv2.INTER_AREA)
            result.crops.append(
                Crop(
                    (slice(index, index + 1), *view.box),
                    lattice,
                    Volume(image[None].astype(np.float32), lattice.affine(labels)),
                    probability[:, None],
                    kept[:, None] > _EDGE,
                )
            )
        return result

    def outline(self, frame: Array) -> tuple[Array, float]:
        """The label of one grey uint8 frame, and the confidence in it: 0 if there is no kidney."""
        label = np.zeros(frame.shape, np.uint8)
        _, _, probability, kept = self._draw(frame, label)
        return label, _confidence(probability[0], kept[0] > _EDGE)

    def measure(self, segmentation: Segmentation) -> dict[str, Any]:
        confidences = [_confidence(c.probability[0], c.drawn[0]) for c in segmentation.crops]
        return measure_ultrasound(segmentation.label, segmentation.scan, confidences)

    def _draw(self, frame: Array, label: Array) -> tuple[View, Array, Array, Array]:
        """Fills an empty label. Gives the view, the fitted frame, and the probabilities of each
        region before and after the anatomical rules."""
        view = View.of(frame)
        fitted = view.fit(frame)
        probability = self._probability(fitted)
        kept = _one_kidney(probability)
        if kept.any():
            _paint(label, view, kept)
        return view, fitted, probability, kept

    def _probability(self, fitted: Array) -> Array:
        """The mean of two looks: at the whole fan, and at its middle, enlarged and mirrored."""
        middle = fitted[tuple(slice(2 * part.start, 2 * part.stop) for part in _MIDDLE)]
        closer = cv2.resize(middle[:, ::-1], fitted.shape[::-1], interpolation=cv2.INTER_CUBIC)
        both = np.stack([planes(fitted), planes(closer)])
        first, second = self.predict(self.model.segmenter, both).swapaxes(0, 1)
        for region, again in zip(first, second, strict=True):
            part = region[_MIDDLE]
            part[:] = (part + cv2.resize(again[:, ::-1], part.shape[::-1])) / 2
        return np.array(first)


def _one_kidney(probability: Array) -> Array:
    """Each region's probability given that there is a kidney, and 0 off its likeliest piece."""
    smooth = np.stack([cv2.GaussianBlur(region, (3, 3), 0) for region in probability])
    peak = smooth[0].max()
    if peak < _MIN_PEAK:
        return np.zeros_like(probability)
    smooth /= peak
    _, pieces = cv2.connectedComponents((smooth[0] > _EDGE).astype(np.uint8), connectivity=4)
    masses = np.bincount(pieces.ravel(), (smooth[0] - _EDGE).ravel())
    piece = (pieces == masses[1:].argmax() + 1).astype(np.uint8)
    if piece.sum() < _MIN_CELLS:
        return np.zeros_like(probability)
    # The cells around the piece place its edge between cells.
    return np.asarray(np.minimum(smooth, smooth[0]) * cv2.dilate(piece, _AROUND))


def _paint(label: Array, view: View, kept: Array) -> None:
    """The capsule is made convex, as sonographers draw it."""
    kidney, centre = (view.restore(region) > _EDGE for region in kept)
    outlines, _ = cv2.findContours(
        kidney.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    if outlines:
        hull = cv2.convexHull(max(outlines, key=cv2.contourArea))
        inside: Array = cv2.fillConvexPoly(np.zeros(kidney.shape, np.uint8), hull, [Us.parenchyma])
        label[view.box] = inside + (inside & centre)


def _confidence(probability: Array, drawn: Array) -> float:
    """The Dice that the network's own probabilities expect of what was drawn."""
    return float(2 * probability[drawn].sum() / (probability.sum() + drawn.sum() + 1e-6))
