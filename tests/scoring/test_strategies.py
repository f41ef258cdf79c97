import numpy as np
import pytest

from renal.api import load_segmenter
from renal_core.errors import NotFoundError
from renal_core.phantom import DEMO_PHANTOMS
from renal_scoring.strategies import choose
from renal_scoring.uncertainty import doubtful_slices, uncertainty, uncertainty_map

UNCERTAINTY = np.array([0.2, 0.9, np.nan, 0.8, 0.5])
FEATURES = np.array([[9.0], [0.0], [0.0], [0.1], [5.0]])


def order(strategy, known=(), seed=0):
    return choose(
        strategy, 5, uncertainty=UNCERTAINTY, features=FEATURES,
        known=np.reshape(known, (-1, 1)), rng=np.random.default_rng(seed),
    )  # fmt: skip


def test_pure_uncertainty_puts_unscored_cases_last():
    assert order("uncertainty") == [1, 3, 4, 0, 2]


def test_variety_puts_off_the_twin_of_a_chosen_or_labelled_case():
    assert order("varied") == [1, 4, 0, 3, 2]
    assert order("varied", known=[0.0])[:2] == [4, 0]


def test_shuffle_can_serve_any_case_first():
    assert {order("shuffle", seed=seed)[0] for seed in range(50)} == set(range(5))


def test_an_unknown_strategy_is_refused():
    with pytest.raises(NotFoundError, match="varied, uncertainty, shuffle"):
        order("first")


def test_noise_raises_uncertainty(abdomen):
    scan, segmenter = abdomen[0], load_segmenter("ct_kidney_tumor")
    noisy = scan.with_array(scan.array + np.random.default_rng(0).normal(0, 120, scan.shape))
    assert uncertainty(segmenter(noisy)) > 2 * uncertainty(segmenter(scan))


def test_a_healthy_scan_ranks_below_one_with_a_tumour(abdomen):
    healthy = DEMO_PHANTOMS["phantom_healthy"].render()[0]
    segmenter = load_segmenter("ct_kidney_tumor")
    assert uncertainty(segmenter(healthy)) < uncertainty(segmenter(abdomen[0]))


def test_doubt_gathers_at_the_tumour(abdomen):
    segmentation, truth = load_segmenter("ct_kidney_tumor")(abdomen[0]), abdomen[1].array
    doubts = uncertainty_map(segmentation).array
    assert doubts[truth == 3].mean() > 3 * doubts[truth == 1].mean()
    first = doubtful_slices(segmentation)[0]
    assert (truth == 3).take(first["index"], first["axis"]).any()
