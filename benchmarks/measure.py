"""Seconds to measure a full-size label and to make its report, on a generated scan."""

import argparse
import time

import numpy as np

from renal.measuring import measure_label
from renal.reports.case import case_report
from renal_core.phantom import Phantom
from renal_core.volume import Volume


def full_size(slices, **contents):
    """A scan of 450 mm, and its label."""
    spacing_mm = 0.8, 0.8, 450 / slices
    return Phantom(shape=(512, 512, slices), spacing_mm=spacing_mm, **contents).render()


def polycystic():
    """A coronal MR label with two kidneys of 5 L and a liver."""
    x, z, y = np.ogrid[-218:218:512j, 218:-218:512j, -105:105:70j]
    values = np.zeros((512, 512, 70), np.uint8, order="F")
    values[((x - 60) / 120) ** 2 + (y / 80) ** 2 + ((z - 140) / 50) ** 2 < 1] = 3
    for value, centre in ((1, 90), (2, -90)):
        values[((x - centre) / 90) ** 2 + (y / 85) ** 2 + ((z + 30) / 160) ** 2 < 1] = value
    affine = np.diag([0.85, -0.85, 3, 1])[[0, 2, 1, 3]]
    return Volume(values, affine, "MR")


def timed(action, repeats=3):
    """The least seconds on the clock, and of processor time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter(), time.process_time()
        action()
        times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    return np.min(times, axis=0)


def show(title, label, scan):
    steps = {
        "measure": lambda: measure_label(label, scan),
        "measure and report": lambda: case_report(
            "phantom", label, scan, measure_label(label, scan), facts={}
        ),
    }
    for name, step in steps.items():
        print("{:14} {:20} {:8.2f} {:6.2f}".format(title, name, *timed(step)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slices", type=int, nargs="+", default=[300, 600])
    print(f"{'label':14} {'step':20} {'seconds':>8} {'CPU':>6}")
    for slices in parser.parse_args().slices:
        scan, label = full_size(slices, tumors=(("left", 40),), cysts=(("right", 20),))
        show(f"512×512×{slices}", label, scan)
    show("MR, 2 × 5 L", polycystic(), None)


if __name__ == "__main__":
    main()
