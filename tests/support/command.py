"""The ``renal`` command, run in the test's own process so that libraries load only once."""

import sys

from renal.cli import main


def run_renal(capsys, *arguments):
    """The exit status, and what went to standard output and to standard error."""
    saved, sys.argv = sys.argv, ["renal", *map(str, arguments)]
    try:
        main()
    except SystemExit as stop:
        return stop.code or 0, *capsys.readouterr()
    finally:
        sys.argv = saved
