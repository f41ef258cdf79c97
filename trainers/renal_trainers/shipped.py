"""Trains a shipped model from nothing: ``python -m renal_trainers.shipped --help``."""

from __future__ import annotations

import argparse
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from renal_core.models import CT_KIDNEY_TUMOR
from renal_core.torch_network import Network
from renal_core.weights import save_weights
from renal_trainers import generated_ct, public_ct
from renal_trainers.cases import prepare
from renal_trainers.ct_patches import CtPatches
from renal_trainers.loop import Schedule, train

#: A CPU learns more from many small steps than from a few large ones.
_RECIPES = {
    ("finder", "cuda"): Schedule(batch=96, patch=(8, 64, 64), learning_rate=4e-3),
    ("finder", "cpu"): Schedule(batch=10, patch=(3, 48, 48), learning_rate=5e-3, settle_at=0.9),
    ("segmenter", "cuda"): Schedule(batch=48, patch=(8, 112, 112), learning_rate=2e-3),
    ("segmenter", "cpu"): Schedule(batch=7, patch=(3, 80, 80), learning_rate=3.5e-3, settle_at=0.8),
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Train ct_kidney_tumor from nothing.")
    parser.add_argument("data", type=Path, help="the folder with ct_kits_slabs and ct_btcv")
    parser.add_argument("out", type=Path, help="for checkpoints and weights; a run resumes here")
    for stage in CT_KIDNEY_TUMOR.stages:
        parser.add_argument(f"--{stage.name}-minutes", type=float, required=True)
    parser.add_argument("--hold-out", action="store_true", help="leave out the validation patients")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)

    model = CT_KIDNEY_TUMOR
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(options.seed)
    rng = np.random.default_rng(options.seed)
    examples = [
        *public_ct.examples(options.data, hold_out=options.hold_out),
        *generated_ct.examples(),
    ]
    stages, notes = {}, {"scans": len(examples), "seed": options.seed}
    for stage in model.stages:
        schedule = _RECIPES[stage.name, device.type]
        schedule = replace(
            schedule,
            seconds=60 * getattr(options, f"{stage.name}_minutes"),
        )
        network = Network(stage.architecture)
        cases = [prepare(example, model, stage) for example in examples]
        progress = train(
            network,
            CtPatches(cases, model, stage, device, rng),
            schedule,
            checkpoint=options.out / f"{stage.name}.checkpoint",
            report=lambda progress: print(progress, flush=True),
        )
        stages[stage.name] = network.arrays()
        notes[stage.name] = asdict(progress) | {"batch": schedule.batch}
    save_weights(model, stages, notes, options.out / f"{model.name}.safetensors")


if __name__ == "__main__":
    main()
