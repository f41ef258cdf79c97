"""Accuracy of us_kidney on real frames: ``python -m benchmarks.ultrasound_accuracy FOLDER``.

The folder has Vitale et al.'s ``images/NAME.jpg`` and ``annotations/NAME.png``, in which the
kidney is yellow.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from renal_core.agreement.overlap import dice
from renal_core.measurements.ultrasound import section_of
from renal_core.models import US_KIDNEY as MODEL
from renal_core.volume import bounding_box
from renal_core.weights import load_weights, shipped_path
from renal_infers.sam import Prompt, load_sam
from renal_infers.ultrasound import UsSegmenter
from renal_trainers.public import pairs
from renal_trainers.us.anatomy import body_from
from renal_trainers.us.bmode import simulate

SIMULATED_EACH = 60


def annotated_frames(folder):
    """Each frame's name, its grey pixels, and the mask of its kidney, which may be empty."""
    for path in sorted((folder / "annotations").glob("*.png")):
        blue, green, red = cv2.split(cv2.imread(str(path)))
        frame = cv2.imread(str(folder / "images" / f"{path.stem}.jpg"), cv2.IMREAD_GRAYSCALE)
        yield path.stem, frame, (red > 200) & (green > 200) & (blue < 60)


def long_axis_error(drawn, kidney):
    """In per cent, since the frames have no calibration."""
    if not drawn.any():
        return np.nan
    return 100 * (section_of(drawn).long.length() / section_of(kidney).long.length() - 1)


def sam_dice(frame, kidney):
    rows, columns = bounding_box(kidney)
    box = columns.start, rows.start, columns.stop, rows.stop
    return dice(load_sam().mask(frame, Prompt(box)), kidney)


def summary(segmenter, frames):
    overlaps, false = [], []
    for frame, kidney in frames:
        drawn = segmenter.outline(frame)[0] > 0
        if kidney.any():
            overlaps.append(dice(drawn, kidney))
        else:
            false.append(drawn.any())
    print(
        f"Dice of {len(overlaps)}: mean {np.mean(overlaps):.3f}, median {np.median(overlaps):.3f}"
    )
    print(f"Outlined, of {len(false)} frames without a kidney: {sum(false)}")


def real(segmenter, folder, with_sam):
    frames, boxed = list(annotated_frames(folder)), []
    print("frame   Dice  confidence  long axis", "  SAM's Dice with a tight box" * with_sam)
    for name, frame, kidney in frames:
        if kidney.any():
            label, confidence = segmenter.outline(frame)
            overlap, error = dice(label > 0, kidney), long_axis_error(label, kidney)
            boxed += [sam_dice(frame, kidney)] if with_sam else []
            row = f"{name:6} {overlap:.3f} {confidence:11.2f} {error:+8.1f} %"
            print(row, *(f"{value:7.3f}" for value in boxed[-1:]), flush=True)
    summary(segmenter, [found[1:] for found in frames])
    if with_sam:
        print(f"SAM's mean Dice: {np.mean(boxed):.3f}")


def simulated(data):
    rng = np.random.default_rng(0)
    for pair in pairs(data / "ct_btcv/test", False):
        body = body_from(*pair)
        for index in range(SIMULATED_EACH):
            frame, label = simulate(body, rng, of_kidney=index % 3 > 0)
            yield frame, label > 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--weights", type=Path, default=shipped_path(MODEL))
    parser.add_argument("--sam", action="store_true", help="compare; it takes minutes on a CPU")
    parser.add_argument("--data", type=Path, help="also simulate frames from its test CT scans")
    asked = parser.parse_args()
    segmenter = UsSegmenter(load_weights(MODEL, asked.weights))
    real(segmenter, asked.folder, asked.sam)
    if asked.data:
        print("\nSimulated from the test CT scans")
        summary(segmenter, simulated(asked.data))


if __name__ == "__main__":
    main()
