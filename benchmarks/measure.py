"""Seconds to measure a full-size label and to make its report, on a generated scan."""

import argparse
import time

import numpy as np

from renal.reports.case import case_report
from renal_core.measurements.ct import measure_ct
from renal_core.phantom import Phantom


def full_size(slices, **contents):
    """A scan of 450 mm, and its label."""
    spacing_mm = 0.8, 0.8, 450 / slices
    return Phantom(shape=(512, 512, slices), spacing_mm=spacing_mm, **contents).render()


def timed(action, repeats=3):
    """The least seconds on the clock, and of processor time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter(), time.process_time()
        action()
        times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    return np.min(times, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slices", type=int, nargs="+", default=[300, 600])
    print(f"{'label':14} {'step':20} {'seconds':>8} {'CPU':>6}")
    for slices in parser.parse_args().slices:
        scan, label = full_size(slices, tumors=(("left", 40),), cysts=(("right", 20),))
        steps = {
            "measure": lambda: measure_ct(label, scan),  # noqa: B023
            "measure and report": lambda: case_report("phantom", label, scan, facts={}),  # noqa: B023
        }
        for name, step in steps.items():
            print("512×512×{:<6} {:20} {:8.2f} {:6.2f}".format(slices, name, *timed(step)))


if __name__ == "__main__":
    main()
