"""Muon for the convolution kernels, and Adam for the rest.

Muon (Jordan et al., 2024) steps along the orthogonalised momentum, which needs far fewer steps
than Adam. torch's own takes only matrices, and works in bfloat16, which many CPUs emulate slowly.
"""

from __future__ import annotations

import torch
from torch import Tensor

from renal_core.torch_network import Network

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_MOMENTUM = 0.9
_SQUARES = 0.99

#: The root mean square of a typical Adam step, which lets both share one learning rate.
_STEP_RMS = 0.2

#: Gains, offsets and the head must grow to several units before the logits can be confident.
_ADAM_BOOST = 4.0


class Optimizer:
    def __init__(self, network: Network, weight_decay: float) -> None:
        self._parameters = dict(network.named_parameters())
        self._weight_decay = weight_decay
        #: The running means of each gradient and, for Adam, of its square.
        self.state = {f"mean/{k}": torch.zeros_like(p) for k, p in self._parameters.items()} | {
            f"square/{k}": torch.zeros_like(p)
            for k, p in self._parameters.items()
            if p.ndim == 1 or "head" in k
        }

    @torch.no_grad()
    def step(self, number: int, rate: float) -> None:
        """Apply the gradients, and clear them. Steps are numbered from 1."""
        for name, parameter in self._parameters.items():
            gradient, parameter.grad = parameter.grad, None
            assert gradient is not None
            mean = self.state[f"mean/{name}"].lerp_(gradient, 1 - _MOMENTUM)
            if (square := self.state.get(f"square/{name}")) is not None:
                square.lerp_(gradient.square(), 1 - _SQUARES)
                bias = (1 - _SQUARES**number) ** 0.5 / (1 - _MOMENTUM**number)
                parameter.addcdiv_(mean, square.sqrt().add_(1e-8), value=-rate * _ADAM_BOOST * bias)
                continue
            ahead = gradient.lerp_(mean, _MOMENTUM).permute(0, 2, 3, 1)
            update = _orthogonalised(ahead.flatten(1))
            parameter.mul_(1 - rate * self._weight_decay).permute(0, 2, 3, 1).sub_(
                update.reshape(ahead.shape), alpha=rate * _STEP_RMS * max(update.shape) ** 0.5
            )


def _orthogonalised(matrix: Tensor) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    x: Tensor = matrix / (matrix.norm() + 1e-9)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
