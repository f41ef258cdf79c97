"""Change between two visits of a patient, from the measurements of each."""

from __future__ import annotations

import numpy as np

from renal_core.measurements import Figures, is_truncated, rounded
from renal_core.measurements.undrawn import undrawn
from renal_core.volume import Array

DAYS_A_YEAR = 365.25

#: Closer visits give no yearly rate: it would mostly magnify the error of the outlines.
MIN_DAYS_FOR_RATE = 30

#: A lesion may seem to move this far within its kidney, or as far as its radius.
_DRIFT_MM = 15.0

#: What a difference in kind, and a millimetre of difference in diameter, weigh against distance.
_OTHER_KIND_MM = 5.0
_SIZE_WEIGHT = 0.2


def volume_change(before_ml: float | None, after_ml: float | None, days: float) -> Figures:
    """The percentage a year is compound. A percentage of nothing is None."""
    ml = percent = ml_per_year = percent_per_year = None
    if before_ml is not None and after_ml is not None:
        ml = rounded(after_ml - before_ml)
        percent = rounded(100 * ml / before_ml) if before_ml else None
        if days >= MIN_DAYS_FOR_RATE:
            times = DAYS_A_YEAR / days
            ml_per_year = rounded(ml * times)
            if before_ml:
                percent_per_year = rounded(100 * ((after_ml / before_ml) ** times - 1))
    return {
        "before_ml": before_ml,
        "after_ml": after_ml,
        "change_ml": ml,
        "change_percent": percent,
        "ml_per_year": ml_per_year,
        "percent_per_year": percent_per_year,
    }


def tumor_volume_ml(figures: Figures) -> float | None:
    if figures["total_kidney_volume_ml"] is None or "lesions" not in figures:
        return None
    if "tumor" in undrawn(figures):
        return None
    return rounded(sum(x["volume_ml"] for x in figures["lesions"] if x["kind"] == "tumor"))


def visit_change(before: Figures, after: Figures, days: float) -> Figures:
    """Between CT and MR, a side's volume includes its lesions, as it always does on MR."""
    total = volume_change(before["total_kidney_volume_ml"], after["total_kidney_volume_ml"], days)
    on_ct = "lesions" in before and "lesions" in after
    old, new = (x["kidneys"] if on_ct else _with_lesions(x["kidneys"]) for x in (before, after))
    change = {
        "days": days,
        "total_kidney_volume": total | {"truncated": is_truncated(before) or is_truncated(after)},
        "kidneys": {side: _change(old[side], new[side], days) for side in old},
    }
    if not on_ct:
        return change | {"liver": _change(before.get("liver"), after.get("liver"), days)}
    pairs = matched_lesions(before, after)
    lesions = [_lesion(before, after, *pair, days) for pair in pairs]
    # A lesion is not new or gone because one visit's model cannot draw it.
    unknown = {*undrawn(before), *undrawn(after)}
    return change | {
        "lesions": [x for x in lesions if x["status"] == "matched" or x["kind"] not in unknown]
    }


def _with_lesions(kidneys: Figures) -> Figures:
    parts = ("volume_ml", "tumor_volume_ml", "cyst_volume_ml")
    return {
        side: kidney and kidney | {"volume_ml": rounded(sum(kidney.get(x) or 0 for x in parts))}
        for side, kidney in kidneys.items()
    }


def matched_lesions(before: Figures, after: Figures) -> list[tuple[int | None, int | None]]:
    """Pairs of indices into each visit's lesions, by their place within their kidney.

    Each lesion is in one pair. A lesion that is gone, or new, has None for its partner.
    """
    from scipy.optimize import linear_sum_assignment

    old, new = before["lesions"], after["lesions"]
    partners = {}
    if old and new:
        gains = _gains(before, after)
        pairs = zip(*linear_sum_assignment(gains, maximize=True), strict=True)
        partners = {int(i): int(j) for i, j in pairs if gains[i, j] > 0}
    fresh = sorted(set(range(len(new))) - set(partners.values()))
    return [*((i, partners.get(i)) for i in range(len(old))), *((None, j) for j in fresh)]


def _gains(before: Figures, after: Figures) -> Array:
    """How well each earlier lesion fits each later one, and 0 where it cannot be the same."""

    def both(field: str) -> tuple[Array, Array]:
        old, new = (np.array([x[field] for x in visit["lesions"]]) for visit in (before, after))
        return old[:, None], new[None]

    distance = np.linalg.norm(_places(before)[:, None] - _places(after), axis=2)
    sizes, sides, kinds = both("diameter_mm"), both("side"), both("kind")
    possible = (sides[0] == sides[1]) & (distance <= np.maximum(np.maximum(*sizes) / 2, _DRIFT_MM))
    cost = (
        distance + _SIZE_WEIGHT * abs(sizes[0] - sizes[1]) + _OTHER_KIND_MM * (kinds[0] != kinds[1])
    )
    return np.where(possible, 1 / (1 + np.nan_to_num(cost) / _DRIFT_MM) ** 4, 0)


def _places(figures: Figures) -> Array:
    """Each lesion's centre from its kidney's, which the table's height and breathing both move."""
    places = np.full((len(figures["lesions"]), 3), np.nan)
    for place, lesion in zip(places, figures["lesions"], strict=True):
        if kidney := figures["kidneys"].get(lesion["side"]):
            place[:] = np.subtract(lesion["centre_ras_mm"], kidney["centre_ras_mm"])
    return places


def _change(before: Figures | None, after: Figures | None, days: float) -> Figures:
    before, after = before or {}, after or {}
    truncated = before.get("truncated", False) or after.get("truncated", False)
    change = volume_change(before.get("volume_ml"), after.get("volume_ml"), days)
    return change | {"truncated": truncated}


def _lesion(before: Figures, after: Figures, i: int | None, j: int | None, days: float) -> Figures:
    old = {} if i is None else before["lesions"][i]
    new = {} if j is None else after["lesions"][j]
    return {
        "status": "new" if i is None else "gone" if j is None else "matched",
        "kind": (new or old)["kind"],
        "side": (new or old)["side"],
        "before_index": i,
        "after_index": j,
        "before_diameter_mm": old.get("diameter_mm"),
        "after_diameter_mm": new.get("diameter_mm"),
    } | _change(old, new, days)
