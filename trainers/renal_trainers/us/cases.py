"""Labelled frames, reduced to what the network sees of them."""

from __future__ import annotations

import numpy as np

from renal_core.models import Model, Stage
from renal_core.pictures import frames_of
from renal_core.volume import Array
from renal_infers.ultrasound_view import View, grey
from renal_trainers.cases import Case, Example

#: A clip's frames are much alike, so no more than these are kept, evenly spread.
MAX_FRAMES = 64


def fitted(frame: Array, label: Array) -> tuple[Array, Array]:
    """A grey frame and its label, as inference would cut and shrink them."""
    view = View.of(frame)
    kidney, centre = (view.shrink(np.uint8(255) * (label >= value)) > 127 for value in (1, 2))
    return view.fit(frame), kidney.astype(np.uint8) + centre


def prepare_case(example: Example, model: Model, stage: Stage) -> Case:
    """Readers outline a few frames of a clip, so its other frames do not count as empty."""
    frames, labels = frames_of(example.scan), frames_of(example.label)
    drawn = np.flatnonzero(labels.any(axis=(1, 2)))
    usable = drawn if drawn.size else np.arange(len(labels))
    kept = usable[:: -(-len(usable) // MAX_FRAMES)]
    pairs = (fitted(grey(frames[index]), labels[index]) for index in kept)
    image, label = map(np.stack, zip(*pairs, strict=True))
    return Case(image, label, np.array(stage.spacing_mm), example.weight, example.labelled)
