"""Choosing where networks run."""

from __future__ import annotations

import ctypes
from collections.abc import Callable

from renal_core.errors import RenalError
from renal_core.network import Architecture
from renal_core.volume import Array

DEVICES = ("auto", "cpu", "cuda")

#: Slices (depth, inputs, height, width) to probabilities (depth, outputs, height, width).
type Runnable = Callable[[Array], Array]


def resolve_device(device: str) -> str:
    if device not in DEVICES:
        raise RenalError(f"unknown device {device!r}; the devices are {', '.join(DEVICES)}")
    if device == "cpu":
        return device
    if _has_cuda():
        return "cuda"
    if device == "cuda":
        raise RenalError("device 'cuda' was asked for, but torch finds no CUDA device")
    return "cpu"


def load_network(design: Architecture, arrays: dict[str, Array], device: str) -> Runnable:
    if device == "cuda":
        from renal_infers.cuda_runtime import CudaNetwork

        return CudaNetwork(design, arrays)
    from renal_infers.cpu_runtime import CpuNetwork

    return CpuNetwork(design, arrays)


def _has_cuda() -> bool:
    """Asks torch only where there is a driver, since importing it takes seconds."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()
