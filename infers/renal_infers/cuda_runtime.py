"""Runs a network on a CUDA device with torch."""

from __future__ import annotations

import torch

from renal_core.network import Architecture
from renal_core.torch_network import Network
from renal_core.volume import Array


class CudaNetwork:
    """A ``Runnable`` for slices of any size."""

    def __init__(self, design: Architecture, arrays: dict[str, Array]) -> None:
        self._network = Network(design)
        self._network.load_arrays(arrays)
        self._network.cuda().eval()

    @torch.inference_mode()
    def __call__(self, slices: Array) -> Array:
        logits: torch.Tensor = self._network(torch.from_numpy(slices).cuda()[None])
        return logits[0].sigmoid().contiguous().cpu().numpy()
