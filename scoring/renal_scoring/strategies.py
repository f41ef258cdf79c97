"""The order in which unlabelled cases are served."""

from __future__ import annotations

import numpy as np

from renal_core.errors import NotFoundError
from renal_core.volume import Array

STRATEGIES = {
    "varied": "The most uncertain case that is unlike those already labelled",
    "uncertainty": "The most uncertain case",
    "shuffle": "Any case, at random",
}
DEFAULT_STRATEGY = "varied"

#: A case this far from every known one, in feature units, counts as two thirds new.
_NEW_AT = 1.5

#: Variety reorders only this many of the most uncertain cases.
SHORTLIST = 300


def choose(
    strategy: str,
    count: int,
    *,
    uncertainty: Array,
    features: Array,
    known: Array,
    rng: np.random.Generator,
) -> list[int]:
    """The indices of the next cases, best first.

    ``known`` holds the features of cases that are labelled or being worked on. Cases whose
    uncertainty is NaN are not scored yet, and come last.
    """
    if strategy not in STRATEGIES:
        raise NotFoundError(f"unknown strategy {strategy!r}; they are {', '.join(STRATEGIES)}")
    if strategy == "shuffle":
        return rng.permutation(len(uncertainty))[:count].tolist()  # type: ignore[no-any-return]
    order = np.argsort(-uncertainty, kind="stable")
    if strategy == "varied":
        short = order[: min(SHORTLIST, np.isfinite(uncertainty).sum())]
        short[:] = short[_varied(count, uncertainty[short], features[short], known)]
    return order[:count].tolist()  # type: ignore[no-any-return]


def _varied(count: int, uncertainty: Array, features: Array, known: Array) -> list[int]:
    """Greedily by uncertainty times novelty, where each pick makes its neighbours less new."""
    squared = (features**2).sum(1)[:, None] + (known**2).sum(1) - 2 * features @ known.T
    nearest = squared.min(axis=1, initial=np.inf).clip(0)
    left = list(range(len(features)))
    picked: list[int] = []
    while left and len(picked) < count:
        worth = np.sqrt(uncertainty[left] + 1e-6) * (1.05 - np.exp(-nearest[left] / _NEW_AT**2))
        picked.append(left.pop(int(worth.argmax())))
        nearest = np.minimum(nearest, ((features - features[picked[-1]]) ** 2).sum(1))
    return picked + left
