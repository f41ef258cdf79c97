"""A cohort's table: a row for each scan. docs/reference.md describes the columns."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from pathlib import PurePosixPath
from typing import Any

from renal.cohort.jobs import Job
from renal.cohort.work import Outcome
from renal.patients.person import patient_id, study_date
from renal.patients.table import Entry, PatientTable
from renal_core.measurements import is_truncated
from renal_core.measurements.change import tumor_volume_ml, volume_change
from renal_core.measurements.mayo import person_in, with_mayo
from renal_core.measurements.undrawn import undrawn

FORMAT_VERSION = 1

type Row = dict[str, Any]

_KIDNEY: dict[str, type] = dict.fromkeys(
    (
        "volume_ml", "length_mm", "width_mm", "thickness_mm", "ellipsoid_volume_ml",
        "tumor_volume_ml", "cyst_volume_ml", "tumor_to_kidney_ratio", "tumor_fraction",
        "split_volume_percent", "mean_hu", "remaining_parenchyma_ml",
    ),
    float,
) | {"truncated": bool}  # fmt: skip
_TUMOR: dict[str, type] = {
    "side": str, "volume_ml": float, "diameter_mm": float, "axial_diameter_mm": float,
    "mean_hu": float, "size_category": str, "c_index": float, "contact_area_cm2": float,
}  # fmt: skip
_SCORE: dict[str, type] = {
    "total": int, "radius": int, "exophytic": int, "nearness": int, "location": int, "suffix": str,
}  # fmt: skip
_CHANGE = ("change_ml", "change_percent", "percent_per_year")
_CHANGING = {
    "tkv": "total_kidney_volume_ml",
    "tumor": "tumor_volume_ml",
    "liver": "liver_volume_ml",
}
_RANGES = {"tkv": "total_kidney", "right": "kidney_right", "left": "kidney_left", "liver": "liver"}
_COPIED = (
    "age_years", "height_m", "height_adjusted_tkv_ml_per_m", "height_adjusted_liver_ml_per_m",
    "mayo_growth_percent_per_year", "mayo_reason", "margin_mm", "uncertainty", "model_version",
)  # fmt: skip


def _prefixed(prefix: str, fields: dict[str, Any]) -> dict[str, Any]:
    return {f"{prefix}_{name}": value for name, value in fields.items()}


COLUMNS: dict[str, type] = {
    "id": str, "status": str, "error": str, "source": str, "series_description": str,
    "patient": str, "date": date, "age_years": float, "height_m": float, "sex": str,
    "total_kidney_volume_ml": float, "truncated": bool, "height_adjusted_tkv_ml_per_m": float,
    "mayo_class_if_typical": str, "tumor_volume_ml": float, "tumor_count": int, "cyst_count": int,
    **_prefixed("right", _KIDNEY), **_prefixed("left", _KIDNEY),
    **_prefixed("largest_tumor", _TUMOR), **_prefixed("nephrometry", _SCORE),
    "previous_id": str, "days_since_previous": int,
    **{f"{prefix}_{name}": float for prefix in ("tkv", "tumor") for name in _CHANGE},
    "flags": str, "margin_mm": float, "uncertainty": float, "made_by": str, "model_version": str,
    "format_version": int,
    "modality": str, "mayo_growth_percent_per_year": float, "mayo_reason": str,
    "liver_volume_ml": float, "liver_truncated": bool, "height_adjusted_liver_ml_per_m": float,
    **{f"liver_{name}": float for name in _CHANGE},
    **{f"{prefix}_{end}_ml": float for prefix in _RANGES for end in ("low", "high")},
}  # fmt: skip


def entry_of(scan_id: str, job: Job, patients: PatientTable) -> Entry | None:
    """By the scan's id, else its file's or folders' names from the inside out, else PatientID."""
    names = [
        scan_id,
        job.id,
        *reversed(PurePosixPath(job.source).parts),
        patient_id(job.facts),
    ]
    return patients.find(names, study_date(job.facts))


def row_of(scan_id: str, job: Job, outcome: Outcome | str, entry: Entry | None) -> Row:
    """In place of an outcome, text says why the scan was passed over."""
    entry = entry or Entry("")
    row = dict.fromkeys(COLUMNS) | {
        "id": scan_id,
        "source": job.source,
        "series_description": job.facts.get("SeriesDescription"),
        "patient": entry.patient or patient_id(job.facts),
        "date": entry.date or study_date(job.facts),
        "age_years": entry.age_years,
        "height_m": entry.height_m,
        "sex": entry.sex,
        "format_version": FORMAT_VERSION,
    }
    row |= {f"table_{k}" if k in COLUMNS else k: text or None for k, text in entry.other.items()}
    if isinstance(outcome, str):
        return row | {"status": "skipped", "error": outcome}
    if outcome.figures is None:
        return row | {"status": "failed", "error": outcome.error}
    made_by = outcome.figures.get("model") or job.facts.get("author")
    return row | {"status": "ok", "made_by": made_by} | _measured(outcome.figures, entry)


def add_changes(rows: Iterable[Row]) -> None:
    """Fill in the change since each patient's previous visit, among scans of whole kidneys."""
    visits = defaultdict(list)
    for row in rows:
        if (
            row["patient"]
            and row["date"]
            and row["total_kidney_volume_ml"]
            and not row["truncated"]
        ):
            visits[row["patient"]].append(row)
    for own in visits.values():
        for row in own:
            if earlier := [other for other in own if other["date"] < row["date"]]:
                row |= _since(max(earlier, key=lambda other: other["date"]), row)


def _since(before: Row, after: Row) -> Row:
    days = (after["date"] - before["date"]).days
    result = {"previous_id": before["id"], "days_since_previous": days}
    for prefix, column in _CHANGING.items():
        if not any(row.get(f"{prefix}_truncated") for row in (before, after)):
            result |= _picked(prefix, _CHANGE, volume_change(before[column], after[column], days))
    return result


def _measured(figures: dict[str, Any], entry: Entry) -> Row:
    figures = with_mayo(figures, entry.person | person_in(figures))
    row = {name: figures.get(name) for name in _COPIED}
    row["mayo_class_if_typical"] = figures["mayo_class"]
    row["flags"] = " ".join(dict.fromkeys(flag["code"] for flag in figures["flags"])) or None
    for side, kidney in figures["kidneys"].items():
        row |= _picked(side, _KIDNEY, kidney)
    if total := figures["total_kidney_volume_ml"]:
        row |= {"total_kidney_volume_ml": total, "truncated": is_truncated(figures)}
    return row | (_of_mr(figures) if "liver" in figures else _of_ct(figures))


def _of_mr(figures: dict[str, Any]) -> Row:
    row = {"modality": "MR"} | _picked("liver", ("volume_ml", "truncated"), figures["liver"])
    for prefix, name in _RANGES.items():
        if ends := figures.get("volume_ranges_ml", {}).get(name):
            row[f"{prefix}_low_ml"], row[f"{prefix}_high_ml"] = ends
    return row


def _of_ct(figures: dict[str, Any]) -> Row:
    row: Row = {"modality": "CT"}
    if figures["total_kidney_volume_ml"] is None:
        return row
    tumors = [lesion for lesion in figures["lesions"] if lesion["kind"] == "tumor"]
    if tumors:
        row |= _picked("largest_tumor", _TUMOR, tumors[0])
        row |= _picked("nephrometry", _SCORE, tumors[0]["nephrometry"])
    counts = {"tumor": len(tumors), "cyst": len(figures["lesions"]) - len(tumors)}
    row |= {f"{kind}_count": n for kind, n in counts.items() if kind not in undrawn(figures)}
    return row | {"tumor_volume_ml": tumor_volume_ml(figures)}


def _picked(prefix: str, names: Iterable[str], values: dict[str, Any] | None) -> Row:
    return _prefixed(prefix, {name: values.get(name) for name in names}) if values else {}
