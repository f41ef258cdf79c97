"""Accuracy of ct_kidney_tumor on the public test splits, or on the held-out train patients."""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.stats import spearmanr

from renal_core.agreement.overlap import dice
from renal_core.formats import nifti
from renal_core.labels import Ct
from renal_core.masks import pieces
from renal_core.models import CT_KIDNEY_TUMOR as MODEL
from renal_core.weights import load_weights, shipped_path
from renal_infers.ct import CtSegmenter
from renal_scoring.uncertainty import uncertainty
from renal_trainers.public import is_validation


def cases(data, name, validation):
    """Each scan's name, voxels and reference label."""
    folder = data / name / ("train" if validation else "test")
    for path in sorted(folder.glob("*.nii.gz")):
        if not validation or is_validation(path):
            yield (
                path.name.split(".")[0],
                nifti.read(path),
                nifti.read(folder / "labels/final" / path.name).array,
            )


def kidney_errors(drawn, true):
    """1 − Dice, parted by where the wrong voxels lie. Both masks are on canonical axes."""
    square = np.ones((1, 3, 3), bool)
    edge = ndimage.binary_dilation(true, square) & ~ndimage.binary_erosion(true, square)
    lacking, surplus = true & ~drawn, drawn & ~true
    groups = lacking & edge, surplus & edge, lacking & ~edge, surplus & ~edge
    return [group.sum() / (drawn.sum() + true.sum()) for group in groups]


def kits(segmenter, scans):
    rows, errors, cysts = [], [], []
    for name, scan, truth in scans:
        result = segmenter(scan)
        label = result.label.array
        rows.append(
            (dice(label > 0, truth > 0), dice(label == Ct.tumor, truth == 2), uncertainty(result))
        )
        errors.append(
            kidney_errors(*(scan.with_array(x > 0).canonical().array for x in (label, truth)))
        )
        if (truth == 3).sum() * scan.voxel_ml >= 1:
            cysts.append(dice(label == Ct.cyst, truth == 3))
        line = "{:18} {:6.1f} mL: kidney {:.3f}, tumour {:.3f}, uncertainty {:.2f}"
        print(line.format(name, (truth == 2).sum() * scan.voxel_ml, *rows[-1]))
    if len(rows) > 1:
        kidney, tumor, doubt = np.array(rows).T
        print(f"Mean Dice of {len(rows)}: kidney {kidney.mean():.4f}, tumour {tumor.mean():.3f}")
        print(f"Median tumour Dice: {np.median(tumor):.3f}")
        print(f"Mean cyst Dice of the {len(cysts)} with 1 mL of cyst: {np.mean(cysts):.3f}")
        print(
            "Kidney error within a pixel of the outline: {:.4f} lacking, {:.4f} surplus; "
            "further off: {:.4f} lacking, {:.4f} surplus".format(*np.mean(errors, axis=0))
        )
        print(f"Spearman of uncertainty and error: {spearmanr(doubt, 2 - kidney - tumor)[0]:.2f}\n")


def btcv(segmenter, scans):
    """BTCV's kidneys hold their cysts, so each lesion counts with the nearer kidney."""
    rows = []
    for name, scan, truth in scans:
        label = segmenter(scan).label
        sided = label.array.copy()
        centres = {v: np.argwhere(sided == v).mean(axis=0) for v in (1, 2) if (sided == v).any()}
        for piece in pieces(label.with_array(sided > Ct.kidney_left)):
            at = np.array([part.start for part in piece.box])
            sided[piece.box][piece.mask.array] = min(
                centres, key=lambda v: np.linalg.norm(centres[v] - at)
            )
        tumors = [p.volume_ml for p in pieces(label.with_array(label.array == Ct.tumor))]
        for ours, theirs in ((Ct.kidney_right, 2), (Ct.kidney_left, 3)):
            a, b = sided == ours, truth == theirs
            rows.append((dice(a, b), 100 * (a.sum() / b.sum() - 1), max(tumors, default=0)))
            print(f"{name} {ours.name:12} Dice {rows[-1][0]:.3f}  volume {rows[-1][1]:+.1f} %")
    overlap, error, false = np.array(rows).T
    print(f"Mean Dice: right {overlap[::2].mean():.4f}, left {overlap[1::2].mean():.4f}")
    print(f"Mean volume error of {len(rows)} kidneys: {np.abs(error).mean():.1f} %")
    print(f"Largest false tumour: {false.max():.2f} mL\n")


def against_the_cpu(segmenter, on_cpu, scans):
    """The lowest Dice of any structure between the labels of two devices."""
    scores = []
    for _, scan, _ in scans:
        one, other = segmenter(scan).label.array, on_cpu(scan).label.array
        scores += [dice(one == value, other == value) for value in np.union1d(one, other)[1:]]
    print(f"Against the CPU's labels: mean Dice {np.mean(scores):.4f}, lowest {min(scores):.4f}")


def options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("--weights", type=Path, default=shipped_path(MODEL))
    parser.add_argument(
        "--validation", action="store_true", help="for weights made with --hold-out"
    )
    asked = parser.parse_args()
    return asked, CtSegmenter(load_weights(MODEL, asked.weights))


def main():
    asked, segmenter = options(__doc__)
    kits(segmenter, cases(asked.data, "ct_kits_slabs", asked.validation))
    btcv(segmenter, cases(asked.data, "ct_btcv", asked.validation))
    kits(segmenter, cases(asked.data, "ct_kits_whole", asked.validation))
    if segmenter.device != "cpu":
        on_cpu = CtSegmenter(load_weights(MODEL, asked.weights), device="cpu")
        against_the_cpu(segmenter, on_cpu, cases(asked.data, "ct_kits_slabs", asked.validation))


if __name__ == "__main__":
    main()
