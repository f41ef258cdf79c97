"""Two sets of labels compared case by case, and summed up. docs/evaluation.md gives the JSON."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from renal.batch import FAILURES
from renal.evaluation.case import METRICS, compare
from renal.evaluation.label_sets import LabelSet
from renal.evaluation.quantities import ROLES, Case, paired, total, whole
from renal.label_input import naming
from renal.patients.table import Entry, PatientTable
from renal_core.agreement.statistics import agreement, summary
from renal_core.measurements.anatomy import SIDES
from renal_core.measurements.mayo import CLASSES, mayo_class

FORMAT_VERSION = 1

_SIZE_LIMITS_MM = (10, 20, 40, 70)
_SIZES = ("under 10", "10–20", "20–40", "40–70", "70 or more")


def evaluate(
    predicted: LabelSet,
    reference: LabelSet,
    *,
    patients: PatientTable | None = None,
    include_truncated: bool = False,
    track: Callable[[list[str]], Iterable[str]] = iter,
) -> dict[str, Any]:
    lesions = predicted.has_lesions and reference.has_lesions
    cases: list[Case] = []
    failed = []
    for name in track(sorted(predicted.readers.keys() & reference.readers.keys())):
        try:
            with naming("predicted"):
                ours = predicted.readers[name]()
            with naming("reference"):
                theirs = reference.readers[name]()
            cases.append({"id": name} | compare(ours, theirs, lesions=lesions))
        except FAILURES as error:
            failed.append({"id": name, "error": str(error) or type(error).__name__})
    found = {case["id"]: patients and patients.find([case["id"]]) for case in cases}
    entries = {name: entry for name, entry in found.items() if entry}
    pairs = paired(cases, entries, include_truncated=include_truncated)
    return {
        "format_version": FORMAT_VERSION,
        "predicted": predicted.name,
        "reference": reference.name,
        "lesions_count_as_kidney": not lesions,
        "include_truncated": include_truncated,
        "listed": {
            "only_predicted": sorted(predicted.readers.keys() - reference.readers.keys()),
            "only_reference": sorted(reference.readers.keys() - predicted.readers.keys()),
            "failed": failed,
            **_peculiar(cases),
            "not_in_patient_table": sorted(found.keys() - entries.keys()) if patients else [],
        },
        "regions": _regions(cases),
        "agreement": {
            quantity: agreement([x[1] for x in own], [x[2] for x in own]) | {"pairs": own}
            for quantity, own in pairs.items()
        },
        "ellipsoid_error_percent": {
            role: summary(ellipsoid_errors((case[role] for case in cases), include_truncated))
            for role in ROLES
        },
        "detection": list(_detection(cases)),
        "mayo": _mayo(whole(cases, include_truncated), entries),
        "cases": cases,
    }


def ellipsoid_errors(measured: Iterable[Case], include_truncated: bool = False) -> Iterator[float]:
    """For kidneys without a tumour: how far the formula is above the parenchyma's volume."""
    for kidney in (kidney for figures in measured for kidney in figures["kidneys"].values()):
        if (
            kidney
            and not kidney["tumor_volume_ml"]
            and (include_truncated or not kidney["truncated"])
        ):
            yield 100 * (kidney["ellipsoid_volume_ml"] / kidney["volume_ml"] - 1)


def _peculiar(cases: list[Case]) -> dict[str, list[str]]:
    listed: dict[str, list[str]] = {
        name: []
        for name in (
            "empty_predicted", "empty_reference", "kidney_only_predicted",
            "kidney_only_reference", "truncated",
        )
    }  # fmt: skip
    for case in cases:
        for role in ROLES:
            listed[f"empty_{role}"] += [case["id"]] * (total(case, role) is None)
        for side in SIDES:
            kidneys = {role: k for role in ROLES if (k := case[role]["kidneys"][side])}
            if len(kidneys) == 1:
                listed[f"kidney_only_{next(iter(kidneys))}"].append(f"{case['id']} {side}")
            if any(kidney["truncated"] for kidney in kidneys.values()):
                listed["truncated"].append(f"{case['id']} {side}")
    return listed


def _regions(cases: list[Case]) -> dict[str, Any]:
    """The KiTS regions count a case that rightly lacks them as 1; an absent kidney has no score."""
    result = {}
    for region in cases[0]["regions"] if cases else ():
        scores = [case["regions"][region] for case in cases]
        empty = Counter(each["empty"] for each in scores)
        if region in ("kidney_right", "kidney_left"):
            scores = [each for each in scores if each["empty"] != "both"]
        present = [each["dice"] for each in scores if each["empty"] in (None, "predicted")]
        result[region] = {
            metric: summary(each[metric] for each in scores) for metric in METRICS
        } | {
            "dice_where_present": summary(present),
            "empty": {name: empty[name] for name in (*ROLES, "both")},
        }
    return result


def _detection(cases: list[Case]) -> Iterator[dict[str, Any]]:
    counts: Counter[tuple[str, str, str]] = Counter()
    for lesion in (lesion for case in cases for lesion in case["detection"]):
        for size in (_SIZES[bisect_right(_SIZE_LIMITS_MM, lesion["diameter_mm"])], "all"):
            counts[lesion["kind"], size, lesion["result"]] += 1
    for kind in ("tumor", "cyst"):
        for size in (*_SIZES, "all"):
            found, missed, false = (counts[kind, size, x] for x in ("found", "missed", "false"))
            if found or missed or false:
                yield {
                    "kind": kind,
                    "diameter_mm": size,
                    "found": found,
                    "missed": missed,
                    "false": false,
                    "sensitivity": found / (found + missed) if found + missed else None,
                }


def _mayo(cases: list[Case], entries: Mapping[str, Entry]) -> dict[str, Any] | None:
    """``counts`` is by the reference's class, then by the predicted."""
    counts: Counter[tuple[str | None, ...]] = Counter()
    for case in cases:
        entry = entries.get(case["id"], Entry(""))
        classes = tuple(mayo_class(total(case, x), entry.height_m, entry.age_years) for x in ROLES)
        if None not in classes:
            counts[classes] += 1
    if not counts:
        return None
    return {
        "n": counts.total(),
        "changed": sum(count for (ours, theirs), count in counts.items() if ours != theirs),
        "counts": {theirs: {ours: counts[ours, theirs] for ours in CLASSES} for theirs in CLASSES},
    }
