import numpy as np
import pytest
import torch

from renal_core.agreement.overlap import dice
from renal_core.formats import nifti
from renal_core.labels import Us
from renal_core.models import US_KIDNEY as MODEL
from renal_core.models.us import GRID
from renal_core.pictures import picture
from renal_core.torch_network import Network
from renal_core.us_phantom import us_phantom
from renal_core.weights import load_weights, shipped_path
from renal_infers.ultrasound import UsSegmenter
from renal_trainers.cases import Example
from renal_trainers.loop import Schedule, train
from renal_trainers.us.anatomy import body_from
from renal_trainers.us.bmode import simulate
from renal_trainers.us.cases import MAX_FRAMES, prepare_case
from renal_trainers.us.recipe import RECIPE

FRAME, LABEL, _ = us_phantom(size=(150, 200))
WEIGHTS = load_weights(MODEL, shipped_path(MODEL))


def case_of(*labels):
    example = Example(picture(np.stack([FRAME] * len(labels))), picture(np.stack(labels)))
    return prepare_case(example, MODEL, MODEL.segmenter)


def source_of(label):
    device, rng = torch.device("cpu"), np.random.default_rng(0)
    return RECIPE.site([case_of(label)], MODEL, MODEL.segmenter, device, rng)


@pytest.fixture(scope="module")
def body(data):
    folder, name = data / "ct_btcv/test", "btcv_0022.nii.gz"
    return body_from(nifti.read(folder / name), nifti.read(folder / "labels/final" / name))


@pytest.fixture(scope="module")
def kidney_views(body):
    rng = np.random.default_rng(0)
    return [pair for pair in (simulate(body, rng) for _ in range(40)) if pair[1].any()]


def test_simulated_kidneys_have_a_bright_centre_of_a_sonographers_size(kidney_views):
    centred = [(frame, label) for frame, label in kidney_views if label.max() == 2]
    assert len(centred) > 30
    assert np.mean([f[m == 2].mean() > f[m == 1].mean() for f, m in centred]) > 0.75
    assert 0.15 < np.median([(m == 2).sum() / (m > 0).sum() for _, m in centred]) < 0.35


def test_many_views_of_other_organs_have_no_kidney(body):
    rng = np.random.default_rng(0)
    views = [simulate(body, rng, of_kidney=False) for _ in range(20)]
    assert sum(not label.any() for _, label in views) > 5
    assert all(frame.max() > 80 and frame[0, 0] == 0 for frame, _ in views)


def test_the_shipped_model_outlines_frames_simulated_from_an_unseen_patient(kidney_views):
    segmenter = UsSegmenter(WEIGHTS, device="cpu")
    assert np.median([dice(segmenter.outline(f)[0] > 0, m > 0) for f, m in kidney_views]) > 0.85


def test_only_the_outlined_frames_of_a_clip_are_learned_from_unless_it_has_none():
    empty = 0 * LABEL
    assert case_of(empty, LABEL, empty).label.max(axis=(1, 2)).tolist() == [Us.central_complex]
    assert len(case_of(empty, empty).image) == 2
    assert MAX_FRAMES / 2 < len(case_of(*[LABEL] * (MAX_FRAMES + 5)).image) <= MAX_FRAMES


def test_targets_follow_the_frame_through_its_variations():
    batch = source_of(LABEL)(12, (5, *GRID))
    assert batch.known.all()
    for brightness, target in zip(batch.image[:, -1], batch.target[:, 0] > 0.9, strict=True):
        cortex = target[..., 0] & ~target[..., 1]
        assert brightness[target[..., 1]].median() > 1.3 * brightness[cortex].median()


def test_an_outline_without_a_centre_does_not_teach_that_there_is_none():
    batch = source_of(LABEL.clip(0, 1))(4, (5, *GRID))
    inside = batch.target[..., 0] == 1
    assert inside.any() and batch.known[..., 0].all() and not batch.known[..., 1][inside].any()


def test_fine_tuning_learns_a_sites_own_way_of_drawing():
    network, losses = Network(MODEL.segmenter.architecture), []
    network.load_arrays(WEIGHTS.stages["segmenter"])
    for steps in (1, 20, 1):
        schedule = Schedule(4, (1, *GRID), 1e-3, steps=steps, settle_at=0)
        source = source_of(np.roll(LABEL, 5, axis=0))
        losses.append(train(network, source, schedule, checkpoint=None, report=print).loss)
    assert losses[-1] < 0.7 * losses[0]
