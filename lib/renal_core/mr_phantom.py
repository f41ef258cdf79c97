"""Generated abdominal T2 MR with its true label, for the demo and for tests. Not patient data."""

from __future__ import annotations

import numpy as np

from renal_core.labels import Mr
from renal_core.phantom import LIVER, Phantom
from renal_core.resample import Lattice, nearest, resample
from renal_core.volume import Volume

#: T2 signal, by the HU of the CT phantom's tissues.
_SIGNAL = {-1000: 5, -300: 5, -100: 110, -20: 130, 10: 900, 30: 600, 52: 170, 85: 330, 112: 330}
_SIGNAL |= {125: 640, 160: 720, 205: 700, 260: 200, 700: 60}


def mr_phantom(
    *, polycystic: bool = False, coronal: bool = False, seed: int = 0
) -> tuple[Volume, Volume]:
    """Slices of 6 mm. The polycystic one has three large cysts in each kidney."""
    cysts = tuple((side, size) for side in ("right", "left") for size in (44, 36, 28))
    phantom = Phantom(seed, cysts=cysts * polycystic, shape=(180, 132, 168), spacing_mm=(2, 2, 2))
    scan, label = phantom.render()
    x, y, z = (
        ((np.arange(size) - (size - 1) / 2) * mm).astype(np.float32)
        for size, mm in zip(scan.shape, np.diag(scan.affine), strict=False)
    )
    x, y = x[:, None, None], y[:, None]
    reach = sum(((at - c) / r) ** 2 for at, c, r in zip((x, y, z), *LIVER, strict=True))
    liver, kidney = (reach <= 1) & (np.abs(scan.array - 112) < 55), label.array > 0
    values = np.where(kidney, np.where(x > 0, Mr.kidney_right, Mr.kidney_left), liver * Mr.liver)
    signal = np.interp(scan.array, list(_SIGNAL), list(_SIGNAL.values())).astype(np.float32)
    signal[values == Mr.liver] = 330
    signal[kidney] = np.where(label.array[kidney] > Mr.kidney_left, 1000, 690)
    whole = tuple(slice(0, size) for size in scan.shape)
    lattice = Lattice.covering(whole, np.array([1, 3, 1] if coronal else [1, 1, 3]))
    noise = np.random.default_rng(seed).normal(0, 14, lattice.shape)
    image = np.abs(resample(signal, lattice) + noise).astype(np.int16, order="F")
    affine = lattice.affine(scan)
    truth = nearest(values, lattice).astype(np.uint8, order="F")
    return Volume(image, affine, "MR"), Volume(truth, affine)
