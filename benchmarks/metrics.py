"""Overlap and surface metrics of a full-size generated label, beside MONAI's."""

import argparse
import warnings

import numpy as np
import torch
from monai import metrics

from benchmarks.measure import full_size, timed
from renal.evaluation.case import REGIONS, region_scores
from renal_core.labels import Ct

REGION = "kidney_and_masses"


def with_monai(predicted, reference):
    pair = [torch.from_numpy(label.array[None, None] > 0) for label in (predicted, reference)]
    options = {"include_background": True, "spacing": predicted.spacing_mm.tolist()}
    scores = {
        "dice": metrics.compute_dice(*pair),
        "mean_surface_distance_mm": metrics.compute_average_surface_distance(
            *pair, symmetric=True, **options
        ),
        "hausdorff95_mm": metrics.compute_hausdorff_distance(*pair, percentile=95, **options),
        "surface_dice": metrics.compute_surface_dice(
            *pair, [REGIONS[REGION][2]], use_subvoxels=True, **options
        ),
    }
    return {name: score.item() for name, score in scores.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slices", type=int, default=300)
    warnings.simplefilter("ignore")
    _, reference = full_size(parser.parse_args().slices, tumors=(("left", 40),))
    # The prediction is out by two voxels in the plane and by a slice, and misses the tumour.
    moved = np.roll(reference.array, (2, 1), axis=(0, 2))
    predicted = reference.with_array(np.where(moved == Ct.tumor, 0, moved))
    ours, theirs = {}, {}
    own = timed(lambda: ours.update(region_scores(predicted, reference, *REGIONS[REGION])), 2)
    monai = timed(lambda: theirs.update(with_monai(predicted, reference)), 1)
    print(f"{'':26} {'Renal':>9} {'MONAI':>9}")
    for name, value in theirs.items():
        print(f"{name:26} {ours[name]:9.4f} {value:9.4f}")
    for name, a, b in zip(("seconds", "CPU seconds"), own, monai, strict=True):
        print(f"{name:26} {a:9.2f} {b:9.2f}   {b / a:.1f}×")


if __name__ == "__main__":
    main()
