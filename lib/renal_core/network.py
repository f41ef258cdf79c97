"""The one network design, written against a few operations that each runtime supplies.

It is a residual 2D U-Net over a stack of slices. Each slice sees its neighbours as input
channels, and the deeper levels exchange features between neighbours. That gives it depth
context at the cost of 2D convolutions, and lets it learn from slabs of a few slices.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

BATCH_NORM_EPSILON = 1e-5

#: Levels from this one down exchange features between slices.
_FIRST_MIXING_LEVEL = 2


@dataclass(frozen=True)
class Architecture:
    """The sizes of a network."""

    channels: tuple[int, ...]
    """Width of each level, finest first."""
    blocks: tuple[int, ...]
    """Residual blocks of each level."""
    context: int
    """Neighbouring slices seen on each side."""
    outputs: int
    hints: bool = False
    """Whether it takes a map of clicks for each output."""
    colours: int = 1
    """A colour picture's planes take the place of neighbouring slices."""
    observers: int = 1
    """Heads that each give every output. They learn from different patches, and vote."""

    @property
    def planes(self) -> int:
        return 2 * self.context + self.colours

    @property
    def inputs(self) -> int:
        return self.planes + self.hints * self.outputs

    @property
    def stride(self) -> int:
        """Height and width of the input must be multiples of this."""
        return int(2 ** (len(self.channels) - 1))


@dataclass(frozen=True)
class Conv:
    """A convolution; all but the head are followed by batch normalisation and ReLU."""

    name: str
    inputs: int
    outputs: int
    kernel: int = 3
    stride: int = 1
    head: bool = False


class Operations[T](Protocol):
    """What a runtime must do to tensors of shape (slices, channels, height, width)."""

    def conv(self, layer: Conv, x: T, residual: T | None = None) -> T:
        """Apply a layer. The residual is added before the ReLU."""

    def upsample_add(self, x: T, skip: T) -> T:
        """Double height and width by repetition, and add the skip connection."""

    def neighbours(self, x: T) -> T:
        """Concatenate the previous, own and next slice's channels, repeating the end slices."""


def forward[T](design: Architecture, ops: Operations[T], x: T) -> T:
    """One logit for each observer, output and pixel."""
    skips = []
    width = design.inputs
    for level, (channels, blocks) in enumerate(zip(design.channels, design.blocks, strict=True)):
        x = ops.conv(Conv(f"down{level}", width, channels, stride=2 if level else 1), x)
        width = channels
        if design.context and level >= _FIRST_MIXING_LEVEL:
            x = ops.conv(Conv(f"mix{level}", 3 * width, width, kernel=1), ops.neighbours(x), x)
        for block in range(blocks):
            inner = ops.conv(Conv(f"block{level}_{block}a", width, width), x)
            x = ops.conv(Conv(f"block{level}_{block}b", width, width), inner, x)
        skips.append(x)
    for level, channels in reversed(list(enumerate(design.channels[:-1]))):
        x = ops.conv(Conv(f"narrow{level}", width, channels, kernel=1), x)
        x = ops.conv(Conv(f"up{level}", channels, channels), ops.upsample_add(x, skips[level]))
        width = channels
    head = Conv("head", width, design.observers * design.outputs, kernel=1, head=True)
    return ops.conv(head, x)


def layers(design: Architecture) -> list[Conv]:
    """Every layer of a network, in order of use."""
    found: list[Conv] = []

    class Listing:
        def conv(self, layer: Conv, x: None, residual: None = None) -> None:
            found.append(layer)

        def upsample_add(self, x: None, skip: None) -> None: ...

        def neighbours(self, x: None) -> None: ...

    forward(design, Listing(), None)
    return found
