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
from renal_trainers import public_ct
from renal_trainers.cases import prepare
from renal_trainers.ct_patches import CtPatches, Mixture
from renal_trainers.loop import Schedule, train

_RECIPES = {
    "finder": (
        Schedule(batch=48, patch=(8, 64, 64), learning_rate=4e-3),
        Mixture((0.3, 0.2, 0.5), lesion_pasted=0.0, kidney_pasted=0.2, kidneys_removed=0.05),
    ),
    "segmenter": (
        Schedule(batch=32, patch=(8, 112, 112), learning_rate=3e-3),
        Mixture((0.56, 0.32, 0.12), lesion_pasted=0.4, kidney_pasted=0.25, kidneys_removed=0.0),
    ),
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Train ct_kidney_tumor from nothing.")
    parser.add_argument("data", type=Path, help="the folder with ct_kits_slabs and ct_btcv")
    parser.add_argument("out", type=Path, help="for checkpoints and weights; a run resumes here")
    for name in _RECIPES:
        parser.add_argument(f"--{name}-minutes", type=float, required=True)
    parser.add_argument("--batch", type=int, help="stacks a step; 2 to 4 suits a CPU")
    parser.add_argument("--hold-out", action="store_true", help="leave out the validation patients")
    parser.add_argument("--compile", action="store_true", help="compile the segmenter first")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)

    model = CT_KIDNEY_TUMOR
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(options.seed)
    rng = np.random.default_rng(options.seed)
    examples = list(public_ct.examples(options.data, hold_out=options.hold_out))
    stages, notes = {}, {"scans": len(examples), "seed": options.seed}
    for stage in model.stages:
        schedule, mixture = _RECIPES[stage.name]
        schedule = replace(
            schedule,
            seconds=60 * getattr(options, f"{stage.name}_minutes"),
            batch=options.batch or schedule.batch,
            compiled=options.compile and stage is model.segmenter,
        )
        network = Network(stage.architecture)
        cases = [prepare(example, model, stage) for example in examples]
        progress = train(
            network,
            CtPatches(cases, model, stage, mixture, device, rng),
            schedule,
            checkpoint=options.out / f"{stage.name}.checkpoint",
            report=lambda progress: print(progress, flush=True),
        )
        stages[stage.name] = network.arrays()
        notes[stage.name] = asdict(progress) | {"batch": schedule.batch}
    save_weights(model, stages, notes, options.out / f"{model.name}.safetensors")


if __name__ == "__main__":
    main()
