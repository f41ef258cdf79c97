"""Scans that take a moment to segment, and a cohort's progress seen from outside."""

import sqlite3
from contextlib import closing

from renal_core.phantom import Phantom


def small_scan(seed):
    """Four slices through a generated right kidney."""
    scan, _ = Phantom(seed, shape=(100, 64, 4), spacing_mm=(2.5, 2.5, 3)).render()
    return scan.crop((slice(2, 36), slice(30, 62), slice(None)))


def finished(table):
    """The row number of each finished job, which changes if it is ever written again."""
    try:
        with closing(sqlite3.connect(table.with_suffix(".progress"))) as journal:
            return dict(journal.execute("SELECT id, rowid FROM jobs WHERE outcomes IS NOT NULL"))
    except sqlite3.OperationalError:
        return {}
