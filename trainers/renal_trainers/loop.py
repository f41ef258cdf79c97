"""The one training loop."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel

from renal_core.files import replacing
from renal_core.models import network_input
from renal_core.torch_network import Network
from renal_trainers.clicks import simulated_hints
from renal_trainers.loss import region_loss
from renal_trainers.optimizer import Optimizer
from renal_trainers.sampler import Sampler
from renal_trainers.sampling import offsets_mm

#: The shares of a run in which the learning rate rises, and falls to nothing.
_WARM_UP, _COOL_DOWN = 0.01, 0.8
_REPORT_SECONDS = 10.0


@dataclass(frozen=True)
class Schedule:
    """How much to train. The run ends at whichever of its two budgets is spent first."""

    batch: int
    patch: tuple[int, int, int]
    learning_rate: float
    steps: float = math.inf
    seconds: float = math.inf
    weight_decay: float = 0.05
    settle_at: float = 1.0
    """The share of the run after which batch normalisation is fixed, as it is in use. A network
    otherwise leans on the statistics of its small batches."""

    def share_done(self, step: int, seconds: float) -> float:
        return min(max(step / self.steps, seconds / self.seconds), 1.0)


@dataclass(frozen=True)
class Progress:
    step: int
    seconds: float
    done: float
    """From 0 to 1."""
    loss: float


def train(
    network: Network,
    source: Sampler[Any],
    schedule: Schedule,
    *,
    checkpoint: Path | None,
    report: Callable[[Progress], None],
) -> Progress:
    """Train in place. The run resumes from the checkpoint if there is one.

    Under torchrun the processes share gradients, and the budget must be in steps.
    """
    device = source.device
    network.to(device)
    optimizer = Optimizer(network, schedule.weight_decay)
    progress = Progress(0, 0.0, 0.0, math.nan)
    if checkpoint and checkpoint.exists():
        progress = _resume(checkpoint, network, optimizer)
    run = DistributedDataParallel(network) if distributed.is_initialized() else network
    step, seconds = progress.step, progress.seconds
    done = schedule.share_done(step, seconds)  # A finished run goes on if its budget has grown.
    losses: list[Tensor] = []
    clock = None
    while done < 1:
        inputs, target, known = _batch(network.eval(), source, schedule)
        network.train(done < schedule.settle_at)
        loss = region_loss(_logits(run, inputs), target, known)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        rise, fall = min((done + 1e-3) / _WARM_UP, 1.0), min((1 - done) / _COOL_DOWN, 1.0)
        optimizer.step(step + 1, schedule.learning_rate * rise * fall)
        losses.append(loss.detach())

        # The first step is not timed: it holds cuDNN's tuning.
        now = time.monotonic()
        step, seconds, clock = step + 1, seconds + now - (clock or now), now
        done = schedule.share_done(step, seconds)
        if done == 1 or seconds - progress.seconds > _REPORT_SECONDS:
            progress = Progress(step, seconds, done, torch.stack(losses).mean().item())
            losses.clear()
            if not distributed.is_initialized() or distributed.get_rank() == 0:
                if checkpoint:
                    _save(checkpoint, network, optimizer, progress)
                report(progress)
    network.eval()
    return progress


@torch.no_grad()
def _batch(network: Network, source: Sampler[Any], schedule: Schedule) -> tuple[Tensor, ...]:
    design, (depth, height, width) = network.design, schedule.patch
    patches = source(schedule.batch, (depth + design.planes - 1, height, width))
    own = slice(design.context, design.context + depth)
    target, known = patches.target[:, own], patches.known[:, own]
    inputs = network_input(patches.image, source.window).unfold(1, design.planes, 1)
    if design.hints:
        inputs = torch.cat([inputs, torch.zeros_like(target)], dim=-1)
        clicked = slice(0, max(round(schedule.batch / 5), 1))
        probability = _logits(network, inputs[clicked]).sigmoid()
        inputs[clicked, ..., -design.outputs :] = simulated_hints(
            probability,
            target[clicked],
            known[clicked],
            offsets_mm(source.stage, schedule.patch, source.device),
        )
    return inputs, target, known


def _logits(network: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    """Channels last, in and out, at the fastest precision that the device has."""
    kind = inputs.device.type
    fast = kind == "cuda" or torch.cpu._is_avx512_bf16_supported()
    with torch.autocast(kind, torch.bfloat16, enabled=fast):
        return network(inputs.movedim(-1, 2)).movedim(2, -1).float()


def _state(network: Network, optimizer: Optimizer) -> dict[str, Tensor]:
    return {f"network/{k}": value for k, value in network.state_dict().items()} | optimizer.state


def _save(path: Path, network: Network, optimizer: Optimizer, at: Progress) -> None:
    tensors = {name: value.contiguous() for name, value in _state(network, optimizer).items()}
    with replacing(path) as partial:
        save_file(tensors | {"progress": torch.tensor(astuple(at), dtype=torch.float64)}, partial)


def _resume(path: Path, network: Network, optimizer: Optimizer) -> Progress:
    tensors = load_file(path)
    for name, value in _state(network, optimizer).items():
        value.copy_(tensors[name])
    step, seconds, done, loss = tensors["progress"].tolist()
    return Progress(int(step), seconds, done, loss)
