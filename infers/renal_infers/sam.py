"""A mask from a box or clicks, through Segment Anything (Kirillov et al., 2023) or a fine-tune.

It needs the ``sam`` extra.
"""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from cachetools import LRUCache

from renal_core.errors import GeometryError, RenalError, TooLargeError, UnavailableError
from renal_core.volume import Array
from renal_infers.runtime import resolve_device

DEFAULT_SAM = "facebook/sam-vit-base"
MAX_SIDE, MAX_CLICKS = 4096, 100

#: An embedding takes 4 MB.
_PICTURES_KEPT = 32

#: Otherwise the libraries report their use, and ask the hub to convert old weights.
_QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "DISABLE_SAFETENSORS_CONVERSION": "1"}

_loading = threading.Lock()

type Point = tuple[float, float]


@dataclass(frozen=True)
class Prompt:
    """Places are (x, y) in the picture's pixels."""

    box: tuple[float, float, float, float] | None = None
    """Left, top, right and bottom."""
    inside: Sequence[Point] = ()
    outside: Sequence[Point] = ()

    def check(self, picture: Array) -> None:
        if not self.box and not self.inside:
            raise RenalError("a prompt needs a box, or a click inside the structure")
        if len(self.inside) + len(self.outside) > MAX_CLICKS:
            raise TooLargeError(f"the limit is {MAX_CLICKS} clicks")
        if self.box and not (self.box[0] < self.box[2] and self.box[1] < self.box[3]):
            raise GeometryError("a box is left, top, right, bottom, and cannot be empty")
        rows, columns = picture.shape[:2]
        corners = (self.box[:2], self.box[2:]) if self.box else ()
        for x, y in (*self.inside, *self.outside, *corners):
            if not (0 <= x <= columns and 0 <= y <= rows):
                raise GeometryError(f"({x:g}, {y:g}) is outside the {columns}×{rows} picture")


@dataclass(frozen=True, eq=False)
class _Embedding:
    features: Any
    resized: tuple[int, int]
    """The rows and columns that the encoder saw."""


class Sam:
    """A picture is encoded once, slowly; each prompt is then quick. Threads may share it."""

    def __init__(self, name: str, device: str) -> None:
        os.environ.update(_QUIET)
        try:
            from transformers import SamImageProcessor, SamModel
        except ImportError as error:
            raise UnavailableError(
                'prompts need the `sam` extra: pip install ".[sam]" in a clone of Renal'
            ) from error
        self._device = resolve_device(device)
        try:
            self._processor = SamImageProcessor.from_pretrained(name)
            loaded: Any = SamModel.from_pretrained(name, output_loading_info=True)
        except (OSError, ValueError, RuntimeError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise UnavailableError(f"cannot load the SAM model {name}: {cause}") from error
        model, report = loaded
        if report["missing_keys"]:
            raise UnavailableError(f"{name} does not hold the weights of a SAM model")
        self._model = model.to(self._device).eval().requires_grad_(False)
        self._embeddings: LRUCache[Any, _Embedding] = LRUCache(_PICTURES_KEPT)
        self._keeping, self._encoding = threading.Lock(), threading.Lock()

    def prepare(self, picture: Array) -> _Embedding:
        """Encode a grey or RGB uint8 picture, unless that has been done."""
        if max(picture.shape[:2]) > MAX_SIDE:
            raise TooLargeError(f"prompts take pictures of up to {MAX_SIDE} pixels a side")
        key = picture.shape, hashlib.sha256(picture.tobytes()).digest()
        if known := self._known(key):
            return known
        with self._encoding:
            embedding = self._known(key) or self._encode(picture)
            with self._keeping:
                self._embeddings[key] = embedding
        return embedding

    def mask(self, picture: Array, prompt: Prompt) -> Array:
        """Boolean, (rows, columns)."""
        prompt.check(picture)
        embedding, size = self.prepare(picture), picture.shape[:2]
        zoom = np.divide(embedding.resized, size)[::-1]
        given, tensor = {}, embedding.features.new_tensor
        if prompt.box:
            given["input_boxes"] = tensor(np.multiply(prompt.box, np.tile(zoom, 2)))[None, None]
        if clicks := [*prompt.inside, *prompt.outside]:
            kinds = [1] * len(prompt.inside) + [0] * len(prompt.outside)
            given["input_points"] = tensor(np.multiply(clicks, zoom))[None, None]
            given["input_labels"] = tensor(kinds).long()[None, None]
        # One click is ambiguous, so SAM offers three masks and rates them.
        ambiguous = not prompt.box and len(clicks) == 1
        found = self._model(
            image_embeddings=embedding.features, multimask_output=ambiguous, **given
        )
        best = found.pred_masks[:, :, [int(found.iou_scores.argmax())]].cpu()
        (mask,) = self._processor.post_process_masks(best, [size], [embedding.resized])
        return np.asarray(mask[0, 0].numpy())

    def _known(self, key: Any) -> _Embedding | None:
        with self._keeping:
            return self._embeddings.get(key)

    def _encode(self, picture: Array) -> _Embedding:
        from PIL import Image

        inputs = self._processor(Image.fromarray(picture).convert("RGB"), return_tensors="pt")
        features = self._model.get_image_embeddings(inputs["pixel_values"].to(self._device))
        rows, columns = inputs["reshaped_input_sizes"][0].tolist()
        return _Embedding(features, (rows, columns))


def load_sam(name: str = DEFAULT_SAM, device: str = "auto") -> Sam:
    """From a folder, or by its name on Hugging Face. It stays loaded."""
    with _loading:
        return _loaded(name, device)


_loaded = lru_cache(maxsize=1)(Sam)
