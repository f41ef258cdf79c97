"""Times every feature through every interface, and prints Markdown tables as each group ends."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.speed.harness import Run, report

#: Each group's title, and its function in ``benchmarks.speed``.
GROUPS = {
    "peers": ("CT beside its peers", "peers:ct"),
    "ct": ("CT", "segmenting:ct"),
    "mr": ("MR", "segmenting:mr"),
    "ultrasound": ("Ultrasound", "ultrasound:frames"),
    "slides": ("Tiles and slides", "segmenting:slides"),
    "measuring": ("Measuring and reports", "measuring:labels"),
    "studies": ("Whole studies", "studies:commands"),
    "worklist": ("The worklist", "worklist:folders"),
    "archive": ("OHIF and an archive", "archive:viewer"),
    "retraining": ("Retraining", "studies:retraining"),
}
EXTRAS = {
    "slide-peer": ("Slides beside nnU-Net", "peers:slides"),
    "metrics-peer": ("Metrics beside MONAI's", "peers:metrics"),
    "datastore-peer": ("The datastore beside MONAI Label's", "archive:training_list"),
}


def main(arguments=None):
    known = GROUPS | EXTRAS
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public scans")
    parser.add_argument(
        "--only", nargs="+", choices=known, default=GROUPS, metavar="GROUP",
        help=f"of {', '.join(GROUPS)}; and, run only if named, {', '.join(EXTRAS)}",
    )  # fmt: skip
    parser.add_argument("--quick", action="store_true", help="small inputs, once: a check only")
    parser.add_argument("--inputs", type=Path, help="a folder that keeps the inputs for next time")
    asked = parser.parse_args(arguments)
    if not (asked.data / "ct_kits_whole").is_dir():
        parser.error(f"{asked.data} is not the folder of public scans")
    with tempfile.TemporaryDirectory() as temporary:
        inputs, passed = (asked.inputs or Path(temporary)).absolute(), True
        inputs.mkdir(parents=True, exist_ok=True)
        for name in asked.only:
            with tempfile.TemporaryDirectory(dir=inputs) as scratch:
                run = Run(asked.data.absolute(), inputs, Path(scratch), asked.quick)
                passed &= report(*known[name], run)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
