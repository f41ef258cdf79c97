"""Writing a cohort's rows as CSV or Parquet."""

import csv
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from renal.cohort.rows import COLUMNS, Row
from renal_core.errors import ConflictError, RenalError
from renal_core.files import replacing

type Columns = dict[str, type]


def check_table_path(path: Path) -> None:
    """Refuse, before any work, a table that cannot be written or that is not one of ours."""
    if path.suffix.lower() not in _WRITERS:
        raise RenalError(f"the table's name must end in .csv or .parquet, unlike {path.name}")
    if path.exists() and b"mayo_class_if_typical" not in path.read_bytes():
        raise ConflictError(f"{path} exists and is not a cohort's table; choose another name")


def write_table(rows: Sequence[Row], path: Path) -> None:
    columns = COLUMNS | {name: str for row in rows for name in row if name not in COLUMNS}
    with replacing(path) as partial:
        _WRITERS[path.suffix.lower()](rows, columns, partial)


def _write_csv(rows: Sequence[Row], columns: Columns, path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(map(_inert, columns))
        writer.writerows([_inert(row.get(name)) for name in columns] for row in rows)


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula. A typed number is not one."""
    if not isinstance(value, str) or not value.lstrip().startswith(("=", "+", "-", "@")):
        return value
    return value if value[0] == "-" and value[1:].replace(".", "", 1).isdecimal() else f"'{value}"


def _write_parquet(rows: Sequence[Row], columns: Columns, path: Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    kinds = {str: pa.string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_()}
    kinds[date] = pa.date32()
    schema = pa.schema({name: kinds[kind] for name, kind in columns.items()})
    parquet.write_table(pa.Table.from_pylist(list(rows), schema), path)


_WRITERS: dict[str, Callable[[Sequence[Row], Columns, Path], None]] = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
}
