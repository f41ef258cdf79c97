"""A B-mode frame and its label, simulated from a CT."""

from __future__ import annotations

import cv2
import numpy as np

from renal_core.volume import Array
from renal_trainers.us.anatomy import Body
from renal_trainers.us.probe import RAYS, Fan, random_section
from renal_trainers.us.textures import mix, noise, step
from renal_trainers.us.tissues import Tissues, random_tissues

#: Echoes are blurred as exp(dB / this): between amplitude, which is 8.7, and brightness.
_BLUR_DB = 10.0


def simulate(
    body: Body, rng: np.random.Generator, *, of_kidney: bool = True, rows: int = 128
) -> tuple[Array, Array]:
    """A uint8 frame and its label. A view of another organ may still catch part of a kidney."""
    while True:
        section = random_section(body, rng, of_kidney=of_kidney)
        fan, tissues = section.fan, random_tissues(section, rng)
        echo_db = _cluttered(tissues.echo_db - _loss_db(tissues, fan, rng), tissues, fan, rng)
        grey = _displayed(_received_db(echo_db, fan, rng), rng)
        if _can_be_outlined(grey, section.under_capsule_mm):
            break
    inside = [(tissues.label >= value).astype(np.float32) for value in (1, 2)]
    frame, kidney, centre = cv2.split(fan.scan_convert(cv2.merge([grey, *inside]), rows))
    return np.rint(frame).astype(np.uint8), (kidney > 0.5).astype(np.uint8) + (centre > 0.5)


def _can_be_outlined(grey: Array, under_capsule_mm: Array) -> bool:
    """Whether enough of any kidney's edge shows: the more, the more it fills the frame.

    A network that is asked for kidneys which cannot be seen finds them in every dark patch.
    """
    inner, outer = (np.abs(under_capsule_mm - at_mm) < 2.5 for at_mm in (4, -2))
    if not inner.any():
        return True
    within, around = (
        cv2.blur(grey * rim, (9, 9)) / (cv2.blur(rim.astype(np.float32), (9, 9)) + 1e-3)
        for rim in (inner, outer)
    )
    shown = np.mean((around > 1.15 * within + 3)[inner])
    return bool(shown > min(0.15 + 2.5 * np.mean(under_capsule_mm > 0), 0.6))


def _loss_db(tissues: Tissues, fan: Fan, rng: np.random.Generator) -> Array:
    """Attenuation that the scanner's depth gain leaves, shadows, and poor contact."""
    kidney = tissues.label > 0
    per_mm = tissues.barrier * rng.uniform(0.8, 4) - tissues.fluid * rng.uniform(0, 0.25)
    shadow = np.cumsum(per_mm - kidney * np.float32(rng.uniform(-0.08, 0.1)), 0) * fan.step_mm
    # A sonographer finds a window, so that little is in the way of the kidney.
    window = cv2.blur(kidney.any(axis=0)[None].astype(np.float32), (7, 1))
    ahead = (shadow * kidney).max(axis=0)
    shadow = np.maximum(shadow - window * ahead * rng.uniform(0.8, 1), np.minimum(shadow, 0))
    shadow = np.minimum(shadow, rng.uniform(12, 40))
    depth = fan.depths_mm / fan.depth_mm
    fading = rng.uniform(-2, 24) * depth ** rng.uniform(0.8, 2.5) + 1.5 * noise(rng, 12, 16)[:, :1]
    streaks = noise(rng, 40, 5) * rng.uniform(0.3, 2.5)
    return np.asarray(cv2.blur(shadow, (5, 3)) + fading + streaks + _contact_db(fan, rng))


def _contact_db(fan: Fan, rng: np.random.Generator) -> Array:
    """The sides of a fan are dimmer, or lift off the skin, and ribs cast bands."""
    across = np.linspace(-1, 1, RAYS, dtype=np.float32)
    loss: Array = rng.uniform(0, 7) * across**2
    for side in (-1, 1):
        if rng.random() < 0.25:
            loss += rng.uniform(6, 30) * step(side * across, rng.uniform(0.55, 0.95), 0.5)
    if rng.random() < 0.3:
        band = np.exp(-(((across - rng.uniform(-1, 1)) / rng.uniform(0.07, 0.25)) ** 2))
        loss = loss + rng.uniform(4, 16) * band * step(fan.depths_mm, rng.uniform(8, 30), 12)
    return loss


def _cluttered(echo_db: Array, tissues: Tissues, fan: Fan, rng: np.random.Generator) -> Array:
    """In most frames, stray echoes fill the shadows, and wash out what lies deep."""
    if rng.random() < 0.3:
        return echo_db
    kidney = tissues.label > 0
    depths_mm = fan.depths_mm[kidney.any(axis=1)]
    start_mm = rng.uniform(40, 120)
    if depths_mm.size:
        start_mm = float(depths_mm.max()) + rng.uniform(-12, 30)
    wavy_mm = fan.depths_mm + noise(rng, 14, 14) * rng.uniform(0, 14)
    washed = step(wavy_mm, start_mm, rng.uniform(25, 70)) * rng.uniform(0.7, 1)
    level_db = float(np.median(echo_db[kidney] if depths_mm.size else echo_db[:80]))
    clutter = level_db + rng.uniform(-6, 3) - (fan.depths_mm - start_mm) * rng.uniform(0.02, 0.14)
    clutter = clutter + noise(rng, 9, 12) * rng.uniform(0.3, 2) + noise(rng, 40, 5) * rng.random()
    clutter += noise(rng, 1.2, 2.2) * rng.uniform(0, 1) + noise(rng, 2, 6) * rng.uniform(0, 1.3)
    filled = np.maximum(echo_db, np.minimum(clutter, level_db) - rng.uniform(3, 16))
    return mix(mix(filled, echo_db, tissues.fluid.clip(0, 1)), clutter, washed)


def _received_db(echo_db: Array, fan: Fan, rng: np.random.Generator) -> Array:
    """With the beam's width, which grows with depth, haze, speckle and electronic noise."""
    depth = fan.depths_mm / fan.depth_mm
    echo = np.exp(echo_db / _BLUR_DB)
    near, far = (
        cv2.GaussianBlur(echo, (0, 0), rng.uniform(*width), sigmaY=rng.uniform(0.2, 0.6))
        for width in ((0.3, 0.9), (0.7, 2.2))
    )
    haze = cv2.blur(echo, (25, 15)) * rng.uniform(0, 0.3)
    reverberation = np.exp((rng.uniform(-22, 4) - fan.depths_mm * rng.uniform(0.1, 0.4)) / _BLUR_DB)
    floor = np.exp((rng.uniform(-28, -10) + rng.uniform(-4, 8) * depth) / _BLUR_DB)
    received = near + (far - near) * depth + haze + reverberation
    speckle = noise(rng, 0.4, rng.choice((0.5, 0.8, 1.2))) * rng.uniform(0.4, 1.7)
    return np.asarray(_BLUR_DB * np.log(received + floor) + speckle)


def _displayed(received_db: Array, rng: np.random.Generator) -> Array:
    """Gain, dynamic range and a grey curve."""
    low, high = np.percentile(received_db[::4, ::4], (15, 99.5))
    black = min(low - rng.uniform(1, 10), high - 18)
    level = np.maximum((received_db - float(black)) / float(high - black), 0)
    return np.asarray(np.minimum(level ** rng.uniform(1, 1.7) * rng.uniform(110, 240), 255))
