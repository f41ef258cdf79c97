"""Accuracy of mr_kidney_liver on the test CHAOS scans, and on simulations from test anatomy."""

import argparse
from pathlib import Path

import numpy as np

from renal_core.agreement.overlap import dice
from renal_core.labels import Mr
from renal_core.models import MR_KIDNEY_LIVER as MODEL
from renal_core.weights import load_weights, shipped_path
from renal_infers.mr import MrSegmenter
from renal_scoring.uncertainty import uncertainty
from renal_trainers.mr.anatomy import chaos_label, from_btcv, from_chaos
from renal_trainers.mr.public import SIZES_ML
from renal_trainers.mr.simulation import simulate
from renal_trainers.public import pairs


def scored(segmenter, scan, truth):
    """Dice, volume error and whether the range holds the truth, for each organ and for TKV."""
    result = segmenter(scan)
    ranges = segmenter.measure(result)["volume_ranges_ml"]
    parts = {label.name: [label] for label in Mr} | {"total_kidney": [1, 2]}
    rows = []
    for name, values in parts.items():
        ours, theirs = (np.isin(label.array, values) for label in (result.label, truth))
        low, high = ranges[name] or (0, 0)
        true_ml = theirs.sum() * truth.voxel_ml
        rows.append(
            (dice(ours, theirs), 100 * (ours.sum() / theirs.sum() - 1), low <= true_ml <= high)
        )
    cells = "  ".join(f"{overlap:.3f} {error:+5.1f} %" for overlap, error, _ in rows)
    print(f"{true_ml:5.0f} mL  {cells}  {uncertainty(result):.2f}", flush=True)
    return rows


def report(title, segmenter, scans):
    print(f"{title}\n     TKV  right          left           liver          TKV    uncertainty")
    overlap, error, held = np.array([scored(segmenter, *pair) for pair in scans]).T
    cells = "  ".join(
        f"{d.mean():.3f} {np.abs(e).mean():5.1f} %" for d, e in zip(overlap, error, strict=True)
    )
    print(f"    Mean  {cells}")
    print(f"TKV within 5 %: {np.sum(np.abs(error[3]) <= 5)} of {len(error[3])}")
    print(f"Ranges that hold the reference: {held[:3].sum():.0f} of {held[:3].size}\n")


def simulations(data, count, seed):
    rng = np.random.default_rng(seed)
    for folder, anatomy_of in (("ct_btcv", from_btcv), ("mr_chaos_t2", from_chaos)):
        for subject in pairs(data / folder / "test", hold_out=False):
            anatomy = anatomy_of(*subject)
            for share in (np.arange(count) + rng.random()) / count:
                size_ml = SIZES_ML[0] * (SIZES_ML[1] / SIZES_ML[0]) ** share
                yield simulate(anatomy, rng, coronal=True, kidney_ml=size_ml, pixel_mm=1.6)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--weights", type=Path, default=shipped_path(MODEL))
    parser.add_argument("--each", type=int, default=4, help="simulations of each test subject")
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    segmenter = MrSegmenter(load_weights(MODEL, asked.weights))
    real = pairs(asked.data / "mr_chaos_t2/test", hold_out=False)
    report("CHAOS", segmenter, ((scan, chaos_label(label)) for scan, label in real))
    if asked.each:
        scans = simulations(asked.data, asked.each, asked.seed)
        report("Simulated polycystic disease, coronal", segmenter, scans)


if __name__ == "__main__":
    main()
