"""Batches of whole frames, from the simulator or from a site's cases."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np
import torch

from renal_core.labels import Us
from renal_core.models import Model, Stage
from renal_core.volume import Array
from renal_infers.ultrasound_view import planes
from renal_trainers.cases import Case
from renal_trainers.sampling import Patches
from renal_trainers.us.anatomy import Body
from renal_trainers.us.bmode import simulate
from renal_trainers.us.cases import fitted

#: A simulated frame is shown this often on average, while it is among the latest so many.
_SHOWINGS, _BANK = 5, 2000
_KIDNEY_VIEWS = 0.7


class FramePatches(ABC):
    def __init__(
        self, model: Model, stage: Stage, device: torch.device, rng: np.random.Generator
    ) -> None:
        self.window, self.stage, self.device, self.rng = model.window, stage, device, rng

    @abstractmethod
    def draw(self) -> tuple[Array, Array]:
        """A fitted frame and its label."""

    def __call__(self, count: int, shape: tuple[int, int, int]) -> Patches:
        frames, labels = zip(*(self.draw() for _ in range(count)), strict=True)
        images, targets = zip(*map(self._varied, frames, labels), strict=True)
        image = torch.from_numpy(np.stack(images)).to(self.device).movedim(-1, 1)
        target = torch.from_numpy(np.stack(targets)).to(self.device)[:, None]
        known = torch.ones_like(target)
        for index, label in enumerate(labels):
            # An outline of the whole kidney, as a prompt gives it, says nothing of its centre.
            if label.max() == Us.parenchyma:
                known[index, ..., 1] = 1 - target[index, ..., 0]
        return Patches(image, target, known)

    def _varied(self, frame: Array, label: Array) -> tuple[Array, Array]:
        """The network's planes and targets, under another pose and grey curve."""
        rng, size = self.rng, frame.shape[::-1]
        middle = (np.array(size) - 1) / 2
        zoom = rng.uniform(1.1, 1.5) if rng.random() < 0.12 else rng.uniform(0.92, 1.1)
        scales = zoom * np.exp(rng.normal(0, 0.04, 2)) * (rng.choice((-1, 1)), 1)
        turn = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 3), 1)[:, :2] * scales
        pose = np.column_stack([turn, middle - turn @ middle + rng.normal(0, 3, 2)])
        curve = 255 * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.15)) * rng.uniform(0.8, 1.2)
        frame = cv2.LUT(frame, curve.clip(0, 255).round().astype(np.uint8))
        image = planes(cv2.warpAffine(_annotated(frame, rng), pose, size, flags=cv2.INTER_CUBIC))
        regions = cv2.merge([(label >= value).astype(np.float32) for value in Us])
        moved = cv2.warpAffine(regions, pose, size)
        return image, cv2.resize(moved, image.shape[1::-1], interpolation=cv2.INTER_AREA)


class SimulatedPatches(FramePatches):
    def __init__(
        self,
        bodies: Sequence[Body],
        model: Model,
        stage: Stage,
        device: torch.device,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(model, stage, device, rng)
        self._bodies = bodies
        self._bank: deque[tuple[Array, Array]] = deque(maxlen=_BANK)

    def draw(self) -> tuple[Array, Array]:
        rng = self.rng
        if len(self._bank) == _BANK and rng.random() > 1 / _SHOWINGS:
            return self._bank[rng.integers(_BANK)]
        body = self._bodies[rng.integers(len(self._bodies))]
        self._bank.append(fitted(*simulate(body, rng, of_kidney=rng.random() < _KIDNEY_VIEWS)))
        return self._bank[-1]


class SitePatches(FramePatches):
    def __init__(
        self,
        cases: Sequence[Case],
        model: Model,
        stage: Stage,
        device: torch.device,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(model, stage, device, rng)
        self._cases = cases
        weights = np.array([case.weight for case in cases])
        self._chances = weights / weights.sum()

    def draw(self) -> tuple[Array, Array]:
        case = self._cases[self.rng.choice(len(self._cases), p=self._chances)]
        index = self.rng.integers(len(case.image))
        return case.image[index], case.label[index]


def _annotated(frame: Array, rng: np.random.Generator) -> Array:
    """Now and then, with the text and calliper marks that a scanner burns in."""
    if rng.random() > 0.15:
        return frame
    marks = np.zeros(2 * np.array(frame.shape), np.uint8)
    for _ in range(rng.integers(1, 7)):
        text = rng.choice(("+", "x", "+ . . . . . . . +", "RT LONG", "10.4 cm", "- 5"))
        at = rng.integers(marks.shape[::-1]).tolist()
        cv2.putText(marks, text, at, cv2.FONT_HERSHEY_PLAIN, 0.5, [rng.uniform(120, 255)])
    return np.asarray(np.maximum(frame, cv2.pyrDown(marks)))
