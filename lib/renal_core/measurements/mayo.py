"""The Mayo imaging class of typical polycystic kidney disease (Irazabal et al., 2015)."""

from __future__ import annotations

CLASSES = ("1A", "1B", "1C", "1D", "1E")

_BIRTH_ML_PER_M = 150.0
_LIMITS_PERCENT = (1.5, 3.0, 4.5, 6.0)
_AGES = (15, 80)


def growth_percent_per_year(total_ml: float, height_m: float, age_years: float) -> float:
    """The compound rate that leads from 150 mL/m at birth to this volume."""
    return 100 * float((total_ml / height_m / _BIRTH_ML_PER_M) ** (1 / age_years) - 1)


def mayo_class(
    total_ml: float | None, height_m: float | None, age_years: float | None
) -> str | None:
    """None outside ages 15 to 80. Whether the disease is typical is for a reader to decide."""
    if not (total_ml and height_m and age_years and _AGES[0] <= age_years <= _AGES[1]):
        return None
    growth = growth_percent_per_year(total_ml, height_m, age_years)
    return CLASSES[sum(growth >= limit for limit in _LIMITS_PERCENT)]
