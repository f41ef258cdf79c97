"""Two sets of labels compared case by case, and summed up. See docs/measurements.md."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from renal.batch import FAILURES
from renal.evaluation.case import METRICS, compare, compare_mr
from renal.evaluation.label_sets import LabelSet
from renal.evaluation.pictures import compare_pictures
from renal.evaluation.quantities import ROLES, Case, paired
from renal.patients.table import PatientTable
from renal_core.agreement.statistics import agreement, summary
from renal_core.errors import LabelError, ModalityError, naming
from renal_core.labels import FLAT, scheme_of
from renal_core.measurements.anatomy import SIDES
from renal_core.measurements.mayo import CLASSES, NOBODY, with_mayo
from renal_core.volume import Volume

FORMAT_VERSION = 1

_KITS_REGIONS = ("kidney_and_masses", "masses", "tumor")
_SIZE_LIMITS_MM = (10, 20, 40, 70)
_SIZES = ("under 10", "10–20", "20–40", "40–70", "70 or more")


def evaluate(
    predicted: LabelSet,
    reference: LabelSet,
    *,
    modality: str | None = None,
    patients: PatientTable | None = None,
    include_truncated: bool = False,
    track: Callable[[list[str]], Iterable[str]] = iter,
) -> dict[str, Any]:
    not_drawn = predicted.not_drawn | reference.not_drawn
    names = sorted(predicted.readers.keys() & reference.readers.keys())
    modality, cases, failed = _compared(predicted, reference, track(names), modality)
    found = {case["id"]: patients and patients.find([case["id"]]) for case in cases}
    entries = {name: entry for name, entry in found.items() if entry}
    for case in cases:
        person = entries[case["id"]].person if case["id"] in entries else NOBODY
        case |= {role: with_mayo(case[role], person) for role in ROLES}
    pairs = paired(cases, entries, include_truncated=include_truncated)
    return {
        "format_version": FORMAT_VERSION,
        "predicted": predicted.name,
        "reference": reference.name,
        "modality": modality,
        "lesions_count_as_kidney": modality == "CT" and {"tumor", "cyst"} <= not_drawn,
        "not_drawn": [name for name in scheme_of(modality) if name in not_drawn],
        "include_truncated": include_truncated,
        "listed": {
            "only_predicted": sorted(predicted.readers.keys() - reference.readers.keys()),
            "only_reference": sorted(reference.readers.keys() - predicted.readers.keys()),
            "failed": failed,
            **_peculiar(cases, modality),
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
        "mayo": _mayo(cases),
        "cases": cases,
    }


def _compared(
    predicted: LabelSet, reference: LabelSet, names: Iterable[str], given: str | None
) -> tuple[str, list[Case], list[dict[str, str]]]:
    """The cases' one modality, their scores, and the failures."""
    cases, failed, kinds, still_open = {}, [], dict[str, str](), []
    miscoded = []
    for name in names:
        try:
            ours, theirs, is_open = _labels(predicted, reference, name, given)
            cases[name] = {"id": name} | _scores(
                ours, theirs, predicted.not_drawn | reference.not_drawn
            )
        except FAILURES as error:
            failed.append({"id": name, "error": str(error) or type(error).__name__})
            miscoded += [str(error)] * isinstance(error, LabelError)
        else:
            still_open += [name] * is_open
            kinds |= {} if is_open else {theirs.modality or "CT": name}
    if len(miscoded) > max(len(cases), 1):
        # The few that passed are probably in the same wrong coding, and would give wrong figures.
        raise LabelError(
            f"{len(miscoded)} of {len(cases) + len(failed)} cases have a label that cannot be "
            f"used, so none is compared. The first: {miscoded[0]}"
        )
    if len(kinds) > 1:
        listed = " and ".join(f"{kind} ({name})" for kind, name in kinds.items())
        raise ModalityError(
            f"the labels are of {listed}; keep them in separate folders, "
            "or choose among a datastore's with --model"
        )
    modality = next(iter(kinds), given or "CT")
    if modality != "CT" and still_open:
        _, again, more = _compared(predicted, reference, still_open, modality)
        cases = {name: case for name, case in cases.items() if name not in still_open}
        cases, failed = cases | {case["id"]: case for case in again}, failed + more
    return modality, [cases[name] for name in sorted(cases)], failed


def _labels(
    predicted: LabelSet, reference: LabelSet, name: str, modality: str | None
) -> tuple[Volume, Volume, bool]:
    """A label that does not say what it is follows the other. True if neither says."""
    with naming("predicted"):
        ours, is_open = predicted.readers[name](modality)
    with naming("reference"):
        theirs, both_open = reference.readers[name](modality if is_open else ours.modality)
    if is_open and theirs.modality == "MR":
        ours = replace(ours, modality="MR")
    if ours.modality != theirs.modality:
        raise LabelError(
            f"the prediction is of {ours.modality}, and the reference of {theirs.modality}; "
            "pass --model if they are not"
        )
    return ours, theirs, is_open and both_open


def _scores(ours: Volume, theirs: Volume, not_drawn: frozenset[str]) -> Case:
    if theirs.modality in FLAT:
        return compare_pictures(ours, theirs)
    return (compare_mr if theirs.modality == "MR" else compare)(ours, theirs, not_drawn)


def ellipsoid_errors(measured: Iterable[Case], include_truncated: bool = False) -> Iterator[float]:
    """For kidneys without a tumour: how far the formula is above the parenchyma's volume."""
    for kidney in (
        kidney for figures in measured for kidney in figures.get("kidneys", {}).values()
    ):
        if (
            kidney
            and not kidney.get("tumor_volume_ml")
            and (include_truncated or not kidney["truncated"])
        ):
            yield 100 * (kidney["ellipsoid_volume_ml"] / kidney["volume_ml"] - 1)


def _peculiar(cases: list[Case], modality: str) -> dict[str, list[str]]:
    listed: dict[str, list[str]] = {
        name: []
        for name in (
            "empty_predicted", "empty_reference", "kidney_only_predicted",
            "kidney_only_reference", "truncated",
        )
    }  # fmt: skip
    for case in cases:
        for role in ROLES:
            is_empty = all(x["empty"] in (role, "both") for x in case["regions"].values())
            listed[f"empty_{role}"] += [case["id"]] * is_empty
        for organ in ("liver", "kidney"):
            parts = {role: x for role in ROLES if (x := case[role].get(organ))}
            if len(parts) == 1:
                listed.setdefault(f"{organ}_only_{next(iter(parts))}", []).append(case["id"])
            if any(part["truncated"] for part in parts.values()):
                listed["truncated"].append(f"{case['id']} {organ}")
        for side in () if modality in FLAT else SIDES:
            kidneys = {role: k for role in ROLES if (k := case[role]["kidneys"][side])}
            if len(kidneys) == 1:
                listed[f"kidney_only_{next(iter(kidneys))}"].append(f"{case['id']} {side}")
            if any(kidney["truncated"] for kidney in kidneys.values()):
                listed["truncated"].append(f"{case['id']} {side}")
    return listed


def _regions(cases: list[Case]) -> dict[str, Any]:
    """The KiTS regions count a case that rightly lacks them as 1; others then have no score."""
    result = {}
    for region in cases[0]["regions"] if cases else ():
        scores = [case["regions"][region] for case in cases]
        empty = Counter(each["empty"] for each in scores)
        if region not in _KITS_REGIONS:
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


def _mayo(cases: list[Case]) -> dict[str, Any] | None:
    """``counts`` is by the reference's class, then by the predicted."""
    counts: Counter[tuple[str | None, ...]] = Counter()
    for case in cases:
        classes = tuple(case[role].get("mayo_class") for role in ROLES)
        if None not in classes:
            counts[classes] += 1
    if not counts:
        return None
    return {
        "n": counts.total(),
        "changed": sum(count for (ours, theirs), count in counts.items() if ours != theirs),
        "counts": {theirs: {ours: counts[ours, theirs] for ours in CLASSES} for theirs in CLASSES},
    }
