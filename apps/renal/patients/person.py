"""A patient's age and height, from options, DICOM or the datastore."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING, Any

from renal.patients import values
from renal_core.errors import RenalError
from renal_core.measurements.change import DAYS_A_YEAR
from renal_core.measurements.mayo import OLDEST_YEARS, Person

if TYPE_CHECKING:
    from renal.store.datastore import Datastore
    from renal.store.records import Scan

_IN_A_YEAR = {"": 1, "Y": 1, "M": 12, "W": DAYS_A_YEAR / 7, "D": DAYS_A_YEAR}

#: What anonymisers give to every patient alike.
_NO_ID = re.compile(r"anon(ym[a-z]*)?|unknown|none|removed|0+|\W*", re.IGNORECASE)


def typed_person(age: str | float | None, height: str | float | None) -> Person:
    """The height may be ``1.76``, ``176``, ``176 cm`` or ``69 in``. What is unclear is refused."""
    return Person(_typed("age", age, values.age_years), _typed("height", height, values.height_m))


def dicom_person(attributes: Any) -> Person:
    """From a dataset, or a dictionary by keyword. What is unclear counts as not known."""
    height_m = None
    # PatientSize is in metres, but people type centimetres into the scanner.
    with suppress(ValueError):
        height_m = values.height_m(_text(attributes, "PatientSize"), "")
    stated, exact = _stated_age(attributes), _age_by_dates(attributes)
    # Anonymisers shift or round dates, so they only refine the stated age.
    by_dates = stated is None or (exact is not None and int(exact) == stated)
    return Person(exact if by_dates else stated, height_m)


def stored_person(store: Datastore, scan: Scan) -> Person:
    """From the ``age`` and ``height`` in a scan's info, or else from its DICOM files."""
    noted = in_files = Person()
    with suppress(RenalError):
        noted = typed_person(scan.info.get("age"), scan.info.get("height"))
    with suppress(RenalError):
        in_files = dicom_person(store.backend.origin(scan).attributes)
    return noted | in_files


def patient_id(attributes: Any) -> str | None:
    """DICOM's, if it tells one patient from another."""
    text = str(attributes.get("PatientID") or "").strip()
    return None if _NO_ID.fullmatch(text) else text


def study_date(attributes: Any) -> date | None:
    return _day(attributes, "StudyDate")


def _typed(name: str, value: object, parse: Callable[[str, str], float]) -> float | None:
    if value is None or not (text := str(value).strip()):
        return None
    try:
        return parse(text, "")
    except ValueError as error:
        raise RenalError(f"the {name} {text!r}: {error}") from error


def _stated_age(attributes: Any) -> float | None:
    """Anonymisers write 000Y or 999Y for an age that they have removed."""
    match = re.fullmatch(r"(\d{1,3})\s*([YMWD]?)", _text(attributes, "PatientAge").upper())
    return _plausible(int(match[1]) / _IN_A_YEAR[match[2]]) if match else None


def _age_by_dates(attributes: Any) -> float | None:
    born, day = _day(attributes, "PatientBirthDate"), study_date(attributes)
    return _plausible((day - born).days / DAYS_A_YEAR) if born and day else None


def _plausible(years: float) -> float | None:
    return round(years, 2) if 0 < years <= OLDEST_YEARS else None


def _day(attributes: Any, keyword: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(_text(attributes, keyword))
    return None


def _text(attributes: Any, keyword: str) -> str:
    with suppress(ValueError):  # pydicom parses a value only now.
        return str(attributes.get(keyword) or "").strip()
    return ""
