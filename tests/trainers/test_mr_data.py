import numpy as np
import pytest
import torch

from renal_core.labels import Mr
from renal_core.models import MR_KIDNEY_LIVER as MODEL
from renal_core.mr_phantom import mr_phantom
from renal_trainers.cases import Example
from renal_trainers.mr.anatomy import from_btcv
from renal_trainers.mr.cases import prepare_case
from renal_trainers.mr.patches import MrPatches
from renal_trainers.mr.simulation import simulate
from renal_trainers.public import pairs


@pytest.fixture(scope="module")
def phantom():
    return mr_phantom(coronal=True)


def draw(example):
    cases = [prepare_case(example, MODEL, MODEL.segmenter)]
    source = MrPatches(cases, MODEL, MODEL.segmenter, torch.device("cpu"), np.random.default_rng(0))
    return source(8, (3, 96, 96))


def test_simulated_kidneys_have_the_size_asked_for_and_keep_their_sides(data):
    anatomy = from_btcv(*next(pairs(data / "ct_btcv/train", hold_out=False)))
    rng = np.random.default_rng(0)
    scan, label = simulate(anatomy, rng, coronal=True, kidney_ml=1500, pixel_mm=3)
    right, left = (label.to_mm(np.argwhere(label.array == value)) for value in (1, 2))
    assert right[:, 0].mean() > left[:, 0].mean() + 100
    assert (len(right) + len(left)) * label.voxel_ml == pytest.approx(3000, rel=0.35)
    assert scan.same_grid(label)
    assert scan.canonical().spacing_mm.argmax() == 1


def test_targets_stay_on_the_bright_kidneys(phantom):
    patches = draw(Example(*phantom))
    kidney = patches.target[..., 0] > 0.9
    assert patches.image[kidney].mean() > 1.5 * patches.image[~kidney].mean()


def test_a_site_that_outlines_only_kidneys_teaches_only_that_they_are_not_liver(phantom):
    scan, label = phantom
    kidneys = label.with_array(label.array * (label.array != Mr.liver))
    patches = draw(Example(scan, kidneys, labelled=frozenset({Mr.kidney_right, Mr.kidney_left})))
    kidney, liver_known = patches.target[..., 0], patches.known[..., 1]
    assert liver_known[kidney > 0.9].mean() > 0.8
    assert not liver_known[kidney == 0].any()
