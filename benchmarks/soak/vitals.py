"""The memory, open files and threads of the server and its children, over time."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.soak.programs import Server

QUARTERS = 4


class Sample(NamedTuple):
    server_mb: float
    """Resident memory, without mapped files, which the kernel may drop at any time."""
    tree_mb: float
    files: float
    threads: float
    training: float
    """1 while a retraining is prepared or judged, and more while its processes run."""


#: How far a figure may rise from the second quarter to the last. The first is for warming up.
_SLACK = {"server_mb": lambda before: 0.1 * before, "files": lambda _: 12, "threads": lambda _: 8}


def sample_of(server: Server) -> Sample:
    rows = []
    for process in (psutil.Process(server.process.pid), *server.children()):
        with suppress(psutil.Error):
            memory = process.memory_info()
            own_mb = (memory.rss - memory.shared) / 1e6
            rows.append((own_mb, process.num_fds(), process.num_threads()))
    return Sample(rows[0][0], *np.sum(rows, axis=0), len(server.runs()) + len(rows) - 1)


def by_quarter(samples: list[Sample]) -> list[Sample]:
    """Medians between retrainings, but for the whole tree's memory, which is the peak."""
    quarters = []
    for part in np.array_split(np.array(samples), QUARTERS):
        calm = Sample(*np.median(part[part[:, -1] == part[:, -1].min()], axis=0))
        quarters.append(calm._replace(tree_mb=part[:, 1].max()))
    return quarters


def risen(quarters: list[Sample]) -> list[str]:
    before, after = quarters[1]._asdict(), quarters[-1]._asdict()
    return [
        f"{name} rose from {before[name]:.0f} to {after[name]:.0f}"
        for name, slack in _SLACK.items()
        if after[name] > before[name] + slack(before[name])
    ]
