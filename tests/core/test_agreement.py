from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import ndimage
from scipy.spatial.distance import cdist

from renal_core.agreement.overlap import Overlap, dice
from renal_core.agreement.statistics import agreement, intraclass, summary
from renal_core.agreement.surfaces import surface_dice, surface_distances
from renal_core.masks import points_mm, shell
from renal_core.volume import Volume

seeds = st.integers(0, 10**6)
spacings = st.tuples(st.floats(0.5, 1.2), st.floats(0.5, 1.2), st.floats(0.5, 5))


def two_masks(seed, affine):
    """Ragged blobs that reach the image's edge and partly agree."""
    first, second = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(2, 30, 26, 18)), (0, 2, 2, 2)
    )
    fields = first, first + 0.7 * second
    return [Volume(field > np.percentile(field, 88), affine) for field in fields]


@settings(max_examples=8)
@given(seeds, spacings)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_overlap_and_distances_agree_with_monai(seed, spacing):
    import torch
    from monai import metrics

    a, b = two_masks(seed, np.diag([*spacing, 1]))
    pair = [torch.from_numpy(mask.array[None, None]) for mask in (a, b)]
    options = {"include_background": True, "spacing": spacing}
    overlap, distances = Overlap.of(a.array, b.array), surface_distances(a, b)
    hausdorff = partial(metrics.compute_hausdorff_distance, **options)
    counts = metrics.get_confusion_matrix(*(mask.float() for mask in pair))
    ours, theirs = zip(
        (overlap.dice, metrics.compute_dice(*pair)),
        (overlap.jaccard, metrics.compute_iou(*pair)),
        (overlap.sensitivity, metrics.compute_confusion_matrix_metric("sensitivity", counts)),
        (overlap.precision, metrics.compute_confusion_matrix_metric("precision", counts)),
        (distances.hausdorff_mm, hausdorff(*pair)),
        (distances.hausdorff95_mm, hausdorff(*pair, percentile=95)),
        (
            distances.mean_surface_distance_mm,
            metrics.compute_average_surface_distance(*pair, symmetric=True, **options),
        ),
        strict=True,
    )
    assert ours == approx([value.item() for value in theirs], rel=1e-4)


@given(seeds, spacings, st.sampled_from([1.033, 1.133, 1.15, 6.1]))
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_surface_dice_agrees_with_the_surface_distance_package(seed, spacing, tolerance_mm):
    import surface_distance

    a, b = two_masks(seed, np.diag([*spacing, 1]))
    theirs = surface_distance.compute_surface_distances(a.array, b.array, spacing)
    expected = surface_distance.compute_surface_dice_at_tolerance(theirs, tolerance_mm)
    assert surface_dice(a, b, tolerance_mm) == approx(expected, abs=1e-3)


@settings(max_examples=8)
@given(seeds, st.floats(-2, 2))
def test_distances_are_true_millimetres_under_a_tilted_gantry(seed, shear_mm):
    affine = np.diag([0.8, 0.8, 3, 1])
    affine[1, 2] = shear_mm
    a, b = two_masks(seed, affine)
    apart = cdist(*(points_mm(mask.with_array(shell(mask.array))) for mask in (a, b)))
    nearest = np.concatenate([apart.min(axis=0), apart.min(axis=1)])
    distances = surface_distances(a, b)
    assert distances.mean_surface_distance_mm == approx(nearest.mean())
    assert distances.hausdorff_mm == approx(nearest.max())


def test_two_empty_masks_score_one_and_one_empty_mask_zero():
    empty, full = np.zeros(4, bool), np.ones(4, bool)
    assert (dice(empty, empty), dice(empty, full), dice(full, empty)) == (1, 0, 0)
    assert Overlap.of(full, empty).sensitivity is None


def test_icc_of_the_table_of_shrout_and_fleiss():
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    absolute, consistency = intraclass(np.array(ratings, float)).values()
    assert list(absolute.values()) == approx([0.28976, 0.0188, 0.7611, "poor"], abs=5e-5)
    assert list(consistency.values()) == approx([0.71484, 0.3425, 0.9459, "moderate"], abs=5e-5)


def test_only_the_absolute_icc_sees_a_constant_bias():
    figures = agreement([150, 161, 170, 181], [100, 110, 120, 130])
    assert figures["icc_3_1"]["value"] > 0.99 > 0.2 > figures["icc_2_1"]["value"]


def test_errors_of_a_series_worked_by_hand():
    figures = agreement([104, 190, 330, 480], [100, 200, 300, 400])
    assert figures["mean_absolute_error"] == 31
    assert figures["mean_absolute_percent_error"] == 9.75
    assert (figures["within_5_percent"], figures["within_10_percent"]) == (0.5, 0.75)
    sd = (4712 / 3) ** 0.5
    assert list(figures["bland_altman"].values()) == approx(
        [4, 26, sd, 26 - 1.96 * sd, 26 + 1.96 * sd], rel=1e-4
    )
    assert figures["bland_altman_percent"]["bias"] == 7.25
    assert figures["wilcoxon_p"] == 6 / 16
    assert figures["paired_t_p"] == approx(0.281, abs=1e-3)


@pytest.mark.parametrize("values", [[5.0], [5.0, 6.0], [0.0] * 4])
def test_what_too_few_or_constant_values_cannot_give_is_null(values):
    figures = agreement(values, values)
    assert figures["mean_absolute_error"] == 0
    assert [figures[name] for name in ("pearson_r", "wilcoxon_p", "icc_2_1")] == [None] * 3


def test_a_summary_leaves_out_what_is_absent():
    assert summary([1, None, 3])["mean"] == 2
    assert summary([None])["mean"] is None
