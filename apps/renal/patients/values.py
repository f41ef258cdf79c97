"""Ages, heights, sexes and dates as people type them. What is unclear raises ValueError."""

import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta

from renal_core.measurements.mayo import HEIGHTS_M, OLDEST_YEARS

_NUMBER = re.compile(r"\+?(\d+(?:[.,]\d*)?(?:e[+-]?\d+)?)\s*([a-z\"]*)\.?")
_THREE_NUMBERS = re.compile(r"(\d{1,2})\s*[./-]\s*(\d{1,2})\s*[./-]\s*(\d{4}|\d{2})(?!\d)")
_YEAR_FIRST = re.compile(
    r"((?:19|20)\d\d)(?=\d{4}(?!\d)|[./-]\d\d?[./-])[./-]?(\d\d?)[./-]?(\d\d?)(?!\d)"
)
_EXCEL_EPOCH = date(1899, 12, 30)

_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "inch": 0.0254, "inches": 0.0254}
_YEARS = ("", "y", "yr", "yrs", "year", "years")
_SEXES = {
    **dict.fromkeys(("f", "female", "w", "woman"), "F"),
    **dict.fromkeys(("m", "male", "man"), "M"),
    **dict.fromkeys(("o", "other", "d", "diverse", "x"), "O"),
}


def age_years(text: str, unit: str) -> float:
    number, own_unit = _quantity(text)
    if (own_unit or unit) not in _YEARS or number > OLDEST_YEARS:
        raise ValueError(f"an age is a number of years, up to {OLDEST_YEARS}")
    return number


def height_m(text: str, unit: str) -> float:
    """Without a unit, up to 2.5 is in metres and from 100 in centimetres."""
    number, own_unit = _quantity(text)
    unit = own_unit or unit or ("m" if number <= 2.5 else "cm" if number >= 100 else "")
    if unit not in _METRES:
        raise ValueError("name the unit, as in '69 in', or in a table's header: 'height (in)'")
    if not HEIGHTS_M[0] <= number * _METRES[unit] <= HEIGHTS_M[1]:
        raise ValueError(f"nobody is {number:g} {unit} tall")
    return round(number * _METRES[unit], 4)


def sex(text: str) -> str:
    if text.lower() not in _SEXES:
        raise ValueError("write F, M or O, or female, male or other")
    return _SEXES[text.lower()]


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """What a column shows of its order, as 25/03/2024 does; None if it does not, or shows both."""
    pairs = [(int(m[1]), int(m[2])) for text in texts if (m := _THREE_NUMBERS.match(text))]
    orders = {first > 12 for first, second in pairs if max(first, second) > 12}
    return orders.pop() if len(orders) == 1 else None


def calendar_date(text: str, day_first: bool | None) -> date:
    from dateutil import parser

    if re.fullmatch(r"[2-6]\d{4}(\.\d+)?", text):
        return _EXCEL_EPOCH + timedelta(int(float(text)))
    if match := _THREE_NUMBERS.match(text):
        first, second = int(match[1]), int(match[2])
        if day_first is None and first != second:
            raise ValueError(
                "the day and month could be either way round; pass --date-order dmy or mdy, "
                "or write dates as 2024-03-25"
            )
        day, month = (first, second) if day_first else (second, first)
        return date(parser.parserinfo().convertyear(int(match[3])), month, day)
    if match := _YEAR_FIRST.match(text):
        return date(int(match[1]), int(match[2]), int(match[3]))
    # A part that the text leaves out would come from the default, so two defaults must agree.
    found: set[date] = {
        parser.parse(text, default=datetime(n, n, n), ignoretz=True).date() for n in (1, 3)
    }
    if len(found) > 1 or not re.search("[a-z]{3}", text.lower()):
        raise ValueError("a date needs its year, month and day, as in 2024-03-25")
    return found.pop()


def _quantity(text: str) -> tuple[float, str]:
    match = _NUMBER.fullmatch(text.lower())
    if not match:
        raise ValueError("it is not a number")
    return float(match[1].replace(",", ".")), match[2]
