"""Teaches mr_kidney_liver polycystic mice with ``renal train``, and tests it on other animals.

The folder is AllTrainingImages of github.com/TLKline/AutoTKV_MouseMRI.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from renal.api import load_segmenter
from renal_core.agreement.overlap import dice
from renal_core.formats import nifti
from renal_core.models import MR_KIDNEY_LIVER as MODEL
from renal_scoring.uncertainty import uncertainty
from renal_trainers.registry import Registry


def animal(path):
    """Its strain and ear tag."""
    return re.search(r"(bl6|f1).*(tk\d+)", path.name.lower()).groups()


def label_of(path):
    return path.with_name(path.name.replace(".nii", "-label.nii"))


def judge(title, weights, paths):
    segmenter, rows = load_segmenter(MODEL.name, weights=weights), []
    for path in paths:
        result = segmenter(nifti.read(path))
        kidneys, truth = np.isin(result.label.array, (1, 2)), nifti.read(label_of(path)).array > 0
        rows.append((dice(kidneys, truth), uncertainty(result)))
    overlap, doubt = np.array(rows).T
    print(
        f"{title}: kidney Dice {overlap.mean():.3f} (lowest {overlap.min():.3f}) on {len(paths)} "
        f"scans; uncertainty {np.median(doubt):.2f} (lowest {doubt.min():.2f})"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", help="in place of the command's default")
    asked = parser.parse_args()
    scans = sorted(p for p in asked.folder.glob("*avw.nii.gz") if label_of(p).exists())
    kept_apart = sorted({animal(path) for path in scans})[::4]
    others = [path for path in scans if animal(path) in kept_apart]
    ill = [p for p in scans if p not in others and "_rc_" in p.name.lower()]
    judge("Shipped", None, others)
    with tempfile.TemporaryDirectory() as folder:
        studies, workspace = Path(folder, "studies"), Path(folder, "workspace")
        (studies / "labels/final").mkdir(parents=True)
        for index in np.random.default_rng(0).permutation(len(ill))[:20]:
            shutil.copy(ill[index], studies)
            shutil.copy(label_of(ill[index]), studies / "labels/final" / ill[index].name)
        began = time.perf_counter()
        command = [sys.executable, "-m", "renal", "train", "--model", MODEL.name]
        command += ["--studies", studies, "--workspace", workspace]
        subprocess.run(command + (["--steps", asked.steps] if asked.steps else []), check=True)
        print(f"renal train took {(time.perf_counter() - began) / 60:.1f} minutes")
        judge("Live model after it", Registry(workspace / "models", MODEL).path(), others)


if __name__ == "__main__":
    main()
