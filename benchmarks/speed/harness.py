"""The one way to time, and the tables that come of it."""

import compileall
import io
import os
import pkgutil
import statistics
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from itertools import groupby
from multiprocessing import get_context
from pathlib import Path
from uuid import uuid4

#: An action is repeated this often, or until it has taken this long in all.
MOST_RUNS, ENOUGH_SECONDS = 5, 1.0

FAILED = "failed"

_PACKAGES = ("renal", "renal_core", "renal_infers", "renal_scoring", "renal_trainers")
_COLUMNS = ("Job", "Input", "Python", "Command", "HTTP", "Browser", "Peak MB")


def timed(action, runs=MOST_RUNS, enough_seconds=ENOUGH_SECONDS):
    """The median of the seconds on the clock."""
    times = []
    while len(times) < runs and sum(times) < enough_seconds:
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


@dataclass(frozen=True)
class Once:
    """An action that cannot be repeated, or takes too long for it."""

    action: Callable


@dataclass(frozen=True)
class Run:
    """Of one group."""

    data: Path
    inputs: Path
    """Shared with the other groups."""
    scratch: Path
    quick: bool
    _warm: set = field(default_factory=set)

    def sizes(self, small, *large):
        return [small] if self.quick else [small, *large]

    def fresh(self):
        """A path that nothing has used."""
        return self.scratch / uuid4().hex

    def row(self, job, given, *, python=None, command=None, http=None, browser=None):
        """Time a job through each interface that it has.

        ``command`` lists the arguments of ``renal``; a function among them is called for each run.
        A warm interface does a job once untimed, the first time that it meets it.
        """
        row, peaks_mb = {"Job": job, "Input": given}, []
        for name, action in {"Python": python, "HTTP": http, "Browser": browser}.items():
            if action:
                row[name] = self._cell(action, warm_up=(job, name) not in self._warm)
                self._warm.add((job, name))
        if command:
            launch = _launcher()

            def cold():
                arguments = [str(x() if callable(x) else x) for x in command]
                peaks_mb.append(launch.submit(_renal, arguments).result())

            row["Command"] = self._cell(cold, warm_up=False)
            row["Peak MB"] = max(peaks_mb, default=None)
        return {name: row[name] for name in _COLUMNS if name in row}

    def _cell(self, action, *, warm_up):
        try:
            if isinstance(action, Once):
                return timed(action.action, 1)
            if warm_up and not self.quick:
                action()
            return timed(action, 1 if self.quick else MOST_RUNS)
        except Exception:
            traceback.print_exc()
            return FAILED


def report(title, function, run):
    """Run a group and print what it gave, even if it fails. False if anything did."""
    items, start, chatter = [], time.perf_counter(), io.StringIO()
    try:
        with redirect_stdout(chatter):
            for item in group_named(function)(run):
                items.append(item)
    except Exception:
        traceback.print_exc()
        items.append({"The rest of this group": FAILED})
    passed = not any(FAILED in item.values() for item in items if isinstance(item, dict))
    print(f"## {title}\n\n{markdown(items)}\n", flush=True)
    details = "" if passed else chatter.getvalue()
    print(f"{details}({title} took {time.perf_counter() - start:.0f} s)\n", file=sys.stderr)
    return passed


def group_named(function):
    """Imported only now, so that one group's missing library does not stop the others."""
    return pkgutil.resolve_name(f"benchmarks.speed.{function}")


def markdown(items):
    """Rows that follow each other and start with the same column make a table."""
    runs = groupby(items, lambda item: next(iter(item)) if isinstance(item, dict) else None)
    return "\n\n".join(_table(list(own)) if first else " ".join(own) for first, own in runs)


def alone(function, *arguments):
    """In a process of its own, so that its libraries and their threads leave with it."""
    with _process() as process:
        return process.submit(function, *arguments).result()


def _table(rows):
    names = list(dict.fromkeys(name for row in rows for name in row))
    if set(names) <= set(_COLUMNS):
        names.sort(key=_COLUMNS.index)
    lines = [names, *([_text(row.get(name)) for name in names] for row in rows)]
    head, *body = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([head, "|" + "---|" * len(names), *body])


def _text(value):
    if isinstance(value, float):
        return f"{value:.{3 if value < 0.1 else 2 if value < 10 else 1}f}"
    return "" if value is None else str(value)


def _process():
    """What it prints goes to standard error."""
    return ProcessPoolExecutor(1, get_context("spawn"), os.dup2, (2, 1))


@cache
def _launcher():
    """Commands start from a small process, since a child's peak memory begins at its parent's."""
    for package in _PACKAGES:  # As installing them would.
        compileall.compile_dir(Path(find_spec(package).origin).parent, quiet=2)
    process = _process()
    process.submit(markdown, []).result()
    return process


def _renal(arguments):
    """Its peak memory in MB."""
    command = [sys.executable, "-m", "renal", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as child:
        said = child.stdout.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"renal {' '.join(arguments)}: {said[-2000:]}")
    return usage.ru_maxrss // 1024
