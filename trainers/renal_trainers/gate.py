"""Whether a retrained model may replace the live one."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from renal_core.agreement.overlap import dice
from renal_core.labels import IGNORED
from renal_core.volume import Array

#: One in this many new patients is kept for validation, starting with the second.
_EVERY = 4

#: Mean Dice is compared to three decimals.
_SAME_DICE = 0.0005

#: Below this, a count of none would say more about the model than about the tissue.
_LEARNED_DICE = 0.5

#: For each class in the reference or either prediction: whether the reference has it, and the
#: live model's and the candidate's Dice.
type Comparison = dict[str, tuple[bool, float, float]]


@dataclass(frozen=True)
class Verdict:
    outcome: str
    """``promoted``, ``rejected`` or ``waiting``."""
    reason: str
    dice: dict[str, dict[str, float]]
    """For each class: the ``live`` and the ``candidate`` model's mean, and the ``cases``."""


def extended_split(split: Mapping[str, bool], patients: Iterable[str]) -> dict[str, bool]:
    """Whether each patient is for validation. No patient who has a place ever changes it."""
    extended = dict(split)
    for patient in patients:
        extended.setdefault(patient, len(extended) % _EVERY == 1)
    return extended


def compare(
    reference: Array, live: Array, candidate: Array, classes: Mapping[str, int | list[int]]
) -> Comparison:
    """Score both predictions of one scan, for the values of each class that was labelled.

    Pixels that the reference ignores do not count. A class that is rightly left out scores 1.
    """
    anywhere = ((reference | live | candidate) > 0) & (reference != IGNORED)
    inside = [array[anywhere] for array in (reference, live, candidate)]
    masks = {name: [np.isin(array, values) for array in inside] for name, values in classes.items()}
    return {
        name: (bool(truth.any()), dice(truth, old), dice(truth, new))
        for name, (truth, old, new) in masks.items()
        if truth.any() or old.any() or new.any()
    }


def judge(
    comparisons: Sequence[Comparison],
    *,
    patients: int,
    needed: int,
    taught: Collection[str],
    new: Collection[str] = (),
) -> Verdict:
    """``taught`` names the classes that are common in training, which validation must hold.

    ``new`` names those that the candidate would be the first to report. It must have learned them.
    """
    means = {}
    for name in dict.fromkeys(name for comparison in comparisons for name in comparison):
        _, live, candidate = zip(*(c[name] for c in comparisons if name in c), strict=True)
        means[name] = {"live": fmean(live), "candidate": fmean(candidate), "cases": len(live)}
    if patients < needed:
        return Verdict(
            "waiting", f"validation has {patients} of the {needed} patients needed", means
        )
    worse = [
        f"{name} {scores['candidate']:.3f} against {scores['live']:.3f}"
        for name, scores in means.items()
        if scores["candidate"] < scores["live"] - _SAME_DICE
    ]
    if worse:
        return Verdict("rejected", f"worse than the live model: {', '.join(worse)}", means)
    seen = {name for c in comparisons for name, (present, _, _) in c.items() if present}
    if unseen := [name for name in dict.fromkeys([*taught, *new]) if name not in seen]:
        return Verdict("waiting", f"no validation case has a {' or a '.join(unseen)}", means)
    if unlearned := [name for name in new if means[name]["candidate"] < _LEARNED_DICE]:
        scores = ", ".join(f"{name} (Dice {means[name]['candidate']:.2f})" for name in unlearned)
        reason = f"it has not learned {scores}; label more of that, or train for more steps"
        return Verdict("rejected", reason, means)
    return Verdict("promoted", "no worse than the live model in any class", means)
