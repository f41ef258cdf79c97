"""The cells of a CSV or Excel file, as text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from charset_normalizer import from_bytes

from renal_core.errors import TooLargeError, UnreadableError

MAX_BYTES = 100 << 20

#: A row's line number, and its cells.
Row = tuple[int, list[str]]


def readings(path: Path) -> Iterator[list[Row]]:
    """The ways to read a file: each sheet of a workbook, or text split at each usual separator."""
    _check_size(path.stat().st_size)
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise UnreadableError(f"{path.suffix} files are not read; save it as .xlsx or .csv")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        yield from _sheets(path)
        return
    decoded = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None:
        raise UnreadableError("it is not text; save it as CSV UTF-8 or as .xlsx")
    for separator in ",;\t|":
        text = io.StringIO(str(decoded).lstrip("\ufeff"), newline="")
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
        try:
            yield [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise UnreadableError(f"line {reader.line_num}: {error}") from error


def _sheets(path: Path) -> Iterator[list[Row]]:
    from openpyxl import load_workbook

    try:
        with ZipFile(path) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()))
        workbook = load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise UnreadableError(f"it is not an Excel workbook: {error}") from error
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()
        yield [(n, [_shown(cell) for cell in row]) for n, row in enumerate(sheet.iter_rows(), 1)]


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
