"""Finding the header of a patient table, reading its rows, and looking scans up in it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any
from unicodedata import normalize

from renal.patients import values
from renal.patients.sheets import Row, readings
from renal_core.errors import RenalError, UnreadableError, naming
from renal_core.formats.volumes import split_name
from renal_core.measurements.mayo import Person

#: For each field, its headers in lower case without spaces or signs, and what unit may follow.
_HEADERS = {
    "id": r"id|(?:scan|case|image)(?:id)?|file(?:name)?",
    "patient": r"(?:patient|subject)(?:id|no|number)?|mrn",
    "age": r"age(?:atscan)?(?:in)?(y|yrs?|years?|months?|days?)?",
    "height": r"(?:body|patient)?height(?:in)??(m|cm|mm|in|inch|inches|ft)?",
    "sex": r"sex|gender",
    "date": r"(?:scan|study|exam|visit|ct)?date(?:ofscan)?",
    "mr_date": r"mri?(?:scan)?date|dateofmri?",
}
_MISSING = {"", "-", "–", "—", ".", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"}
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average|median|sd):?", re.IGNORECASE)
_TITLE_ROWS = 30


@dataclass(frozen=True)
class Entry:
    id: str
    patient: str | None = None
    age_years: float | None = None
    height_m: float | None = None
    sex: str | None = None
    date: date | None = None
    other: dict[str, str] = field(default_factory=dict)
    """The remaining columns, as they were typed."""

    @property
    def person(self) -> Person:
        return Person(self.age_years, self.height_m)


class PatientTable:
    def __init__(self, entries: Sequence[Entry] = ()) -> None:
        self.entries = entries
        self._by_id: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            twins = self._by_id[_key(entry.id)]
            if entry not in twins:
                if any(twin.date == entry.date for twin in twins):
                    raise RenalError(f"the id {entry.id!r} has two different rows of the same date")
                twins.append(entry)

    def find(self, names: Iterable[str | None], day: date | None = None) -> Entry | None:
        """The row of the first name that has one. Among a patient's visits, the day decides."""
        for name in names:
            if rows := self._by_id.get(_key(name or "")):
                return next((row for row in rows if len(rows) == 1 or row.date == day), None)
        return None


def read_patients(path: Path, date_order: str | None = None) -> PatientTable:
    """``date_order`` is ``dmy`` or ``mdy``, for dates such as 01/02/2024."""
    with naming(path):
        for rows, unended in readings(path):
            # A line without a separator is a title or a footnote.
            rows = [(line, cells) for line, cells in rows if len(cells) > 1 and any(cells)]
            known = [len(_columns(cells)) for _, cells in rows[:_TITLE_ROWS]]
            if max(known, default=0) >= 2:
                header, *body = rows[known.index(max(known)) :]
                if rows[-1][0] == unended and len(rows[-1][1]) < len(header[1]):
                    raise UnreadableError(
                        f"it is cut short: line {unended} lacks cells, and its end"
                    )
                return PatientTable(_entries(header[1], body, date_order))
        raise UnreadableError(
            "found no header row with an id column and one of age, height, sex, date or patient"
        )


def _key(name: str) -> str:
    """Programs write the id 1001 as 1001.0 once its column has a gap."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", split_name(name.strip())[0].casefold())


def _columns(header: list[str]) -> dict[str, list[tuple[int, str]]]:
    """For each field that a row names, the place and unit of each column. Empty without an id."""
    found = defaultdict(list)
    for place, title in enumerate(header):
        for name, pattern in _HEADERS.items():
            if match := re.fullmatch(pattern, re.sub(r"[\W_]", "", title.lower())):
                found[name].append((place, "".join(match.groups(""))))
    return found if {"id", "patient"} & set(found) else {}


def _entries(header: list[str], body: list[Row], date_order: str | None) -> list[Entry]:
    columns = _columns(header)
    if mr_date := columns.pop("mr_date", None):
        columns.setdefault("date", mr_date)
    for name, found in columns.items():
        if len(found) > 1:
            titles = " and ".join(repr(header[place]) for place, _ in found)
            raise UnreadableError(f"{titles} could both be the {name}; rename one")
    if not body:
        raise UnreadableError("it has a header, but no rows")
    places = {name: found[0][0] for name, found in columns.items()}
    places.setdefault("id", places.get("patient", 0))
    body = [
        (line, cells + [""] * (len(header) - len(cells))) for line, cells in body if cells != header
    ]
    while len(body) > 1 and _SUMMARY.fullmatch(body[-1][1][0]):
        body.pop()
    dates = [cells[places["date"]] for _, cells in body if "date" in places]
    day_first = date_order == "dmy" if date_order else values.day_comes_first(dates)
    parsers: dict[str, Callable[[str], Any]] = {
        "patient": str,
        "age": lambda text: values.age_years(text, columns["age"][0][1]),
        "height": lambda text: values.height_m(text, columns["height"][0][1]),
        "sex": values.sex,
        "date": lambda text: values.calendar_date(text, day_first),
    }
    return [_entry(row, header, places, parsers) for row in body]


def _entry(
    row: Row, header: list[str], places: dict[str, int], parsers: dict[str, Callable[[str], Any]]
) -> Entry:
    line, cells = row
    if any(cells[len(header) :]):
        raise UnreadableError(f"line {line} has more cells than the header; is a comma unquoted?")
    if not cells[places["id"]]:
        raise UnreadableError(f"line {line} has no id; if it holds units, put them in the header")
    fields = []
    for name, parse in parsers.items():
        text = cells[places[name]] if name in places else ""
        text = text if name == "patient" else normalize("NFKC", text)
        try:
            fields.append(None if text.lower() in _MISSING else parse(text))
        except (ValueError, OverflowError) as error:
            raise UnreadableError(f"line {line}: the {name} {text!r}: {error}") from error
    other = {t: cells[n] for n, t in enumerate(header) if t and n not in places.values()}
    patient, age, height, sex, day = fields
    return Entry(cells[places["id"]], patient, age, height, sex, day, other)
