"""Starting the retrainings that are due, one after another."""

import threading
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from renal.learning.retraining import Retraining
from renal.server.jobs import Jobs
from renal_core.errors import BusyError


class DueTraining:
    """A model is due if its run was interrupted, or after enough new labels.

    Once the schedule has called for it, one label is enough, until a run has ended without error.
    """

    def __init__(
        self, retrainings: Mapping[str, Retraining], jobs: Jobs, enough: int | None
    ) -> None:
        self._jobs, self._enough = jobs, enough
        self._queue = deque(retrainings.values())
        self._called: set[Retraining] = set()
        self._lock = threading.Lock()

    def call_all(self) -> None:
        with self._lock:
            self._called.update(self._queue)

    def start_next(self) -> None:
        if self._jobs.resting:
            return
        with self._lock:
            due = next(filter(self._is_due, self._queue), None)
            if due is None:
                self._called.clear()
                return
            # One that keeps failing must not keep the others waiting.
            self._queue.remove(due)
            self._queue.append(due)
        with suppress(BusyError):
            self._jobs.start({"model": due.model.name}, partial(self._run, due))

    def _is_due(self, retraining: Retraining) -> bool:
        enough = 1 if retraining in self._called else self._enough
        return retraining.interrupted() or bool(enough and retraining.new_labels() >= enough)

    def _run(self, retraining: Retraining, stop: threading.Event) -> dict[str, Any]:
        event = retraining(stop=stop)
        self._called.discard(retraining)
        return event
