import numpy as np
import pytest
import torch

from renal_core.biopsy_phantom import biopsy_phantom
from renal_core.labels import IGNORED, Pas
from renal_core.models import PAS_BIOPSY as MODEL
from renal_core.models.pas import BORDER
from renal_trainers.pas import public
from renal_trainers.pas.cases import ON_BORDER, prepare_case
from renal_trainers.pas.patches import PasPatches
from renal_trainers.pas.recipe import RECIPE
from renal_trainers.pas.targets import meanings

SHIPPED = {"assessed": ["glomerulus", "sclerotic_glomerulus"]}


def source_of(examples, kind=PasPatches):
    cases = [prepare_case(example, MODEL, MODEL.segmenter) for example in examples]
    return kind(cases, MODEL, MODEL.segmenter, torch.device("cpu"), np.random.default_rng(0))


def squares(value, labelled=None, um_per_px=1.0):
    """A dark square on a pale tile."""
    label = np.pad(np.full((160, 160), value, np.uint8), 120)
    colours = np.where(label[..., None] > 0, (90, 20, 90), (235, 220, 235)).astype(np.uint8)
    return public.example(colours, label, um_per_px, labelled=labelled and frozenset(labelled))


def taught(value, *labelled):
    target, known = meanings(frozenset(labelled))[:, value]
    return "".join(str(int(t)) if k else "?" for t, k in zip(target, known, strict=True))


def test_a_pixel_teaches_only_what_its_annotator_looked_for():
    assert taught(0, Pas.glomerulus) == "0????????"
    assert taught(0, *Pas) == "0??0?0000"
    assert taught(Pas.glomerulus, Pas.glomerulus) == "1??0?0000"
    assert taught(Pas.glomerulus, Pas.glomerulus, Pas.sclerotic_glomerulus) == "10?0?0000"
    assert taught(Pas.atrophic_tubule + ON_BORDER, *Pas) == "0??110001"
    assert taught(IGNORED, *Pas) == "?????????"


@pytest.mark.parametrize("um_per_px", [0.5, 3.0])
def test_targets_follow_the_picture_through_warps_and_stains(um_per_px):
    batch = source_of([squares(Pas.artery, um_per_px=um_per_px)])(12, (3, 96, 96))
    grey, artery = batch.image.mean(dim=1), batch.target[:, 0, ..., Pas.artery - 1] > 0
    assert ((grey < 150) == artery).float().mean() > 0.98 and artery.float().mean() > 0.03
    assert (
        torch.stack([p[a].mean() for p, a in zip(grey, artery, strict=True) if a.any()]).std() > 3
    )


def test_a_thin_line_between_structures_becomes_a_border_but_the_edge_of_the_unseen_does_not():
    label = np.full((200, 400), Pas.tubule, np.uint8)
    label[:, 100], label[:, 300:] = 0, IGNORED
    example = public.example(np.zeros((200, 400, 3), np.uint8), label, 0.25)
    row = prepare_case(example, MODEL, MODEL.segmenter).label[0, 5]
    places_um = (np.flatnonzero(meanings(frozenset(Pas))[0, row, BORDER]) + 0.5) * 100 / len(row)
    assert len(places_um) >= 2 and np.abs(places_um - 25).max() < 3.5


def test_a_class_is_assessed_once_enough_of_it_is_drawn():
    def after(*examples):
        return RECIPE.notes(source_of(examples), SHIPPED)["assessed"][2:]

    assert after(squares(Pas.artery, Pas)) == ["artery"]
    assert after(squares(Pas.artery, um_per_px=0.25)) == []
    assert after(squares(Pas.atrophic_tubule)) == []
    assert after(squares(Pas.atrophic_tubule), squares(Pas.tubule)) == ["tubule", "atrophic_tubule"]


def test_tiles_of_tubules_alone_keep_teaching_the_shipped_glomeruli(data):
    tile = [tile for tile in public.tiles(data, "train") if tile.source == "hubmap"][2]
    image = tile.image()[340:740, 520:920]
    example = public.example(image, 0 * image[..., 0], 1.0, labelled=frozenset({Pas.tubule}))
    batch = source_of([example], RECIPE.site)(4, (3, 112, 112))
    assert batch.known[..., 0].all() and (batch.target[..., 0] > 0.8).float().mean() > 0.03
    assert not batch.known[..., Pas.artery - 1].any()


def test_no_slide_is_on_two_sides_of_a_split(data):
    train, test = ({t.slide for t in public.tiles(data, split)} for split in ("train", "test"))
    assert train & test == {"aidpath_unknown"} and train >= public.VALIDATION


def test_the_phantom_has_all_eight_classes_and_touching_tubules():
    _, label, instances = biopsy_phantom(700, 900)
    assert np.unique(label).tolist() == [0, *Pas]
    assert ((label[:, :-2] == Pas.tubule) & (label[:, 1:-1] == 0) & (label[:, 2:] == 4)).sum() > 500
    assert (instances[label == Pas.interstitium] == 0).all()
