"""Agreement between two series of measurements. What cannot be computed is None."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from renal_core.measurements import rounded
from renal_core.volume import Array

#: Fewer pairs give no correlation and no test.
MIN_PAIRS = 3

_ICC_BANDS = ("poor", "moderate", "good", "excellent")


def summary(values: Iterable[float | None]) -> dict[str, Any]:
    """Of the values that are not None."""
    known = np.array([value for value in values if value is not None], float)
    names = ("mean", "sd", "min", "q1", "median", "q3", "max")
    if not known.size:
        return {"n": 0} | dict.fromkeys(names)
    spread = known.std(ddof=1) if known.size > 1 else np.nan
    figures = (known.mean(), spread, *np.percentile(known, (0, 25, 50, 75, 100)))
    return {"n": known.size} | dict(zip(names, map(_finite, figures), strict=True))


def agreement(predicted: Sequence[float], reference: Sequence[float]) -> dict[str, Any]:
    """Differences are predicted minus reference, and percentages are of the reference."""
    ours, theirs = np.array(predicted, float), np.array(reference, float)
    difference = ours - theirs
    percent = 100 * difference[theirs != 0] / np.abs(theirs[theirs != 0])
    return {
        "n": len(ours),
        "mean_absolute_error": summary(np.abs(difference))["mean"],
        "mean_absolute_percent_error": summary(np.abs(percent))["mean"],
        "bland_altman": _bland_altman(difference),
        "bland_altman_percent": _bland_altman(percent),
        "within_5_percent": summary(np.abs(percent).round(9) <= 5)["mean"],
        "within_10_percent": summary(np.abs(percent).round(9) <= 10)["mean"],
        **_tests(ours, theirs),
        **intraclass(np.column_stack([ours, theirs])),
    }


def intraclass(ratings: Array) -> dict[str, Any]:
    """ICC(2,1), absolute agreement, and ICC(3,1), consistency. Rows are subjects."""
    if len(ratings) < MIN_PAIRS:
        return {"icc_2_1": None, "icc_3_1": None}
    import pandas as pd
    import pingouin

    subject, rater = np.indices(ratings.shape).reshape(2, -1)
    long = pd.DataFrame({"subject": subject, "rater": rater, "value": ratings.ravel()})
    pingouin.options["round.column.CI95"] = None
    with warnings.catch_warnings(action="ignore"):
        table = pingouin.intraclass_corr(long, "subject", "rater", "value")
    return {"icc_2_1": _icc(table.iloc[1]), "icc_3_1": _icc(table.iloc[2])}


def _icc(row: Any) -> dict[str, Any] | None:
    value = _finite(row["ICC"])
    if value is None:
        return None
    band = _ICC_BANDS[(value >= 0.5) + (value >= 0.75) + (value > 0.9)]
    low, high = map(_finite, row["CI95"])
    return {"value": value, "ci95_low": low, "ci95_high": high, "band": band}


def _bland_altman(differences: Array) -> dict[str, Any]:
    figures = summary(differences)
    bias, sd = figures["mean"], figures["sd"]
    low, high = (None if sd is None else rounded(bias + z * sd) for z in (-1.96, 1.96))
    return {"n": figures["n"], "bias": bias, "sd": sd, "limit_low": low, "limit_high": high}


def _tests(ours: Array, theirs: Array) -> dict[str, float | None]:
    names = ("pearson_r", "paired_t_p", "wilcoxon_p")
    if len(ours) < MIN_PAIRS:
        return dict.fromkeys(names)
    from scipy import stats

    with warnings.catch_warnings(action="ignore"):
        figures = (
            stats.pearsonr(ours, theirs).statistic,
            stats.ttest_rel(ours, theirs).pvalue,
            stats.wilcoxon(ours, theirs).pvalue if (ours != theirs).any() else np.nan,
        )
    return dict(zip(names, map(_finite, figures), strict=True))


def _finite(value: float) -> float | None:
    return rounded(value) if np.isfinite(value) else None
