"""A case's measurements as tables of text, which the terminal and the report both show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

ABSENT = "–"

_KIDNEY_ROWS = {
    "Parenchyma, mL": "{volume_ml:.1f}",
    "Length, mm": "{length_mm:.1f}",
    "Width, mm": "{width_mm:.1f}",
    "Thickness, mm": "{thickness_mm:.1f}",
    "Ellipsoid formula, mL": "{ellipsoid_volume_ml:.1f}",
    "Tumour, mL": "{tumor_volume_ml:.1f}",
    "Cysts, mL": "{cyst_volume_ml:.1f}",
    "Tumour / parenchyma": "{tumor_to_kidney_ratio:.3f}",
    "Share of parenchyma, %": "{split_volume_percent:.1f}",
    "Mean HU": "{mean_hu:.0f}",
}
_REMAINING = "{remaining_parenchyma_ml:.1f} ({remaining_parenchyma_percent:.0f} %)"
_TUMOR_ROWS = {
    "R.E.N.A.L.": "{total}{suffix}, {complexity}",
    "R: diameter": "{radius} ({diameter_mm:.1f} mm)",
    "E: part outside the kidney": "{exophytic} ({exophytic_fraction:.0%})",
    "N: gap to the sinus": "{nearness} ({sinus_distance_mm:.1f} mm)",
    "L: part between polar lines": "{location} ({interpolar_fraction:.0%}{midline})",
    "C-index": "{c_index:.2f}",
    "Contact area, cm²": "{contact_area_cm2:.1f}",
    "Size category": "{size_category}",
}
_LESION_COLUMNS = {
    "Side": "{side}",
    "Volume, mL": "{volume_ml:.2f}",
    "Diameter, mm": "{diameter_mm:.1f}",
    "Axial, mm": "{axial_diameter_mm:.1f}",
    "Mean HU": "{mean_hu:.0f}",
}


@dataclass(frozen=True)
class Rows:
    headers: Sequence[str]
    cells: Sequence[Sequence[str]]
    left: int = 1
    """This many columns hold text, and the rest numbers."""


def cell(pattern: str, values: dict[str, Any] | None) -> str:
    """A pattern filled in, or a dash if one of its values is absent."""
    try:
        return pattern.format_map({k: v for k, v in (values or {}).items() if v is not None})
    except KeyError:
        return ABSENT


def by_row(
    headers: Sequence[str], patterns: dict[str, str], columns: Sequence[dict[str, Any] | None]
) -> Rows:
    """A row for each pattern, leaving out those that are absent throughout."""
    rows = [[title, *(cell(text, each) for each in columns)] for title, text in patterns.items()]
    return Rows(headers, [row for row in rows if set(row[1:]) - {ABSENT}])


def lesion_names(lesions: Sequence[dict[str, Any]]) -> list[str]:
    """``Tumour 1``, ``Cyst 1`` and so on. Tumours come first in the measurements."""
    tumors = sum(lesion["kind"] == "tumor" for lesion in lesions)
    return [
        f"Tumour {n}" if n <= tumors else f"Cyst {n - tumors}" for n in range(1, len(lesions) + 1)
    ]


def kidney_rows(measurements: dict[str, Any]) -> Rows:
    patterns = _KIDNEY_ROWS | _remaining_row(measurements)
    return by_row(("Kidney", "Right", "Left"), patterns, list(measurements["kidneys"].values()))


def lesion_rows(lesions: Sequence[dict[str, Any]]) -> Rows:
    columns = {
        title: pattern
        for title, pattern in _LESION_COLUMNS.items()
        if title != "Mean HU" or any(lesion["mean_hu"] is not None for lesion in lesions)
    }
    cells = [
        [name + " (cut off)" * lesion["truncated"], *(cell(p, lesion) for p in columns.values())]
        for name, lesion in zip(lesion_names(lesions), lesions, strict=True)
    ]
    return Rows(("Lesion", *columns), cells, left=2)


def tumor_rows(measurements: dict[str, Any], most: int) -> Rows:
    """The surgical scores of the largest tumours, a column each."""
    tumors = [lesion for lesion in measurements["lesions"] if lesion["kind"] == "tumor"][:most]
    columns: list[dict[str, Any] | None] = []
    for tumor in tumors:
        score = tumor["nephrometry"] or {}
        columns.append(tumor | score | {"midline": ", midline" * score.get("crosses_midline", 0)})
    patterns = _TUMOR_ROWS | _remaining_row(measurements)
    return by_row(("Score", *lesion_names(tumors)), patterns, columns)


def _remaining_row(measurements: dict[str, Any]) -> dict[str, str]:
    return {f"Spared at a {measurements['margin_mm']:g} mm margin, mL": _REMAINING}
