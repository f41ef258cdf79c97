"""A scan to its label and measurements, through each interface, beside system A's network.

The input is the public whole KiTS scan, resampled to each size with a scanner's noise added.
System A (Koukoutegos et al., 2024) is timed as its network alone, with untrained weights.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil

import renal
from renal_core.formats.volumes import read_volume, write_volume
from renal_core.resample import Lattice, resample
from renal_core.volume import Volume
from tests.support.server import serving

SIZES = ((512, 512, 60), (512, 512, 300), (512, 512, 900))
REPEATS = 3
INFER = "/infer/ct_kidney_tumor"


def make_scan(data, shape, path):
    """400 mm across and about 300 mm long, stored as a scanner's converter would."""
    source = read_volume(data / "ct_kits_whole/test/case_00000.nii.gz")
    view = source.canonical()
    step = np.array([view.shape[0] / shape[2], *(400 / 512 / view.spacing_mm[1:])])
    lattice = Lattice(
        (np.array(view.shape) - 1 - step * (np.array(shape[::-1]) - 1)) / 2, step, shape[::-1]
    )
    planes, rng = resample(view.array, lattice).astype(np.int16), np.random.default_rng(0)
    for plane in planes:
        plane[plane < -480] = -1000
        plane += rng.normal(0, 14, plane.shape).astype(np.int16)
    scan = Volume(planes.T, lattice.affine(view)[:, [2, 1, 0, 3]])
    write_volume(scan, path)
    return np.ceil(scan.spacing_mm * scan.shape / 1.5).astype(int).tolist()


def median_seconds(action, repeats=REPEATS):
    times = []
    for repeat in range(repeats):
        start = time.perf_counter()
        action(repeat)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_mb():
    (line,) = (x for x in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in x)
    return int(line.split()[1]) / 1024


def in_python(path):
    """Seconds once warm, seconds of reading alone, and peak MB above the loaded, idle process."""
    renal.segment(Volume(np.full((9, 9, 9), -1000), np.eye(4)))
    idle = psutil.Process().memory_info().rss / 2**20
    renal.segment(path)
    warm = median_seconds(lambda _: renal.segment(path).save(path.parent / "out", "warm"))
    return warm, median_seconds(lambda _: read_volume(path)), peak_mb() - idle


def cold(path):
    command = [sys.executable, "-m", "renal", "segment", path, "-o", path.parent / "out"]
    return median_seconds(lambda _: subprocess.run(command, check=True, capture_output=True))


def over_http(path):
    """Seconds for a stored scan that the server has not read yet, and for a click on it."""
    for repeat in range(REPEATS + 1):
        os.link(path, path.with_name(f"copy{repeat}.nii.gz"))
    with serving(path.parent) as server:

        def post(address, **params):
            fields = {"params": json.dumps(params | {"result_extension": ".nrrd"})}
            return server.http.post(address, data=fields).raise_for_status()

        figures = post(f"{INFER}?image=copy{REPEATS}&output=json").json()
        infer = median_seconds(lambda repeat: post(f"{INFER}?image=copy{repeat}"))
        lesion = read_volume(path).to_indices(np.array(figures["lesions"][0]["centre_ras_mm"]))
        address = f"{INFER}_clicks?image=copy{REPEATS - 1}"
        clicks = [np.add(lesion, (n, 0, 0)).tolist() for n in range(7)]
        return infer, median_seconds(lambda n: post(address, background=[clicks[n]]), len(clicks))


def system_a(shape):
    import torch
    from monai.inferers import sliding_window_inference
    from monai.networks.nets import UNet

    network = UNet(3, 1, 3, (16, 32, 64, 128, 256), (2, 2, 2, 2), num_res_units=2).eval()
    image = torch.rand(1, 1, *shape)
    with torch.inference_mode():
        network(image[..., :96, :96, :96])
        return median_seconds(lambda _: sliding_window_inference(image, 96, 1, network, 0.5), 1)


def alone(function, *arguments):
    """In a fresh process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    print("slices  read s  warm s  cold s  HTTP s  click s  MB above idle")
    for shape in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "scan.nii.gz")
            at_system_a = alone(make_scan, data, shape, path)
            warm, read, memory = alone(in_python, path)
            command, (http, click) = cold(path), over_http(path)
        times = "".join(f"{seconds:8.2f}" for seconds in (read, warm, command, http, click))
        print(f"{shape[2]:6}{times}{memory:10.0f}", flush=True)
        if shape == SIZES[1]:
            compared = at_system_a, warm, command
    peer = alone(system_a, compared[0])
    print(f"System A's network on the {SIZES[1][2]} slices at {compared[0]}: {peer:.1f} s")
    print(f"Renal is {peer / compared[1]:.1f}× faster warm, and {peer / compared[2]:.1f}× cold.")


if __name__ == "__main__":
    main()
