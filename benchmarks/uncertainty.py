"""How well each kind of uncertainty ranks the KiTS slabs by 2 − kidney Dice − tumour Dice."""

import numpy as np
from scipy.stats import rankdata, spearmanr

from benchmarks.accuracy import cases, options
from renal_core.agreement.overlap import dice
from renal_core.labels import Ct
from renal_core.masks import pieces
from renal_scoring.uncertainty import uncertainty


def error(label, kidney, tumor):
    return 2 - dice(label > 0, kidney) - dice(label == Ct.tumor, tumor)


def mean_entropy(segmentation):
    p = np.concatenate([[0.5], *(crop.probability.ravel() for crop in segmentation.crops)])
    p = p.clip(1e-6, 1 - 1e-6)
    return float(-(p * np.log(p) + (1 - p) * np.log(1 - p)).mean())


def lesion_doubt(segmentation):
    """Of the least sure blob that may be a tumour."""
    sureness = [
        crop.probability[2][piece.box][piece.mask.array].mean()
        for crop in segmentation.crops
        for piece in pieces(crop.image.with_array(crop.probability[2] > 0.2))
        if piece.volume_ml > 0.3
    ]
    return 1 - min(sureness, default=0)


def learned(kinds, errors):
    """A ridge regression on the ranks of the other kinds, leaving out each scan in turn."""
    x, y = (ranks - ranks.mean(axis=0) for ranks in (rankdata(kinds, axis=0), rankdata(errors)))
    estimates = []
    for left_out in range(len(y)):
        a, b = np.delete(x, left_out, axis=0), np.delete(y, left_out)
        ridge = 0.1 * (a**2).sum(axis=0).mean() * np.eye(x.shape[1])
        estimates.append(x[left_out] @ np.linalg.solve(a.T @ a + ridge, a.T @ b))
    return estimates


def main():
    asked, segmenter = options(__doc__)
    rows, errors = [], []
    for _, scan, truth in cases(asked.data, "ct_kits_slabs", asked.validation):
        result = segmenter(scan)
        label = result.label.array
        mirrored = segmenter(scan.with_array(scan.array[::-1])).label.array[::-1]
        rows.append(
            {
                "expected Dice (ours)": uncertainty(result),
                "mirrored pass": error(label, mirrored > 0, mirrored == Ct.tumor),
                "lesion doubt": lesion_doubt(result),
                "mean entropy": mean_entropy(result),
            }
        )
        errors.append(error(label, truth > 0, truth == 2))
    kinds = {name: [row[name] for row in rows] for name in rows[0]}
    kinds["learned from those"] = learned(np.transpose(list(kinds.values())), errors)
    for name, values in kinds.items():
        print(f"{name:22} Spearman {spearmanr(values, errors)[0]:.2f}")


if __name__ == "__main__":
    main()
