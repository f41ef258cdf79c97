"""What a cohort's runs have finished, kept beside the table so that a run can be resumed."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from renal.cohort.jobs import Job
from renal.cohort.work import Outcome
from renal_core.errors import ConflictError, UnreadableError

FORMAT_VERSION = 1

_SCHEMA = f"""
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE IF NOT EXISTS jobs (
    id TEXT PRIMARY KEY,
    key TEXT NOT NULL,        -- The job's files, model and settings. Another key is other work.
    starts INTEGER NOT NULL,  -- How often it began without coming to an end.
    outcomes TEXT             -- JSON: for each scan, its measurements and its error.
)"""


class Journal:
    """Threads may share one."""

    def __init__(self, connection: sqlite3.Connection, settings: str) -> None:
        self._connection, self._settings, self._lock = connection, settings, threading.Lock()

    def start(self, job: Job) -> None:
        self._put(job, self.starts(job) + 1, None)

    def finish(self, job: Job, outcomes: list[Outcome]) -> None:
        self._put(job, 0, json.dumps([(each.figures, each.error) for each in outcomes]))

    def starts(self, job: Job) -> int:
        return int(self._get(job)[0])

    def outcomes(self, job: Job) -> list[Outcome] | None:
        text = self._get(job)[1]
        return None if text is None else [Outcome(*each) for each in json.loads(text)]

    def _get(self, job: Job) -> Any:
        query = "SELECT starts, outcomes FROM jobs WHERE id = ? AND key = ?"
        with self._lock:
            return self._connection.execute(query, self._identity(job)).fetchone() or (0, None)

    def _put(self, job: Job, starts: int, outcomes: str | None) -> None:
        query = "INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?)"
        with self._lock:
            self._connection.execute(query, (*self._identity(job), starts, outcomes))

    def _identity(self, job: Job) -> tuple[str, str]:
        return json.dumps(job.id), f"{job.fingerprint} {self._settings}"


@contextmanager
def open_journal(table: Path, settings: str) -> Iterator[Journal]:
    """Work counts as done only if it was done with the same ``settings``."""
    path = table.with_name(f"{table.stem}.progress")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path.with_name(f".{path.name}.lock")).acquire(timeout=0)
    except Timeout as error:
        raise ConflictError(f"another run is working on {table}") from error
    with lock, closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as db:
        try:
            if db.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                raise UnreadableError(f"{path} is from a later release; upgrade, or delete it")
            db.executescript(_SCHEMA)
        except sqlite3.DatabaseError as error:
            raise UnreadableError(f"cannot use {path}: {error}; delete it to start anew") from error
        yield Journal(db, settings)
