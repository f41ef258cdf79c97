"""Labelled tiles, reduced to what the network trains on."""

from __future__ import annotations

import cv2
import numpy as np

from renal_core.labels import IGNORED, Pas
from renal_core.models import Model, Stage
from renal_core.pictures import frame_of
from renal_core.volume import Array
from renal_infers.tiles import colours_and_scale
from renal_trainers.cases import Case, Example

#: Added to the value of a pixel that lies on the border of a structure.
ON_BORDER = 16

#: How far a border reaches to each side of an outline.
_BORDER_UM = 3.0

#: Tiles are kept this much finer than the network's grid, since warping them blurs them.
_OVERSAMPLING = 1.4


def prepare_case(example: Example, model: Model, stage: Stage) -> Case:
    image, um_per_px = colours_and_scale(example.scan)
    label = _with_borders(frame_of(example.label).astype(np.uint8, order="C"), min(um_per_px))
    own = np.array(image.shape[1::-1])
    size = np.ceil(
        own * np.minimum(np.multiply(um_per_px, _OVERSAMPLING / 1000 / stage.spacing_mm[1]), 1)
    )
    across, down = um_per_px * own / size / 1000
    shape = size.astype(int).tolist()
    return Case(
        image=cv2.resize(image, shape, interpolation=cv2.INTER_AREA)[None],
        label=cv2.resize(label, shape, interpolation=cv2.INTER_NEAREST_EXACT)[None],
        spacing_mm=np.array([1.0, down, across]),
        weight=example.weight,
        labelled=example.labelled,
    )


def _with_borders(label: Array, um_per_px: float) -> Array:
    """Borders are found before shrinking, which would close the lines between structures."""
    seen = label != IGNORED
    structures = label * (label != Pas.interstitium)
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    edge = cv2.dilate(structures * seen, cross) > cv2.erode(structures, cross)
    away = cv2.distanceTransform((~(edge & seen)).view(np.uint8), cv2.DIST_L2, 3)
    return np.asarray(
        label + np.uint8(ON_BORDER) * (seen & (away <= max(_BORDER_UM / um_per_px - 1, 0)))
    )
