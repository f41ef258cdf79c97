"""Whose label files these are, and of which days, from a command's options."""

from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path

from renal.label_input import name_of
from renal.patients.table import Entry, read_patients
from renal_core.errors import NotFoundError, RenalError


def entries_of(labels: Sequence[Path], table: Path | None, date_order: str | None) -> list[Entry]:
    """Each label's row, by its name or its folder's. Without a table, the rows are empty."""
    if table is None:
        return [Entry(name_of(path)) for path in labels]
    patients, entries = read_patients(table, date_order), []
    for path in labels:
        entry = patients.find([name_of(path), path.absolute().parent.name])
        if entry is None:
            raise NotFoundError(f"{table} does not have one row with the id {name_of(path)!r}")
        entries.append(entry)
    if len(names := {entry.patient for entry in entries if entry.patient}) > 1:
        raise RenalError(f"by {table}, these labels are of {len(names)} different patients")
    return entries


def days_of(entries: Sequence[Entry], dates: Sequence[datetime]) -> list[date]:
    days = [moment.date() for moment in dates] or [entry.date for entry in entries if entry.date]
    if len(entries) < 2 or len(days) != len(entries):
        raise RenalError(
            f"give two or more labels and a --date for each, or their dates in --patients; "
            f"got {len(entries)} and {len(days)}"
        )
    return days
