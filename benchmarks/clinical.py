"""Measurements of the KiTS23 masks against the clinic's records, and between three readers."""

import argparse
import csv
from itertools import combinations
from pathlib import Path

import numpy as np

from renal.evaluation.label_sets import label_set
from renal.evaluation.study import ellipsoid_errors, evaluate
from renal_core.measurements.ct import measure_ct

QUANTITIES = (
    "kidney_volume_ml", "kidney_length_mm", "tumor_volume_ml", "tumor_diameter_mm",
    "nephrometry_total",
)  # fmt: skip


def auc(values, positive):
    values = np.array(values)
    return (np.sign(values[positive, None] - values[~positive]).mean() + 1) / 2


def masks(folder):
    with (folder / "cases.csv").open() as file:
        records = list(csv.DictReader(file))
    readers = label_set(str(folder), "kits", None).readers
    cases = [measure_ct(readers[record["case"]]("CT")[0]) for record in records]
    tumors = [case["lesions"][0] for case in cases]
    radical = np.array([record["procedure"].startswith("radical") for record in records])
    stated = np.array([10 * float(record["radiographic_size_cm"]) for record in records])
    axial = np.array([tumor["axial_diameter_mm"] for tumor in tumors])
    errors = list(ellipsoid_errors(cases))
    print(f"{len(cases)} cases, {radical.sum()} radical nephrectomies")
    print(f"Axial diameter from the radiologist's: median {np.median(abs(axial - stated)):.1f} mm")
    print(f"AUC of R.E.N.A.L.: {auc([x['nephrometry']['total'] for x in tumors], radical):.3f}")
    print(f"AUC of the diameter: {auc([x['diameter_mm'] for x in tumors], radical):.3f}")
    mean, sd = np.mean(errors), np.std(errors, ddof=1)
    print(f"Ellipsoid formula: {mean:+.0f} ± {sd:.0f} % in {len(errors)} kidneys without a tumour")


def readers(folder):
    for pair in combinations(sorted(folder.glob("reader_*")), 2):
        result = evaluate(*(label_set(str(path), "kits", None) for path in pair))
        print(f"\n{pair[0].name} against {pair[1].name}: {len(result['cases'])} cases")
        for name in ("kidney_and_masses", "tumor"):
            dice, surface = (result["regions"][name][x]["mean"] for x in ("dice", "surface_dice"))
            print(f"{name:20} Dice {dice:.3f}  surface Dice {surface:.3f}")
        for name in QUANTITIES:
            x = result["agreement"][name]
            error, icc = x["mean_absolute_error"], x["icc_2_1"]["value"]
            print(f"{name:20} n {x['n']}  mean error {error:.2f}  ICC(2,1) {icc:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with kits_masks and kits_readers")
    data = parser.parse_args().data
    masks(data / "kits_masks")
    readers(data / "kits_readers")
