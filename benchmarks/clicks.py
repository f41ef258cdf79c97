"""Tumour Dice on the KiTS slabs after simulated clicks, each at the heart of the largest error."""

import numpy as np
from scipy.ndimage import distance_transform_edt

from benchmarks.accuracy import cases, options
from renal_core.agreement.overlap import dice
from renal_core.labels import Ct
from renal_infers.clicks import Click, correct

CLICKS = 3


def next_click(label, truth):
    """At the wrong voxel that is furthest from any right one, or None if there is none."""
    drawn = label.array == Ct.tumor
    missed, extra = (
        distance_transform_edt(np.pad(wrong, 1), label.spacing_mm)[1:-1, 1:-1, 1:-1]
        for wrong in (truth & ~drawn, drawn & ~truth)
    )
    depth = np.maximum(missed, extra)
    voxel = np.unravel_index(depth.argmax(), depth.shape)
    return Click(voxel, Ct.tumor, bool(truth[voxel])) if depth.any() else None


def main():
    asked, segmenter = options(__doc__)
    rows = []
    for name, scan, reference in cases(asked.data, "ct_kits_slabs", asked.validation):
        label, truth, clicks = segmenter(scan).label, reference == 2, []
        rows.append([dice(label.array == Ct.tumor, truth)])
        for _ in range(CLICKS):
            if click := next_click(label, truth):
                clicks.append(click)
                correct(segmenter, scan, label, clicks)
            rows[-1].append(dice(label.array == Ct.tumor, truth))
        print(
            f"{name:18}",
            *(f"{value:.3f}" for value in rows[-1]),
            *("-+"[c.positive] for c in clicks),
        )
    print(f"{f'mean of {len(rows)}':18}", *(f"{value:.3f}" for value in np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
