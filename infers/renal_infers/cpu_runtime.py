"""Runs a network on the CPU with OpenVINO, without importing torch.

OpenVINO picks the memory layout and precision for the processor: bfloat16 where it has the
instructions, float32 on plain AVX2.
"""

from __future__ import annotations

import sys
import threading

import numpy as np

from renal_core.network import BATCH_NORM_EPSILON, Architecture, Conv, forward
from renal_core.volume import Array

# Importing OpenVINO's model converter reports usage over the network. We do not need it, and
# OpenVINO carries on without it.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]

import openvino  # noqa: E402
from openvino import Node  # noqa: E402
from openvino import opset13 as op  # noqa: E402

# OpenVINO fills its table of NumPy types on first use, and two threads that get there at once
# deadlock on the GIL. Only one thread runs an import.
openvino.Type.f32.to_dtype()


class CpuNetwork:
    """A ``Runnable`` for slices of any size."""

    def __init__(self, design: Architecture, arrays: dict[str, Array]) -> None:
        slices = op.parameter([-1, design.inputs, -1, -1], np.float32)
        logits = forward(design, _Operations(arrays, slices), slices)
        graph = openvino.Model([op.sigmoid(logits)], [slices])
        settings = {"PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
        self._request = openvino.compile_model(graph, "CPU", settings).create_infer_request()
        self._lock = threading.Lock()

    def __call__(self, slices: Array) -> Array:
        with self._lock:
            return np.asarray(self._request.infer([slices], share_inputs=True)[0])


class _Operations:
    def __init__(self, arrays: dict[str, Array], slices: Node) -> None:
        self.arrays = {name: array.astype(np.float32) for name, array in arrays.items()}
        zero, one = np.int64(0), np.int64(1)
        depth = op.gather(op.shape_of(slices), zero, zero)
        own = op.range(zero, depth, one, "i64")
        self.before = op.maximum(op.subtract(own, one), zero)
        self.after = op.minimum(op.add(own, one), op.subtract(depth, one))

    def conv(self, layer: Conv, x: Node, residual: Node | None = None) -> Node:
        kernel, bias = self._folded(layer)
        padding = [layer.kernel // 2] * 2
        x = op.convolution(x, kernel, [layer.stride] * 2, padding, padding, [1, 1])
        x = op.add(x, bias.reshape(1, -1, 1, 1))
        if residual is not None:
            x = op.add(x, residual)
        return x if layer.head else op.relu(x)

    def upsample_add(self, x: Node, skip: Node) -> Node:
        doubled = op.interpolate(
            x, np.full(2, 2, np.float32), "nearest", "scales",
            coordinate_transformation_mode="asymmetric", nearest_mode="floor", axes=[2, 3],
        )  # fmt: skip
        return op.add(doubled, skip)

    def neighbours(self, x: Node) -> Node:
        return op.concat([op.gather(x, self.before, 0), x, op.gather(x, self.after, 0)], 1)

    def _folded(self, layer: Conv) -> tuple[Array, Array]:
        """Kernel and bias with the batch normalisation folded in."""
        kernel = self.arrays[f"convs.{layer.name}.weight"]
        if layer.head:
            return kernel, self.arrays[f"convs.{layer.name}.bias"]
        gain, offset, mean, variance = (
            self.arrays[f"norms.{layer.name}.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + BATCH_NORM_EPSILON)
        return kernel * scale[:, None, None, None], offset - mean * scale
