"""One patient's visits, and what changed between them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from itertools import pairwise

from renal_core.measurements import Figures
from renal_core.measurements.change import DAYS_A_YEAR, visit_change
from renal_core.measurements.mayo import OLDEST_YEARS, Person, person_in, with_mayo

_ADULT_YEARS = 18


@dataclass(frozen=True, eq=False)
class Visit:
    name: str
    day: date
    figures: Figures


def aged(person: Person, days: int) -> Person:
    """The same patient some days later or earlier. Only an adult's height stays as it is."""
    if person.age_years is None or not days:
        return person
    age = round(person.age_years + days / DAYS_A_YEAR, 2)
    is_adult = min(age, person.age_years) >= _ADULT_YEARS
    return Person(age if 0 <= age <= OLDEST_YEARS else None, person.height_m if is_adult else None)


def in_order(visits: Iterable[Visit]) -> list[Visit]:
    """By date. A visit without an age or a height takes it from the nearest that has one."""
    ordered = sorted(visits, key=lambda visit: visit.day)
    return [_completed(visit, ordered) for visit in ordered]


def changes_of(visits: list[Visit]) -> list[Figures]:
    """From each visit to the next, and with three or more from the first to the last."""
    pairs = [*pairwise(visits), *[(visits[0], visits[-1])] * (len(visits) > 2)] if visits else []
    return [
        {"from": str(before.day), "to": str(after.day)}
        | visit_change(before.figures, after.figures, (after.day - before.day).days)
        for before, after in pairs
    ]


def _completed(visit: Visit, visits: list[Visit]) -> Visit:
    person = person_in(visit.figures)
    for other in sorted(visits, key=lambda other: abs(other.day - visit.day)):
        person |= aged(person_in(other.figures), (visit.day - other.day).days)
    return replace(visit, figures=with_mayo(visit.figures, person))
