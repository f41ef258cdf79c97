"""Running one stage's network over an image that is already on the stage's grid."""

from __future__ import annotations

import numpy as np

from renal_core.models import Stage, network_input
from renal_core.volume import Array
from renal_infers.runtime import Runnable

#: Pixels given to the network at a time, times its first width. It bounds the memory.
_FEATURES_AT_ONCE = 1 << 24


def probabilities(
    network: Runnable,
    stage: Stage,
    image: Array,
    window: tuple[float, float],
    hints: Array | None = None,
) -> Array:
    """Each output's probability: (observers × outputs, depth, height, width).

    The image is (depth, height, width), with a last axis for colours if the network takes them.
    """
    design, (depth, height, width) = stage.architecture, image.shape[:3]
    scaled = network_input(image, window)
    # No fewer slices than features travel between neighbours.
    overlap = len(design.channels) if design.context else 0
    run = max(_FEATURES_AT_ONCE // (design.channels[0] * height * width), 4 * overlap, 1)
    result = np.empty((design.observers * design.outputs, depth, height, width), np.float32)
    for start in range(0, depth, run):
        first, last = max(start - overlap, 0), min(start + run + overlap, depth)
        slices = np.zeros((last - first, design.inputs, height, width), np.float32)
        if design.colours > 1:
            slices[:, : design.planes] = np.moveaxis(scaled[first:last], -1, 1)
        else:
            for plane, by in enumerate(range(-design.context, design.context + 1)):
                slices[:, plane] = scaled.take(range(first + by, last + by), axis=0, mode="clip")
        if hints is not None:
            slices[:, design.planes :] = hints[:, first:last].swapaxes(0, 1)
        result[:, start : start + run] = network(slices)[start - first :][:run].swapaxes(0, 1)
    return result
