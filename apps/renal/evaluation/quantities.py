"""The paired measurements whose agreement is reported, taken from the compared cases."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from renal.evaluation.pictures import picture_values
from renal.patients.table import Entry
from renal_core.measurements import is_truncated
from renal_core.measurements.anatomy import SIDES
from renal_core.measurements.change import tumor_volume_ml, volume_change
from renal_core.measurements.undrawn import undrawn

type Case = dict[str, Any]
type Pair = tuple[str, float, float]
"""A subject's name, and its predicted and reference value."""

#: The title and unit of each.
QUANTITIES = {
    "kidney_volume_ml": ("Parenchyma of a kidney", "mL"),
    "right_volume_ml": ("Parenchyma, right", "mL"),
    "left_volume_ml": ("Parenchyma, left", "mL"),
    "kidney_length_mm": ("Kidney length", "mm"),
    "kidney_width_mm": ("Kidney width", "mm"),
    "kidney_thickness_mm": ("Kidney thickness", "mm"),
    "total_kidney_volume_ml": ("Total kidney volume", "mL"),
    "height_adjusted_tkv_ml_per_m": ("Total volume by height", "mL/m"),
    "liver_volume_ml": ("Liver volume", "mL"),
    "tumor_volume_ml": ("Tumour volume", "mL"),
    "tumor_to_kidney_ratio": ("Tumour / parenchyma", "ratio"),
    "tumor_diameter_mm": ("Largest tumour's diameter", "mm"),
    "nephrometry_total": ("Its R.E.N.A.L. total", "points"),
    "growth_change_ml": ("Change of total volume", "mL"),
    "growth_change_percent": ("Relative change", "%"),
    "growth_percent_per_year": ("Change a year", "%"),
    "liver_growth_change_ml": ("Change of liver volume", "mL"),
    "liver_growth_change_percent": ("Relative change of the liver", "%"),
    "liver_growth_percent_per_year": ("Change of the liver a year", "%"),
    "long_axis_mm": ("Long axis", "mm"),
    "short_axis_mm": ("Short axis", "mm"),
    "section_area_mm2": ("Area of the section", "mm²"),
    "glomerulus_count": ("Glomeruli", "count"),
    "sclerotic_count": ("Sclerotic glomeruli", "count"),
    "tubule_count": ("Tubules", "count"),
}
ROLES = ("predicted", "reference")


def title_of(quantity: str, modality: str) -> tuple[str, str]:
    """On MR a kidney includes its cysts."""
    title, unit = QUANTITIES[quantity]
    return title.replace("Parenchyma", "Volume") if modality == "MR" else title, unit


def paired(
    cases: list[Case], entries: Mapping[str, Entry], *, include_truncated: bool
) -> dict[str, list[Pair]]:
    """The pairs of each quantity that has any."""
    pairs: dict[str, list[Pair]] = {name: [] for name in QUANTITIES}
    for case in cases:
        for quantity, name, values, truncated in _values(case, entries.get(case["id"])):
            if None not in values and (include_truncated or not truncated):
                pairs[quantity].append((name, values[0], values[1]))
    for prefix, own, volume in (
        ("growth", whole(cases, include_truncated), total),
        ("liver_growth", _whole_livers(cases, include_truncated), _liver_ml),
    ):
        for name, days, before, after in _visits(own, entries):
            changes = [volume_change(volume(before, x), volume(after, x), days) for x in ROLES]
            for field in ("change_ml", "change_percent", "percent_per_year"):
                if changes[0][field] is not None:
                    pairs[f"{prefix}_{field}"].append((name, changes[0][field], changes[1][field]))
    return {quantity: found for quantity, found in pairs.items() if found}


def whole(cases: list[Case], include_truncated: bool) -> list[Case]:
    """The cases that have a total kidney volume on both sides of the comparison."""
    return [
        case
        for case in cases
        if all(total(case, role) for role in ROLES)
        and (include_truncated or not any(is_truncated(case[role]) for role in ROLES))
    ]


def total(case: Case, role: str) -> float | None:
    return case[role].get("total_kidney_volume_ml")  # type: ignore[no-any-return]


def _liver_ml(case: Case, role: str) -> float | None:
    return case[role]["liver"]["volume_ml"]  # type: ignore[no-any-return]


def _whole_livers(cases: list[Case], include_truncated: bool) -> list[Case]:
    return [
        case
        for case in cases
        if all(livers := [case[role].get("liver") for role in ROLES])
        and (include_truncated or not any(liver["truncated"] for liver in livers))
    ]


def _values(case: Case, entry: Entry | None) -> Iterator[tuple[str, str, list[Any], bool]]:
    both, name = [case[role] for role in ROLES], case["id"]
    if "kidneys" not in both[0]:
        yield from ((x, name, values, cut) for x, values, cut in picture_values(both))
        return
    for side in SIDES:
        kidneys = [figures["kidneys"][side] for figures in both]
        if None in kidneys:
            continue
        subject, cut = f"{name} {side}", any(kidney["truncated"] for kidney in kidneys)
        for field in ("volume_ml", "length_mm", "width_mm", "thickness_mm"):
            yield f"kidney_{field}", subject, [kidney[field] for kidney in kidneys], cut
        yield f"{side}_volume_ml", subject, [kidney["volume_ml"] for kidney in kidneys], cut
        if any(ratios := [kidney.get("tumor_to_kidney_ratio") for kidney in kidneys]):
            yield "tumor_to_kidney_ratio", subject, ratios, cut
    totals, cut = [total(case, role) for role in ROLES], any(map(is_truncated, both))
    yield "total_kidney_volume_ml", name, totals, cut
    if entry and entry.height_m:
        yield "height_adjusted_tkv_ml_per_m", name, [x and x / entry.height_m for x in totals], cut
    if all(livers := [figures.get("liver") for figures in both]):
        cut = any(liver["truncated"] for liver in livers)
        yield "liver_volume_ml", name, [liver["volume_ml"] for liver in livers], cut
    if "lesions" in both[0] and not any("tumor" in undrawn(figures) for figures in both):
        yield from _tumor_values(name, both)


def _tumor_values(name: str, both: list[Case]) -> Iterator[tuple[str, str, list[Any], bool]]:
    """A missed tumour has a volume of 0, but no diameter and no score."""
    tumors = [[x for x in figures["lesions"] if x["kind"] == "tumor"] for figures in both]
    if any(tumors):
        cut = any(tumor["truncated"] for own in tumors for tumor in own)
        yield "tumor_volume_ml", name, [tumor_volume_ml(x) or 0.0 for x in both], cut
    if all(tumors):
        largest = [own[0] for own in tumors]
        cut = any(tumor["truncated"] for tumor in largest)
        yield "tumor_diameter_mm", name, [tumor["diameter_mm"] for tumor in largest], cut
        if all(scores := [tumor["nephrometry"] for tumor in largest]):
            kidneys = (x["kidneys"][t["side"]] for x, t in zip(both, largest, strict=True))
            cut = any(kidney["truncated"] for kidney in kidneys)
            yield "nephrometry_total", name, [score["total"] for score in scores], cut


def _visits(
    cases: list[Case], entries: Mapping[str, Entry]
) -> Iterator[tuple[str, int, Case, Case]]:
    """Each patient's consecutive visits, and the days between them."""
    patients = defaultdict(list)
    for case in cases:
        if (entry := entries.get(case["id"])) and entry.patient and entry.date:
            patients[entry.patient].append((entry.date, case))
    for visits in patients.values():
        for (start, before), (end, after) in pairwise(sorted(visits, key=lambda visit: visit[0])):
            if end > start:
                yield f"{before['id']} to {after['id']}", (end - start).days, before, after
