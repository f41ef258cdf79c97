import numpy as np
import pytest

from renal.api import load_segmenter
from renal_core.agreement.overlap import dice
from renal_core.errors import GeometryError
from renal_core.labels import Ct
from renal_infers.clicks import Click, correct


def centre(mask):
    return tuple(np.argwhere(mask).mean(axis=0).round().astype(int))


def corrected(abdomen, array, *clicks):
    label = abdomen[1].with_array(array.copy())
    correct(load_segmenter("ct_kidney_tumor"), abdomen[0], label, clicks)
    return label.array


@pytest.mark.parametrize(("kind", "host"), [(Ct.tumor, Ct.kidney_left), (Ct.cyst, Ct.kidney_right)])
def test_one_click_adds_a_missed_lesion_and_nothing_else(abdomen, kind, host):
    truth = abdomen[1].array
    missed = np.where(truth == kind, host, truth).astype(np.uint8)
    after = corrected(abdomen, missed, Click(centre(truth == kind), kind, True))
    assert dice(after == kind, truth == kind) > 0.75
    assert set(after[after != missed]) == {kind}


def test_one_click_removes_a_false_tumour_and_leaves_the_true_one(abdomen):
    truth = abdomen[1].array
    false = truth == Ct.kidney_right
    false[:, :, : np.argwhere(false)[:, 2].max() - 6] = False
    after = corrected(
        abdomen,
        np.where(false, Ct.tumor, truth).astype(np.uint8),
        Click(centre(false), Ct.tumor, False),
    )
    assert np.mean(after[false] == Ct.kidney_right) > 0.85
    assert np.array_equal(after == Ct.tumor, truth == Ct.tumor)


def test_a_click_is_obeyed_even_against_the_model(abdomen):
    truth = abdomen[1].array
    click = Click(centre(truth == Ct.tumor), Ct.tumor, False)
    assert corrected(abdomen, truth, click)[click.voxel] != Ct.tumor


def test_a_click_that_already_holds_changes_nothing(abdomen):
    truth = abdomen[1].array
    assert np.array_equal(
        corrected(abdomen, truth, Click(centre(truth == 3), Ct.tumor, True)), truth
    )


def test_a_click_outside_the_scan_is_refused(abdomen):
    with pytest.raises(GeometryError, match="outside the scan"):
        corrected(abdomen, abdomen[1].array, Click((-1, 0, 0), Ct.tumor, True))


def test_a_click_at_a_tumours_edge_trims_it_and_keeps_its_heart(abdomen):
    tumor = abdomen[1].array == Ct.tumor
    click = Click(tuple(np.argwhere(tumor)[20]), Ct.tumor, False)
    after = corrected(abdomen, abdomen[1].array, click)
    assert after[click.voxel] != Ct.tumor
    assert dice(after == Ct.tumor, tumor) > 0.85
