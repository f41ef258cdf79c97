"""Kidney Dice of SAM's prompts on real ultrasound: ``python -m benchmarks.sam FOLDER``.

The folder has Vitale et al.'s ``images/NAME.jpg`` and ``annotations/NAME.png``, in which the
kidney is yellow. Prompts come from the annotation, as those of a careful user would.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.ndimage import distance_transform_edt

from benchmarks.ultrasound_accuracy import annotated_frames
from renal.prompting import prompt
from renal_core.agreement.overlap import dice
from renal_core.volume import bounding_box, grow_box

LOOSE_PX = 10


def prompts(kidney):
    for margin in (0, LOOSE_PX):
        rows, columns = grow_box(bounding_box(kidney), margin, kidney.shape)
        yield {"box": (columns.start, rows.start, columns.stop, rows.stop)}
    row, column = np.unravel_index(distance_transform_edt(kidney).argmax(), kidney.shape)
    yield {"inside": [(column, row)]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", help="A folder, or a name on Hugging Face.")
    asked, rows = parser.parse_args(), []
    print(f"{'':10} {'tight box':>10} {'loose box':>10} {'one click':>10}")
    for name, frame, kidney in annotated_frames(asked.folder):
        if not kidney.any():
            continue
        masks = (prompt(frame, model=asked.model, **given) for given in prompts(kidney))
        rows.append([dice(mask, kidney) for mask in masks])
        print(f"{name:10}", *(f"{value:10.3f}" for value in rows[-1]), flush=True)
    print(f"{f'mean of {len(rows)}':10}", *(f"{value:10.3f}" for value in np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
