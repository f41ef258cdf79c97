"""The ``renal`` command, run many times in one child process with capped memory and CPU time."""

import json
import os
import resource
import subprocess
import sys
import time
import traceback
from functools import cache
from pathlib import Path

MEMORY_BYTES = 2 << 30
CPU_SECONDS = 30

#: Each thread's stack and buffers count towards the cap.
FEW_THREADS = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def cap_memory(pid):
    resource.prlimit(pid, resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))


class CappedRenal:
    """A context manager. What native libraries print is caught too."""

    def __init__(self, folder):
        self.temporary, self._errors = folder / "tmp", folder / "stderr"
        self.temporary.mkdir()
        self._child = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._child:
            self._child.communicate()

    def __call__(self, *arguments):
        """The exit status and standard error. A crash or a time-out gives a negative status."""
        self._errors.write_text("")
        if self._child is None or self._child.poll() is not None:
            self._start()
        print(json.dumps([*map(str, arguments)]), file=self._child.stdin, flush=True)
        answer = self._child.stdout.readline()
        status = int(answer) if answer else self._child.wait()
        return status, self._errors.read_text(errors="replace")

    def _start(self):
        with self._errors.open("a") as errors:
            self._child = subprocess.Popen(
                [sys.executable, "-m", __name__],
                cwd=Path(__file__).parents[2],
                env=os.environ | FEW_THREADS | {"TMPDIR": str(self.temporary)},
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True,
            )  # fmt: skip
        cap_memory(self._child.pid)


def _serve():
    import typer.main

    from renal.cli import main

    # Building the parser would take longer than most refusals.
    typer.main.get_command = cache(typer.main.get_command)
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for line in sys.stdin:
        sys.argv, start = ["renal", *json.loads(line)], time.process_time()
        _, most = resource.getrlimit(resource.RLIMIT_CPU)
        resource.setrlimit(resource.RLIMIT_CPU, (int(start) + CPU_SECONDS, most))
        try:
            main()
        except SystemExit as stop:
            status = stop.code or 0
        except Exception:
            status = 70
            traceback.print_exc(-3)
        print(status, file=answers, flush=True)


if __name__ == "__main__":
    _serve()
