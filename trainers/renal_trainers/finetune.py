"""Fine-tunes a prepared run: ``python -m renal_trainers.finetune RUN``, or under torchrun."""

from __future__ import annotations

import argparse
import math
import os
import sys
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import distributed

from renal_core.models import model_named
from renal_core.torch_network import Network
from renal_core.weights import load_weights, save_weights
from renal_trainers.loop import Progress, train
from renal_trainers.recipes import recipe_for
from renal_trainers.run_folder import RunFolder

#: The finder's share of the time, for reporting progress.
_FINDER_SHARE = 0.1


def fine_tune(run: RunFolder, device: torch.device, rank: int = 0) -> None:
    plan = run.plan()
    if plan is None:
        raise FileNotFoundError(f"no run is prepared in {run.path}")
    start = load_weights(model_named(plan.model), run.start)
    model, recipe, stages = start.model, recipe_for(start.model), dict[str, Any]()
    notes: dict[str, Any] = {"parent": start.version, "scans": len(plan.training)}
    # A resumed run must not draw the same patches again.
    rng = np.random.default_rng([rank, len(run.curve())])
    torch.manual_seed(int(rng.integers(2**31)))
    for stage in model.stages:
        network = Network(stage.architecture)
        network.load_arrays(start.stages[stage.name])
        cases = [run.case(key, stage) for key in plan.training]
        source = recipe.site(cases, model, stage, device, rng)
        span = (0, _FINDER_SHARE) if stage is model.finder else (_FINDER_SHARE * bool(stages), 1)
        train(
            network,
            source,
            replace(recipe.tuning[stage.name, device.type], steps=plan.steps),
            checkpoint=run.path / f"{stage.name}.checkpoint",
            report=partial(_report, run, stage.name, span),
        )
        stages[stage.name] = network.arrays()
        notes |= recipe.notes(source, start.notes)
    if rank == 0:
        processes = distributed.get_world_size() if distributed.is_initialized() else 1
        notes |= {"steps": plan.steps, "processes": processes}
        save_weights(model, stages, notes, run.result)


def _report(run: RunFolder, stage: str, span: tuple[float, float], progress: Progress) -> None:
    if not math.isfinite(progress.loss):
        raise FloatingPointError("the loss is no longer finite")
    done = span[0] + progress.done * (span[1] - span[0])
    run.extend_curve({"stage": stage, "step": progress.step, "loss": progress.loss, "done": done})


def _exit_when_input_ends() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--cpu", action="store_true", help="even if there is a GPU")
    parser.add_argument("--tethered", action="store_true", help="exit when standard input closes")
    options = parser.parse_args()
    if options.tethered:
        threading.Thread(target=_exit_when_input_ends, daemon=True).start()
    os.nice(10)  # Annotators come first.
    device = torch.device("cpu")
    if torch.cuda.is_available() and not options.cpu:
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if "RANK" not in os.environ:
        fine_tune(RunFolder(options.run), device)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    fine_tune(RunFolder(options.run), device, distributed.get_rank())
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
