"""Batches of whole frames, from the simulator or from a site's cases."""

from __future__ import annotations

from abc import abstractmethod
from collections import deque
from itertools import starmap

import cv2
import numpy as np

from renal_core.labels import Us
from renal_core.volume import Array
from renal_infers.ultrasound_view import planes
from renal_trainers.cases import Case
from renal_trainers.sampler import Sampler, chances_of
from renal_trainers.sampling import Patches
from renal_trainers.us.anatomy import Body
from renal_trainers.us.bmode import simulate
from renal_trainers.us.cases import fitted

#: A simulated frame is shown this often on average, while it is among the latest so many.
_SHOWINGS, _BANK = 5, 2000
_KIDNEY_VIEWS = 0.7


class FramePatches[T](Sampler[T]):
    @abstractmethod
    def draw(self) -> tuple[Array, Array]:
        """A fitted frame and its label."""

    def __call__(self, count: int, shape: tuple[int, int, int]) -> Patches:
        drawn = [self.draw() for _ in range(count)]
        return self.pictures(starmap(self._varied, drawn))

    def _varied(self, frame: Array, label: Array) -> tuple[Array, Array, Array]:
        """Under another pose and grey curve."""
        rng, size = self.rng, frame.shape[::-1]
        middle = (np.array(size) - 1) / 2
        zoom = rng.uniform(1.1, 1.5) if rng.random() < 0.12 else rng.uniform(0.92, 1.1)
        scales = zoom * np.exp(rng.normal(0, 0.04, 2)) * (int(rng.choice((-1, 1))), 1)
        turn = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 3), 1)[:, :2] * scales
        pose = np.column_stack([turn, middle - turn @ middle + rng.normal(0, 3, 2)])
        curve = 255 * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.15)) * rng.uniform(0.8, 1.2)
        frame = cv2.LUT(frame, curve.clip(0, 255).round().astype(np.uint8))
        image = planes(cv2.warpAffine(_annotated(frame, rng), pose, size, flags=cv2.INTER_CUBIC))
        regions = cv2.merge([(label >= value).astype(np.float32) for value in Us])
        moved = cv2.warpAffine(regions, pose, size)
        target = cv2.resize(moved, image.shape[1::-1], interpolation=cv2.INTER_AREA)
        known = np.ones_like(target)
        # An outline of the whole kidney, as a prompt gives it, says nothing of its centre.
        if label.max() == Us.parenchyma:
            known[..., 1] = 1 - target[..., 0]
        return image, target, known


class SimulatedPatches(FramePatches[Body]):
    def __post_init__(self) -> None:
        self._bank: deque[tuple[Array, Array]] = deque(maxlen=_BANK)

    def draw(self) -> tuple[Array, Array]:
        rng = self.rng
        if len(self._bank) == _BANK and rng.random() > 1 / _SHOWINGS:
            return self._bank[rng.integers(_BANK)]
        body = self.cases[int(rng.integers(len(self.cases)))]
        self._bank.append(fitted(*simulate(body, rng, of_kidney=rng.random() < _KIDNEY_VIEWS)))
        return self._bank[-1]


class SitePatches(FramePatches[Case]):
    def __post_init__(self) -> None:
        self._chances = chances_of(self.cases)

    def draw(self) -> tuple[Array, Array]:
        case = self.cases[self.rng.choice(len(self.cases), p=self._chances)]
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
