"""A generated ultrasound frame with a known kidney, for the demo and for tests."""

from __future__ import annotations

from math import cos, sin
from typing import Literal

import numpy as np

from renal_core.labels import Us
from renal_core.volume import Array

#: The kidney's long and short axis in each view.
AXES_MM = {"coronal": (105.0, 48.0), "transverse": (56.0, 46.0)}

_PROBE_RADIUS_MM, _DEPTH_MM, _HALF_ANGLE = 55.0, 150.0, 0.55
_WALL_MM, _KIDNEY_DEPTH_MM, _TILT = 20.0, 72.0, 0.25


def us_phantom(
    view: Literal["coronal", "transverse"] | None = "coronal",
    seed: int = 0,
    size: tuple[int, int] = (480, 640),
) -> tuple[Array, Array, float]:
    """A uint8 frame, its label, and the millimetres in a pixel. Without a view it has no kidney.

    Consecutive seeds make a clip, in which the kidney moves with the breath.
    """
    rng = np.random.default_rng(seed)
    top, bottom = _PROBE_RADIUS_MM * cos(_HALF_ANGLE), _PROBE_RADIUS_MM + _DEPTH_MM
    mm_per_px = 1.08 * max((bottom - top) / size[0], 2 * bottom * sin(_HALF_ANGLE) / size[1])
    down, across = ((np.arange(n, dtype=np.float32) - (n - 1) / 2) * mm_per_px for n in size)
    down = down[:, None] + (top + bottom) / 2
    depth, angle = np.hypot(down, across) - _PROBE_RADIUS_MM, np.arctan2(across, down)
    fan = (depth > 0) & (depth < _DEPTH_MM) & (np.abs(angle) < _HALF_ANGLE)

    def grain(depth_mm: float, radians: float) -> Array:
        rows, columns = (
            (v / by).astype(int) % 256 for v, by in ((depth, depth_mm), (angle + 4, radians))
        )
        return np.asarray(rng.standard_normal((256, 256), np.float32)[rows, columns])

    echo = np.where(depth < _WALL_MM, 135 + 25 * grain(1.5, 0.3), 92 + 9 * grain(1.5, 0.07))
    label = np.zeros(size, np.uint8)
    if view:
        below = down - _PROBE_RADIUS_MM - _KIDNEY_DEPTH_MM
        radius = _radius(below, across - 5 * np.sin(seed / 10), AXES_MM[view])
        label[radius < 1], label[radius < 0.5] = Us.parenchyma, Us.central_complex
        echo[radius < 1.08] += 45
        echo[radius < 1] = 48
        echo = np.where(radius < 0.5, 130 + 28 * grain(2.5, 0.03), echo)
    echo *= (1 + 0.13 * grain(0.7, 0.009)) * (1.1 - 0.55 * depth / _DEPTH_MM)
    return (echo.clip(8, 255) * fan).astype(np.uint8), label, mm_per_px


def _radius(down_mm: Array, across_mm: Array, axes_mm: tuple[float, float]) -> Array:
    """1 on the outline of a slightly tilted ellipse."""
    along = across_mm * cos(_TILT) + down_mm * sin(_TILT)
    through = down_mm * cos(_TILT) - across_mm * sin(_TILT)
    return np.asarray(2 * np.hypot(along / axes_mm[0], through / axes_mm[1]))
