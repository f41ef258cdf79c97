"""The cells of a CSV or Excel file, as text."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from charset_normalizer import from_bytes

from renal_core.errors import RenalError, TooLargeError, UnreadableError

MAX_BYTES = 100 << 20
#: Excel has as many rows.
MAX_ROWS, MAX_CELLS = 1 << 20, 20_000_000
_SEPARATORS = ",;\t|"

# It would print each feature of a workbook that it passes over.
warnings.filterwarnings("ignore", module="openpyxl")

#: A row's line number, and its cells.
type Row = tuple[int, list[str]]


def readings(path: Path) -> Iterator[tuple[list[Row], int | None]]:
    """The ways to read a file: each sheet of a workbook, or text split at each usual separator.

    With each comes the number of the last line, if that has no end and so may have been cut.
    """
    if not path.stat().st_size:
        raise UnreadableError("the file is empty")
    _check_size(path.stat().st_size)
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise UnreadableError(f"{path.suffix} files are not read; save it as .xlsx or .csv")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        yield from ((rows, None) for rows in _sheets(path))
        return
    decoded = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None:
        raise UnreadableError("it is not text; save it as CSV UTF-8 or as .xlsx")
    text = str(decoded).lstrip("\ufeff")
    _check_count(max(map(text.count, "\r\n")), max(map(text.count, _SEPARATORS)))
    for separator in _SEPARATORS:
        rows = _split(text, separator)
        yield rows, rows[-1][0] if rows and not text.endswith(("\r", "\n")) else None


def _split(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        return [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise UnreadableError(f"line {reader.line_num}: {error}") from error


def _sheets(path: Path) -> Iterator[list[Row]]:
    from openpyxl import load_workbook

    try:
        with ZipFile(path) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()))
        workbook = load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        for sheet in workbook.worksheets:
            yield list(_rows(sheet))
    except RenalError:
        raise
    except Exception as error:  # openpyxl raises many kinds for a broken file.
        raise UnreadableError(f"it is cut short, or is not an Excel workbook: {error}") from error


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()
    cells = 0
    for line, row in enumerate(sheet.iter_rows(), 1):
        _check_count(line, cells := cells + len(row))
        if row:
            yield line, [_shown(cell) for cell in row]


def _shown(cell: Any) -> str:
    """What Excel shows: the number 7 in the format 000 is the id 007."""
    if isinstance(cell.value, date):
        return f"{cell.value:%Y-%m-%d}"
    if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value).strip()


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise TooLargeError(f"it holds {size >> 20} MB; the limit is {MAX_BYTES >> 20} MB")


def _check_count(rows: int, cells: int) -> None:
    if rows > MAX_ROWS or cells > MAX_CELLS:
        raise TooLargeError(f"the limits of a table are {MAX_ROWS:,} rows and {MAX_CELLS:,} cells")
