from dataclasses import replace

import numpy as np

from renal_core.models import CT_KIDNEY_TUMOR as MODEL
from renal_core.weights import load_weights, shipped_path
from renal_trainers import shipped
from renal_trainers.cases import Example, prepare
from renal_trainers.ct.patches import CtPatches
from renal_trainers.ct.recipe import RECIPE


def test_refining_moves_one_network_and_records_its_start(abdomen, tmp_path, monkeypatch):
    def public(data, hold_out, model, stage, device, rng):
        return CtPatches([prepare(Example(*abdomen), model, stage)], model, stage, device, rng)

    monkeypatch.setattr(shipped, "recipe_for", lambda model: replace(RECIPE, public=public))
    start = shipped_path(MODEL)
    shipped.main(["-", str(tmp_path), f"--refine={start}", "--finder-minutes=0", "--steps=2"])
    before, after = (load_weights(MODEL, path) for path in (start, tmp_path / start.name))
    moved = {
        stage: max(np.abs(after.stages[stage][k] - x).max() for k, x in old.items() if x.ndim > 1)
        for stage, old in before.stages.items()
    }
    assert moved["finder"] == 0 and 0 < moved["segmenter"] < 0.05
    assert after.notes["start"]["version"] == before.version
