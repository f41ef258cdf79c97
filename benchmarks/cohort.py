"""The memory of ``renal cohort`` over many tiny generated scans, killed once and resumed."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil

from renal_core.formats.volumes import write_volume
from tests.support.cohort import finished, small_scan


def watch(folder, until):
    """Run, printing the memory now and then, and kill -9 once this many scans are done."""
    table, shown = folder / "cohort.csv", -50
    process = psutil.Popen([sys.executable, "-m", "renal", "cohort", folder / "scans", "-o", table])
    before = len(finished(table))
    while process.poll() is None and (done := len(finished(table))) < until:
        if done >= max(shown + 50, before + 10):
            shown = done
            print(f"{done:5} scans done {process.memory_info().rss >> 20:6} MB", flush=True)
        time.sleep(0.5)
    if process.poll() is None:
        process.kill()
    process.wait()
    return finished(table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=500)
    count = parser.parse_args().scans
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_volume(small_scan(0), folder / "scan.nii.gz")
        (folder / "scans").mkdir()
        for number in range(count):
            os.link(folder / "scan.nii.gz", folder / "scans" / f"{number:04}.nii.gz")
        before = watch(folder, count // 10)
        print(f"Killed after {len(before)} scans")
        after = watch(folder, count + 1)
        print(f"Done twice: {len(before.items() - after.items())}")


if __name__ == "__main__":
    main()
