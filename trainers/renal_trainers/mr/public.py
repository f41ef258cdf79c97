"""What the shipped MR model learns from: real healthy scans, and simulations of the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from renal_core.mr_phantom import mr_phantom
from renal_core.volume import Volume
from renal_trainers.cases import Example
from renal_trainers.mr.anatomy import Anatomy, chaos_label, from_btcv, from_chaos
from renal_trainers.mr.simulation import simulate
from renal_trainers.public import pairs

_REAL_SHARE, _PHANTOM_SHARE = 0.42, 0.015

#: For each set: its share of the patches, and whether each simulation of one subject is coronal
#: and is polycystic.
type _Plan = tuple[str, Callable[[Volume, Volume], Anatomy], float, list[tuple[int, int]]]
_SIMULATED: list[_Plan] = [
    ("mr_chaos_t2", from_chaos, 0.225, [(0, 0), (1, 0), (0, 1), (1, 1), (1, 1), (1, 1)]),
    ("ct_btcv", from_btcv, 0.34, [(0, 0), (1, 0), (0, 1), (1, 1), (1, 1), (1, 1)]),
]

#: Of one polycystic kidney.
SIZES_ML = (220.0, 4800.0)

#: The demo and the tests use small seeds, so none of their phantoms is trained on.
_FIRST_SEED = 1000


def examples(data: Path, rng: np.random.Generator, *, hold_out: bool) -> Iterator[Example]:
    real = list(pairs(data / "mr_chaos_t2/train", hold_out))
    for scan, label in real:
        yield Example(scan, chaos_label(label), _REAL_SHARE / len(real))
    for number in range(4):
        phantom = mr_phantom(
            polycystic=number < 2, coronal=number % 2 > 0, seed=_FIRST_SEED + number
        )
        yield Example(*phantom, _PHANTOM_SHARE / 4)
    for folder, anatomy_of, share, kinds in _SIMULATED:
        subjects = list(pairs(data / folder / "train", hold_out))
        for subject in subjects:
            anatomy = anatomy_of(*subject)
            for coronal, polycystic in kinds:
                size_ml = float(np.exp(rng.uniform(*np.log(SIZES_ML)))) if polycystic else None
                scan, label = simulate(anatomy, rng, coronal=bool(coronal), kidney_ml=size_ml)
                yield Example(scan, label, share / len(subjects) / len(kinds))
