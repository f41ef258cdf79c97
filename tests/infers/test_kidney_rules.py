import numpy as np
import pytest

from renal_core.resample import Lattice
from renal_core.volume import Volume
from renal_infers.kidney_rules import paint


@pytest.mark.parametrize(
    ("probability", "hu", "seen_hu", "is_kidney"),
    [
        (0.55, -90, -90, False),
        (0.48, 20, 20, True),
        (0.48, 20, 90, False),
        (0.9, -90, 0, True),  # The fat within an angiomyolipoma.
        (0.3, 900, 100, False),
    ],
)
def test_a_voxels_own_value_settles_only_what_the_network_is_unsure_of(
    probability, hu, seen_hu, is_kidney
):
    box, decided = (slice(0, 2),) * 3, np.zeros((3, 2, 2, 2), np.float32)
    decided[0] = probability
    view, seen = Volume(np.full((2, 2, 2), hu), np.eye(4)), np.full((2, 2, 2), seen_hu)
    assert (paint(decided, seen, Lattice.covering(box, np.ones(3)), view, box) == is_kidney).all()
