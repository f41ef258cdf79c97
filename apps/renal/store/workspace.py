"""The folder in which a site's label versions, scores, accounts and models are kept."""

import errno
import json
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from renal_core.errors import RenalError
from renal_core.files import remove_partials

FORMAT_VERSION = 1

_SCHEMA = Path(__file__).with_name("schema.sql")

#: SQLite's failures that are the disk's, and not the statement's.
_FULL = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE
_FAILING = (
    sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
)  # fmt: skip


class StorageError(OSError):
    """The database cannot be read or written. It says nothing about the scan in hand."""


class _Opened:
    """A thread's connection, closed as the thread ends and not at some later collection."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def __del__(self) -> None:
        self.connection.close()


class Workspace:
    """An SQLite database and the files that it names. Threads and processes may share it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._local = threading.local()
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            (version,) = self.rows("PRAGMA user_version")[0]
        except (OSError, sqlite3.Error) as error:
            raise RenalError(
                f"cannot open the workspace {path}: {error}; see --workspace"
            ) from error
        if version > FORMAT_VERSION:
            raise RenalError(
                f"the workspace {path} has format {version}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade Renal"
            )
        if not version:
            stamp = f"PRAGMA user_version = {FORMAT_VERSION}"
            self._connection.executescript(
                f"BEGIN IMMEDIATE; {_SCHEMA.read_text()} {stamp}; COMMIT"
            )

    def rows(self, query: str, *values: Any) -> list[sqlite3.Row]:
        """Run one statement. Outside a transaction, a change is durable when this returns."""
        try:
            return self._connection.execute(query, values).fetchall()
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0)
            if code in _FULL:
                raise StorageError(errno.ENOSPC, "the workspace's disk is full") from error
            if code & 0xFF in _FAILING:
                raise StorageError(errno.EIO, f"the workspace's database: {error}") from error
            raise

    def packed_rows(self, columns: str, source: str) -> list[list[Any]]:
        """Many rows of texts and whole numbers, in one step.

        Python's sqlite3 hands the interpreter to other threads at each row, so beside a busy
        thread a long answer would take seconds.
        """
        query = f"SELECT json_group_array(json_array({columns})) FROM {source}"
        return list(json.loads(self.rows(query)[0][0]))

    def set_label(self, version: int, **columns: Any) -> None:
        assignments = ", ".join(f"{name} = ?" for name in columns)
        self.rows(f"UPDATE labels SET {assignments} WHERE version = ?", *columns.values(), version)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make this thread's statements one change, which no other writer interleaves with."""
        if hasattr(self._local, "opened") and self._connection.in_transaction:
            yield
            return
        self.rows("BEGIN IMMEDIATE")
        try:
            yield
            self.rows("COMMIT")
        finally:
            self._connection.rollback()

    def folder(self, name: str) -> Path:
        (self.path / name).mkdir(exist_ok=True)
        return self.path / name

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder. It is in the workspace since it may hold patient data."""
        with tempfile.TemporaryDirectory(dir=self.folder("tmp")) as name:
            yield Path(name)

    def sweep(self) -> None:
        """Remove what a killed server left behind. Only a starting server may call this."""
        shutil.rmtree(self.path / "tmp", ignore_errors=True)
        # A run under training/ may be another process's, and is removed as a whole when it ends.
        for folder in (self.path, *self.path.glob("*/"), *self.path.glob("models/*/")):
            remove_partials(folder)

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "opened"):
            connection = sqlite3.connect(
                self.path / "renal.sqlite",
                timeout=30,
                isolation_level=None,
                check_same_thread=False,
            )
            connection.row_factory = sqlite3.Row
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
            self._local.opened = _Opened(connection)
        return self._local.opened.connection  # type: ignore[no-any-return]
