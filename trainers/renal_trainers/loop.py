"""The one training loop."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from renal_core.files import replacing
from renal_core.torch_network import Network
from renal_trainers.clicks import simulated_hints
from renal_trainers.loss import region_loss
from renal_trainers.sampling import Patches, Pool

_WARM_UP = 0.03
_REPORT_SECONDS = 20.0


class PatchSource(Protocol):
    pool: Pool

    def __call__(self, count: int, shape: tuple[int, int, int]) -> Patches: ...


@dataclass(frozen=True)
class Schedule:
    """How much to train. The run ends at whichever of its two budgets is spent first."""

    batch: int
    patch: tuple[int, int, int]
    learning_rate: float
    steps: float = math.inf
    seconds: float = math.inf
    weight_decay: float = 0.05
    compiled: bool = False
    """Compile the network first, which takes a minute and pays off in long runs on a GPU."""


@dataclass(frozen=True)
class Progress:
    step: int
    seconds: float
    done: float
    """From 0 to 1."""
    loss: float


def train(
    network: Network,
    source: PatchSource,
    schedule: Schedule,
    *,
    checkpoint: Path,
    report: Callable[[Progress], None],
) -> Progress:
    """Train in place. The run resumes from the checkpoint if there is one."""
    device = source.pool.device
    network.to(device).train()
    groups: list[dict[str, Any]] = [
        {"params": [p for p in network.parameters() if p.ndim > 1]},
        {"params": [p for p in network.parameters() if p.ndim == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(
        groups, betas=(0.9, 0.99), weight_decay=schedule.weight_decay, fused=device.type == "cuda"
    )
    progress = Progress(0, 0.0, 0.0, math.nan)
    if checkpoint.exists():
        progress = _resume(checkpoint, network, optimizer)
    run: Any = torch.compile(network, dynamic=False) if schedule.compiled else network
    step, done, seconds = progress.step, progress.done, progress.seconds
    losses: list[Tensor] = []
    clock = None
    while done < 1:
        for group in optimizer.param_groups:
            rise = min((done + 1e-4) / _WARM_UP, 1.0)
            group["lr"] = schedule.learning_rate * rise * (1 - done)
        inputs, target, known = _batch(network, source, schedule)
        loss = region_loss(_logits(run, inputs), target, known)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimizer.step()
        losses.append(loss.detach())

        # The first step is not timed: it holds compilation and tuning.
        now = time.monotonic()
        step, seconds, clock = step + 1, seconds + now - (clock or now), now
        done = min(max(step / schedule.steps, seconds / schedule.seconds), 1.0)
        if done == 1 or seconds - progress.seconds > _REPORT_SECONDS:
            progress = Progress(step, seconds, done, torch.stack(losses).mean().item())
            losses.clear()
            _save(checkpoint, network, optimizer, progress)
            report(progress)
    network.eval()
    return progress


@torch.no_grad()
def _batch(network: Network, source: PatchSource, schedule: Schedule) -> tuple[Tensor, ...]:
    design, (depth, height, width) = network.design, schedule.patch
    patches = source(schedule.batch, (depth + 2 * design.context, height, width))
    own = slice(design.context, design.context + depth)
    target, known = patches.target[:, own], patches.known[:, own]
    low, high = source.pool.window
    inputs = ((patches.image - low) * (2 / (high - low)) - 1).unfold(1, 2 * design.context + 1, 1)
    if design.hints:
        inputs = torch.cat([inputs, torch.zeros_like(target)], dim=-1)
        clicked = slice(0, math.ceil(schedule.batch / 5))
        probability = _logits(network.eval(), inputs[clicked]).sigmoid()
        network.train()
        inputs[clicked, ..., -design.outputs :] = simulated_hints(
            probability, target[clicked], known[clicked], source.pool.offsets_mm(schedule.patch)
        )
    return inputs, target, known


def _logits(network: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    """Channels last, in and out, at the fastest precision that the device has."""
    kind = inputs.device.type
    fast = kind == "cuda" or torch.cpu._is_avx512_bf16_supported()
    with torch.autocast(kind, torch.bfloat16, enabled=fast):
        return network(inputs.movedim(-1, 2)).movedim(2, -1).float()


def _save(path: Path, network: Network, optimizer: torch.optim.Optimizer, at: Progress) -> None:
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": value for name, value in state.items()}
    tensors["progress"] = torch.tensor([at.step, at.seconds, at.done, at.loss], dtype=torch.float64)
    with replacing(path) as partial:
        save_file({name: value.contiguous() for name, value in tensors.items()}, partial)


def _resume(path: Path, network: Network, optimizer: torch.optim.Optimizer) -> Progress:
    tensors = load_file(path)
    network.load_state_dict({name: tensors[f"network/{name}"] for name in network.state_dict()})
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    state = {
        index: {
            "step": tensors[f"optimizer/{index}/step"],
            # The fused optimiser needs its moments in each parameter's own memory layout.
            **{
                name: torch.empty_like(parameter).copy_(tensors[f"optimizer/{index}/{name}"])
                for name in ("exp_avg", "exp_avg_sq")
            },
        }
        for index, parameter in enumerate(parameters)
    }
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    step, seconds, done, loss = tensors["progress"].tolist()
    return Progress(int(step), seconds, done, loss)
