"""Generated abdomens for training: they add cysts, missing kidneys and exact outlines."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from renal_core.phantom import Phantom
from renal_trainers.cases import Example

_COUNT = 8

#: The demo and the tests use small seeds, so none of their phantoms is trained on.
_FIRST_SEED = 1000

_KIDNEYS = (("right", "left"), ("right",), ("right", "left"), ("left",))


def examples() -> Iterator[Example]:
    rng = np.random.default_rng(_FIRST_SEED)
    for number in range(_COUNT):
        kidneys = _KIDNEYS[number % len(_KIDNEYS)]
        phantom = Phantom(
            _FIRST_SEED + number,
            kidneys=kidneys,
            tumors=((kidneys[0], rng.uniform(18, 50)),) * (number % 3 > 0),
            cysts=((kidneys[-1], rng.uniform(12, 28)),),
            contrast=number % 3 > 0 or number == 0,
            shape=(224, 168, 72),
            spacing_mm=(1.5, 1.5, 3.0),
        )
        yield Example(*phantom.render(), weight=1.2)
