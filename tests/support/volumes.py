"""Small generated volumes, and other ways to store the same one."""

import numpy as np
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from renal_core.volume import Volume

voxel_orders = st.tuples(st.permutations(range(3)), st.tuples(*[st.sampled_from([1, -1])] * 3))


def reordered(volume, order, steps):
    """The same voxels in the same places, with the axes permuted and flipped."""
    turned = Volume(volume.array.transpose(order), volume.affine[:, [*order, 3]])
    flipped = turned.crop(tuple(slice(None, None, step) for step in steps))
    return flipped.with_array(np.asfortranarray(flipped.array))


@st.composite
def oblique_volumes(draw, dtype=np.int16):
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    affine = np.eye(4)
    affine[:3, :3] = Rotation.random(random_state=rng).as_matrix() * rng.uniform(0.4, 5, 3)
    affine[:3, 3] = rng.uniform(-300, 300, 3)
    return Volume(rng.integers(0, 200, rng.integers(2, 9, 3)).astype(dtype), affine)
