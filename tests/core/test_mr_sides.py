import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from renal_core.agreement.overlap import dice
from renal_core.labels import Mr
from renal_core.mr_sides import sided, with_sides
from renal_core.volume import Volume
from tests.support.volumes import reordered

SHAPE, STEP_MM = (70, 30, 60), 6.0
AFFINE = np.diag([STEP_MM, STEP_MM, STEP_MM, 1.0])
AFFINE[:3, 3] = -STEP_MM * (np.array(SHAPE) - 1) / 2


def kidney(x_mm, width_mm):
    x, y, z = (STEP_MM * (at - (n - 1) / 2) for at, n in zip(np.indices(SHAPE), SHAPE, strict=True))
    return (x - x_mm) ** 2 + y**2 + (z / 1.7) ** 2 <= (width_mm / 2) ** 2


@given(st.floats(70, 170), st.floats(70, 170), st.floats(-15, 40), st.floats(-20, 20))
def test_kidneys_of_any_size_are_parted_even_where_they_touch(right_mm, left_mm, gap_mm, aside_mm):
    right = kidney(aside_mm + (right_mm + gap_mm) / 2, right_mm)
    left = kidney(aside_mm - (left_mm + gap_mm) / 2, left_mm)
    values = sided(Volume(right | left, AFFINE), 0.0)
    assert dice(values == Mr.kidney_right, right) > 0.95
    assert dice(values == Mr.kidney_left, left) > 0.95


@pytest.mark.parametrize(("x_mm", "side"), [(30, Mr.kidney_right), (-10, Mr.kidney_left)])
def test_one_large_kidney_across_the_midline_stays_whole(x_mm, side):
    mask = kidney(x_mm, 160)
    assert set(sided(Volume(mask, AFFINE), 0.0)[mask]) == {side}


@pytest.mark.parametrize("scale", [1, 0.05])
def test_a_label_gets_its_sides_in_any_voxel_order_and_at_any_size(scale):
    right, left, liver = kidney(60, 60), kidney(-70, 60), kidney(150, 60)
    affine = np.diag([scale, scale, scale, 1]) @ AFFINE
    wrong, truth = (
        reordered(Volume(values.astype(np.uint8), affine), (2, 0, 1), (1, -1, 1))
        for values in (2 * right + left + 3 * liver, right + 2 * left + 3 * liver)
    )
    assert np.array_equal(with_sides(wrong, None).array, truth.array)
    assert not np.array_equal(wrong.array, truth.array)
