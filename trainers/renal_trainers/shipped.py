"""Trains a shipped model on public data: ``python -m renal_trainers.shipped --help``."""

from __future__ import annotations

import argparse
import math
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from renal_core.models import DEFAULT_MODEL, MODELS
from renal_core.torch_network import Network
from renal_core.weights import load_weights, save_weights
from renal_trainers.loop import train
from renal_trainers.recipes import recipe_for


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Train a model on public data.")
    parser.add_argument("data", type=Path, help="the folder with the public data sets")
    parser.add_argument("out", type=Path, help="for checkpoints and weights; a run resumes here")
    parser.add_argument("--model", choices=MODELS, default=DEFAULT_MODEL)
    for name in ("finder", "segmenter"):
        parser.add_argument(f"--{name}-minutes", type=float, default=math.inf)
    parser.add_argument("--steps", type=int, default=math.inf, help="at most, for each network")
    parser.add_argument("--hold-out", action="store_true", help="leave out the validation patients")
    parser.add_argument(
        "--refine", type=Path, help="weights to go on from in small steps; 0 minutes keep a network"
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)

    model = MODELS[options.model]
    seconds = {stage: 60 * getattr(options, f"{stage.name}_minutes") for stage in model.stages}
    if math.isinf(min(options.steps, max(seconds.values()))):
        parser.error("give --steps, or the minutes of each network")
    recipe = recipe_for(model)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(options.seed)
    stages, notes = {}, {"seed": options.seed}
    start = options.refine and load_weights(model, options.refine)
    if start:
        stages, notes = start.stages, notes | {"start": start.notes | {"version": start.version}}
    for stage in model.stages:
        if start and not seconds[stage]:
            continue
        checkpoint = options.out / f"{stage.name}.checkpoint"
        # A resumed run must not draw the same patches again.
        resumed = checkpoint.stat().st_mtime_ns if checkpoint.exists() else 0
        rng = np.random.default_rng([options.seed, resumed])
        schedule = (recipe.tuning if start else recipe.shipping)[stage.name, device.type]
        network = Network(stage.architecture)
        if start:
            network.load_arrays(stages[stage.name])
        source = recipe.public(options.data, options.hold_out, model, stage, device, rng)
        progress = train(
            network,
            source,
            replace(schedule, steps=options.steps, seconds=seconds[stage]),
            checkpoint=checkpoint,
            report=lambda progress: print(progress, flush=True),
        )
        stages[stage.name] = network.arrays()
        notes |= recipe.notes(source, start.notes if start else {})
        notes[stage.name] = asdict(progress) | {"batch": schedule.batch}
    save_weights(model, stages, notes, options.out / f"{model.name}.safetensors")


if __name__ == "__main__":
    main()
