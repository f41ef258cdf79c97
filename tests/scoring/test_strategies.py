import numpy as np
import pytest

from renal.api import load_segmenter
from renal_core.errors import NotFoundError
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


def test_a_barely_visible_tumour_raises_uncertainty_where_it_is(abdomen):
    scan, truth = abdomen
    tumor, segmenter = truth.array == 3, load_segmenter("ct_kidney_tumor")
    faint = scan.with_array(np.where(tumor, 170 + scan.array // 8, scan.array))
    clear, unclear = segmenter(scan), segmenter(faint)
    assert uncertainty(unclear) > uncertainty(clear)
    doubts = uncertainty_map(unclear).array
    assert doubts[tumor].mean() > 3 * doubts[truth.array == 1].mean()
    first = doubtful_slices(unclear)[0]
    assert tumor.take(first["index"], first["axis"]).any()
