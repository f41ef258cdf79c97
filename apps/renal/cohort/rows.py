"""A cohort's table: a row for each scan. docs/cohorts.md describes the columns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from pathlib import PurePosixPath
from typing import Any

from renal.cohort.jobs import Job
from renal.cohort.work import Outcome
from renal.patients.table import Entry, PatientTable
from renal_core.measurements.change import is_truncated, tumor_volume_ml, volume_change
from renal_core.measurements.ct import rounded
from renal_core.measurements.mayo import mayo_class

FORMAT_VERSION = 1

Row = dict[str, Any]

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
_CHANGING = {"tkv": "total_kidney_volume_ml", "tumor": "tumor_volume_ml"}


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
    **{f"{prefix}_{name}": float for prefix in _CHANGING for name in _CHANGE},
    "flags": str, "margin_mm": float, "uncertainty": float, "made_by": str, "model_version": str,
    "format_version": int,
}  # fmt: skip


def entry_of(scan_id: str, job: Job, patients: PatientTable) -> Entry | None:
    """By the scan's id, else its file's or folders' names from the inside out, else PatientID."""
    names = [
        scan_id,
        job.id,
        *reversed(PurePosixPath(job.source).parts),
        job.facts.get("PatientID"),
    ]
    return patients.find(names, _study_date(job))


def row_of(scan_id: str, job: Job, outcome: Outcome | str, entry: Entry | None) -> Row:
    """In place of an outcome, text says why the scan was passed over."""
    entry = entry or Entry("")
    row = dict.fromkeys(COLUMNS) | {
        "id": scan_id,
        "source": job.source,
        "series_description": job.facts.get("SeriesDescription"),
        "patient": entry.patient or job.facts.get("PatientID"),
        "date": entry.date or _study_date(job),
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
        result |= _picked(prefix, _CHANGE, volume_change(before[column], after[column], days))
    return result


def _measured(figures: dict[str, Any], entry: Entry) -> Row:
    total, truncated = figures["total_kidney_volume_ml"], is_truncated(figures)
    tumors = [lesion for lesion in figures["lesions"] if lesion["kind"] == "tumor"]
    row = {name: figures.get(name) for name in ("margin_mm", "uncertainty", "model_version")}
    row["flags"] = " ".join(dict.fromkeys(flag["code"] for flag in figures["flags"])) or None
    if total is None:
        return row
    if entry.height_m and not truncated:
        row["height_adjusted_tkv_ml_per_m"] = rounded(total / entry.height_m)
        row["mayo_class_if_typical"] = mayo_class(total, entry.height_m, entry.age_years)
    for side, kidney in figures["kidneys"].items():
        row |= _picked(side, _KIDNEY, kidney)
    if tumors:
        row |= _picked("largest_tumor", _TUMOR, tumors[0])
        row |= _picked("nephrometry", _SCORE, tumors[0]["nephrometry"])
    return row | {
        "total_kidney_volume_ml": total,
        "truncated": truncated,
        "tumor_volume_ml": tumor_volume_ml(figures),
        "tumor_count": len(tumors),
        "cyst_count": len(figures["lesions"]) - len(tumors),
    }


def _picked(prefix: str, names: Iterable[str], values: dict[str, Any] | None) -> Row:
    return _prefixed(prefix, {name: values[name] for name in names}) if values else {}


def _study_date(job: Job) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(job.facts.get("StudyDate", ""))
    return None
