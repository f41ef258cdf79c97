"""`renal segment` on a slide of 40,000 × 40,000 pixels, beside one fold of a 2D nnU-Net.

The slide is at 0.25 µm a pixel. It holds slanting cores, cut from a mosaic of a public tile.
The nnU-Net is timed as its network alone, with untrained weights, on a sample of its windows.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

from benchmarks.segment import alone

SIDE_UM, UM_PER_PX = 10_000, 0.25
CORE_UM = (7400, 900)

#: nnU-Net's window in µm, and the widths that its planner gives a window of that size.
WINDOW, WIDTHS = 512, (32, 64, 128, 256, 512, 512, 512, 512)


def make_slide(data, path, cores):
    """Gives the tissue's area, and the half-overlapping windows whose middle is in it."""
    import cv2
    import imagecodecs
    import numpy as np
    import tifffile

    from renal_trainers.pas.public import tiles
    from tests.support.slides import level_options

    images = [tile.image() for tile in tiles(data, "train") if tile.source == "hubmap"]
    tile = min(images, key=lambda image: (image[..., 1] > 200).mean())
    colours = np.pad(tile, [(0, SIDE_UM - n) for n in tile.shape[:2]] + [(0, 0)], "symmetric")
    mask = np.zeros((SIDE_UM, SIDE_UM), np.uint8)
    for place in np.linspace(0, SIDE_UM, cores + 2)[1:-1]:
        cv2.fillPoly(mask, [cv2.boxPoints(((SIDE_UM / 2, place), CORE_UM, 12)).astype(int)], 1)
    np.copyto(colours, 240, where=mask[..., None] == 0)

    def finest(step=int(256 * UM_PER_PX)):
        glass = imagecodecs.jpeg8_encode(np.full((256, 256, 3), 240, np.uint8))
        for y, x in product(range(0, SIDE_UM, step), repeat=2):
            box = np.s_[y : y + step, x : x + step]
            some = mask[box].any()
            yield imagecodecs.jpeg8_encode(cv2.resize(colours[box], (256, 256))) if some else glass

    side = round(SIDE_UM / UM_PER_PX)
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        file.write(finest(), shape=(side, side, 3), dtype="u1", **level_options(path, UM_PER_PX, 1))
        for shrink in (4, 16, 32):
            level = cv2.resize(colours, (side // shrink,) * 2, interpolation=cv2.INTER_AREA)
            file.write(level, **level_options(path, UM_PER_PX, shrink))
    return np.count_nonzero(mask) / 1e6, np.count_nonzero(mask[:: WINDOW // 2, :: WINDOW // 2])


def command(path):
    """Seconds, CPU seconds and peak MB, from the start of the process to the last file."""
    arguments = [sys.executable, "-m", "renal", "segment", path, "-o", path.parent / "out"]
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    start = time.perf_counter()
    child = os.posix_spawn(sys.executable, arguments, os.environ, file_actions=quiet)
    _, status, usage = os.wait4(child, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def nnunet(sample):
    """Seconds for each window, without mirroring."""
    import torch
    from monai.networks.nets import DynUNet

    strides = [1] + [2] * (len(WIDTHS) - 1)
    network = DynUNet(2, 3, 9, [3] * len(WIDTHS), strides, strides[1:], WIDTHS).eval()
    window = torch.rand(1, 3, WINDOW, WINDOW)
    with torch.inference_mode():
        network(window)
        start = time.perf_counter()
        for _ in range(sample):
            network(window)
    return (time.perf_counter() - start) / sample


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cores", type=int, default=3, help="of 6.7 mm² each")
    parser.add_argument("--windows", type=int, default=10, help="nnU-Net's sample; 0 for all")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "slide.svs")
        area_mm2, windows = alone(make_slide, asked.data, path, asked.cores)
        seconds, cpu, peak = command(path)
        figures = json.loads(Path(folder, "out", "slide.json").read_text())
    print(f"{area_mm2:.1f} mm² of tissue; {figures['tissue_area_mm2']:.1f} mm² found")
    print(f"Renal: {seconds:.1f} s, {cpu:.1f} CPU s, {peak:.0f} MB at most", flush=True)
    sample = asked.windows or windows
    peer = windows * alone(nnunet, sample)
    print(f"nnU-Net: {peer:.0f} s for {windows} windows, from a sample of {sample}")
    print(f"Renal is {peer / seconds:.1f}× faster.")


if __name__ == "__main__":
    main()
