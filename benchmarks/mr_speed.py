"""Warm time to read, segment, measure and save MR scans of several sizes."""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

import renal
from renal_core.formats.volumes import write_volume
from renal_core.volume import Volume
from renal_trainers.mr.anatomy import from_btcv
from renal_trainers.mr.simulation import simulate
from renal_trainers.public import pairs


def scans(data):
    yield "CHAOS, axial", next(pairs(data / "mr_chaos_t2/test", hold_out=False))[0]
    anatomy = from_btcv(*next(pairs(data / "ct_btcv/test", hold_out=False)))
    for size_ml, pixel_mm in ((1200, 1.5), (4500, 0.86)):
        rng = np.random.default_rng(0)
        scan, _ = simulate(anatomy, rng, coronal=True, kidney_ml=size_ml, pixel_mm=pixel_mm)
        stored = (scan.array * (1000 / scan.array.max())).astype(np.int16)
        yield f"Simulated, coronal, 2 × {size_ml} mL", Volume(stored, scan.affine)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    with tempfile.TemporaryDirectory() as folder:
        for name, scan in scans(parser.parse_args().data):
            write_volume(scan, Path(folder, "scan.nii.gz"))
            seconds = []
            for _ in range(4):
                began = time.perf_counter()
                renal.segment(Path(folder, "scan.nii.gz")).save(folder, "label")
                seconds.append(time.perf_counter() - began)
            print(f"{name:36} {' × '.join(map(str, scan.shape)):16} {median(seconds[1:]):.2f} s")


if __name__ == "__main__":
    main()
