from dataclasses import replace

import numpy as np
import pytest
import torch

from renal_core.models import CT_KIDNEY_TUMOR as MODEL
from renal_core.torch_network import Network
from renal_trainers import loop
from renal_trainers.cases import Example, prepare
from renal_trainers.ct.appearance import with_enhancement
from renal_trainers.ct.patches import KIDNEY_OR_CYST, CtPatches
from renal_trainers.loop import Schedule, train
from renal_trainers.loss import region_loss

CPU = torch.device("cpu")


def patches(scan, label, stage):
    cases = [prepare(Example(scan, label), MODEL, stage)]
    return CtPatches(cases, MODEL, stage, CPU, np.random.default_rng(0))


def test_targets_follow_the_image_through_warps_mirrors_and_pasting(abdomen):
    label = abdomen[1]
    scan = label.with_array(np.where(label.array > 0, 30, -100))
    batch = patches(scan, label, MODEL.segmenter)(24, (3, 64, 64))
    kidney, lesion, tumor = batch.target.unbind(-1)
    assert (batch.image[kidney > 0.99] > -35).float().mean() > 0.97
    assert (batch.image[kidney < 0.01] < -35).float().mean() > 0.97
    assert tumor.any() and (tumor <= lesion + 1e-4).all() and (lesion <= kidney + 1e-4).all()


def test_a_kidney_that_may_hold_cysts_teaches_nothing_about_cysts(abdomen):
    scan, label = abdomen
    unsure = label.with_array(np.where(label.array > 0, KIDNEY_OR_CYST, 0).astype(np.uint8))
    source = patches(scan, unsure, MODEL.segmenter)
    source.centres[:] = np.argwhere(unsure.canonical().array)[5000]
    source.mixture = replace(source.mixture, kidney_pasted=0)
    batch = source(24, (3, 64, 64))
    inside = (batch.target[..., 0] > 0.999) & (batch.known[..., 0] > 0.999)
    assert batch.known[inside].mean(0).tolist() == pytest.approx([1, 0, 1], abs=0.01)


def test_unknown_voxels_give_no_gradient():
    logits = torch.zeros(1, 2, 8, 8, 1, requires_grad=True)
    known = torch.ones_like(logits)
    known[:, 0] = 0
    region_loss(logits, torch.ones_like(logits), known).backward()
    assert not logits.grad[:, 0].any() and (logits.grad[:, 1] < 0).all()


def test_taking_contrast_away_leaves_the_edge_where_it_was():
    share = torch.tensor([0, 0, 0.25, 1, 1.0]).expand(1, 1, 5, 5)
    zero, plain = torch.zeros(1), torch.full((1,), 30.0)
    image = with_enhancement(
        -100 + 300 * share, share, zero, kidney_hu=plain, tissue_hu=plain, keep_bone=zero
    )
    assert torch.allclose(image, -100 + 130 * share)


def test_a_run_that_is_cut_short_resumes_and_learns(abdomen, tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(loop, "_REPORT_SECONDS", -1)
    source, reports = patches(*abdomen, MODEL.finder), []

    def run(until, steps=60):
        def report(progress):
            reports.append(progress)
            if progress.step == until:
                raise KeyboardInterrupt

        schedule = Schedule(batch=6, patch=(2, 32, 32), learning_rate=8e-3, steps=steps)
        train(
            Network(MODEL.finder.architecture),
            source,
            schedule,
            checkpoint=tmp_path / "c",
            report=report,
        )

    with pytest.raises(KeyboardInterrupt):
        run(until=50)
    run(until=None)
    assert [progress.step for progress in reports] == list(range(1, 61))
    losses = [progress.loss for progress in reports]
    assert np.mean(losses[50:]) < 0.7 * np.mean(losses[:5])
    run(until=None, steps=62)
    assert [progress.step for progress in reports[60:]] == [61, 62]
