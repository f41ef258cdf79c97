"""The Mayo imaging class of typical polycystic kidney disease (Irazabal et al., 2015)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from renal_core.errors import RenalError
from renal_core.measurements import Figures, is_truncated, rounded

CLASSES = ("1A", "1B", "1C", "1D", "1E")
LIMITS_PERCENT = (1.5, 3.0, 4.5, 6.0)
AGES = (15, 80)
HEIGHTS_M = (0.3, 2.5)
OLDEST_YEARS = 125

_BIRTH_ML_PER_M = 150.0

#: Less is an animal's, or comes from a voxel size in the wrong unit.
_LEAST_HUMAN_ML = 10.0


@dataclass(frozen=True)
class Person:
    """What is known of a patient on the day of a scan."""

    age_years: float | None = None
    height_m: float | None = None

    def __post_init__(self) -> None:
        if self.age_years is not None and not 0 <= self.age_years <= OLDEST_YEARS:
            raise RenalError(f"nobody is {self.age_years:g} years old")
        if self.height_m is not None and not HEIGHTS_M[0] <= self.height_m <= HEIGHTS_M[1]:
            raise RenalError(f"nobody is {self.height_m:g} m tall")

    def __or__(self, other: Person) -> Person:
        """What this one lacks comes from the other."""
        age_years = other.age_years if self.age_years is None else self.age_years
        return Person(age_years, self.height_m or other.height_m)


NOBODY = Person()


def person_in(figures: Figures) -> Person:
    return Person(figures.get("age_years"), figures.get("height_m"))


def growth_percent_per_year(total_ml: float, height_m: float, age_years: float) -> float:
    """The compound rate that leads from 150 mL/m at birth to this volume."""
    return 100 * float((total_ml / height_m / _BIRTH_ML_PER_M) ** (1 / age_years) - 1)


def volume_ml_per_m(growth_percent: float, age_years: float) -> float:
    """Where a rate leads by an age."""
    return float(_BIRTH_ML_PER_M * (1 + growth_percent / 100) ** age_years)


def mayo_class(
    total_ml: float | None, height_m: float | None, age_years: float | None
) -> str | None:
    """None outside ages 15 to 80. Whether the disease is typical is for a reader to decide."""
    if not (total_ml and height_m and age_years) or any(_objections(Person(age_years, height_m))):
        return None
    growth = growth_percent_per_year(total_ml, height_m, age_years)
    return CLASSES[sum(growth >= limit for limit in LIMITS_PERCENT)]


def with_mayo(figures: Figures, person: Person) -> Figures:
    """Measurements with the fields that need age and height. Those of pictures stay as they are."""
    if "total_kidney_volume_ml" not in figures:
        return figures
    total_ml, age, height = figures["total_kidney_volume_ml"], person.age_years, person.height_m
    reasons = [*_faults(figures), *_objections(person)]

    def by_height(ml: float | None, truncated: bool) -> float | None:
        return rounded(ml / height) if ml and height and not truncated else None

    added: Figures = {
        "age_years": age,
        "height_m": height,
        "height_adjusted_tkv_ml_per_m": by_height(total_ml, is_truncated(figures)),
        "mayo_class": None,
        "mayo_growth_percent_per_year": None,
        "mayo_reason": "; ".join(reasons) or None,
    }
    if age and height and not reasons:
        growth = rounded(growth_percent_per_year(total_ml, height, age))
        added |= {
            "mayo_class": mayo_class(total_ml, height, age),
            "mayo_growth_percent_per_year": growth,
        }
    if "liver" in figures:
        liver = figures["liver"]
        added["height_adjusted_liver_ml_per_m"] = liver and by_height(
            liver["volume_ml"], liver["truncated"]
        )
    return figures | added


def _faults(figures: Figures) -> Iterator[str]:
    missing = [side for side, kidney in figures["kidneys"].items() if not kidney]
    if missing:
        yield f"no {missing[0]} kidney was found" if len(missing) == 1 else "no kidney was found"
    elif figures["total_kidney_volume_ml"] < _LEAST_HUMAN_ML:
        yield "the kidneys are too small to be a person's"
    if is_truncated(figures):
        yield "the scan cuts off a kidney"


def _objections(person: Person) -> Iterator[str]:
    if person.age_years is None:
        yield "the age is not known"
    elif not AGES[0] <= person.age_years <= AGES[1]:
        yield f"the classes are for ages {AGES[0]} to {AGES[1]}, not {person.age_years:g}"
    if person.height_m is None:
        yield "the height is not known"
