"""python -m benchmarks.soak [--minutes 20]

Eight simulated annotators label generated CT from a private Orthanc, while scans are scored and
the model is retrained on a schedule. Orthanc is stopped and killed, and its disk and the server's
are filled. Then the server is killed during a save and during training. The exit status is 1 if
a label is lost, an answer is wrong, memory climbs or a temporary file is left.

The disks are two small tmpfs in a private mount namespace, so it needs Linux and `unshare`.
"""

import argparse
import os
import signal
import sys
import tempfile
from pathlib import Path

from benchmarks.soak.run import soak

_BREACHES_SHOWN = 10


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="under 10, memory is not warm")
    parser.add_argument("--unshared", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.unshared:
        again = [sys.executable, "-m", "benchmarks.soak", *sys.argv[1:], "--unshared"]
        os.execvp("unshare", ["unshare", "--map-root-user", "--mount", *again])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="renal-soak-") as folder:
        findings = soak(Path(folder), options.minutes)
    for finding in findings:
        print(f"{finding.subject:<36}{finding.figure}{'  BREACH' * bool(finding.breaches)}")
    for finding in findings:
        for breach in finding.breaches[:_BREACHES_SHOWN]:
            print(f"{finding.subject}: {breach}")
    return int(any(finding.breaches for finding in findings))


if __name__ == "__main__":
    sys.exit(main())
