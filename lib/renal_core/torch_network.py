"""The network as a torch module, for training and for inference on CUDA."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from renal_core.network import BATCH_NORM_EPSILON, Architecture, Conv, forward, layers
from renal_core.volume import Array

#: An untrained network starts from the fact that most voxels are background.
_BACKGROUND_LOGIT = -3.0


class Network(nn.Module):
    """Maps stacks of slices (batch, depth, inputs, height, width) to logits of the same layout."""

    def __init__(self, design: Architecture) -> None:
        super().__init__()
        self.design = design
        self.convs = nn.ModuleDict()
        self.norms = nn.ModuleDict()
        for layer in layers(design):
            self.convs[layer.name] = nn.Conv2d(
                layer.inputs, layer.outputs, layer.kernel, layer.stride, layer.kernel // 2,
                bias=layer.head,
            )  # fmt: skip
            if not layer.head:
                self.norms[layer.name] = nn.BatchNorm2d(
                    layer.outputs, BATCH_NORM_EPSILON, momentum=0.03
                )
        nn.init.constant_(self.convs["head"].get_parameter("bias"), _BACKGROUND_LOGIT)
        self.to(memory_format=torch.channels_last)

    def forward(self, stacks: Tensor) -> Tensor:
        slices = stacks.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        logits = forward(self.design, _Operations(self, stacks.shape[1]), slices)
        return logits.reshape(*stacks.shape[:2], *logits.shape[1:])

    def arrays(self) -> dict[str, Array]:
        """The weights, as a weights file holds them."""
        state = self.state_dict().items()
        return {k: v.cpu().contiguous().numpy() for k, v in state if v.is_floating_point()}

    def load_arrays(self, arrays: dict[str, Array]) -> None:
        """Take all weights from arrays; a missing or misshapen one is an error."""
        counters = {k: v for k, v in self.state_dict().items() if not v.is_floating_point()}
        self.load_state_dict(counters | {k: torch.from_numpy(v) for k, v in arrays.items()})


class _Operations:
    def __init__(self, network: Network, depth: int) -> None:
        self.network = network
        self.depth = depth

    def conv(self, layer: Conv, x: Tensor, residual: Tensor | None = None) -> Tensor:
        y: Tensor = self.network.convs[layer.name](x)
        if layer.head:
            return y
        y = self.network.norms[layer.name](y)
        return functional.relu(y if residual is None else y + residual, inplace=True)

    def upsample_add(self, x: Tensor, skip: Tensor) -> Tensor:
        # Autocast would widen the upsampled tensor to float32.
        with torch.autocast(x.device.type, enabled=False):
            return functional.interpolate(x, scale_factor=2.0) + skip

    def neighbours(self, x: Tensor) -> Tensor:
        own = x.permute(0, 2, 3, 1).unflatten(0, (-1, self.depth))
        before = torch.cat([own[:, :1], own[:, :-1]], dim=1)
        after = torch.cat([own[:, 1:], own[:, -1:]], dim=1)
        return torch.cat([before, own, after], dim=-1).flatten(0, 1).permute(0, 3, 1, 2)
