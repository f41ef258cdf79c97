"""A small picture of where a draft is most doubtful."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from renal_core.files import replacing
from renal_core.labels import COLOURS, Ct
from renal_core.masks import shell
from renal_core.volume import Array
from renal_infers.segmenter import Segmentation
from renal_scoring.uncertainty import doubt

_PIXELS = 160

#: Kidney, cyst and tumour; each later outline is drawn over the earlier.
_COLOURS = (COLOURS[Ct.kidney_left], COLOURS[Ct.cyst], COLOURS[Ct.tumor])


def save_thumbnail(segmentation: Segmentation, window: tuple[float, float], path: Path) -> None:
    picture = np.zeros((_PIXELS, _PIXELS, 3), np.uint8)
    if segmentation.crops:
        doubts = [(doubt(crop).sum(axis=(1, 2)), crop) for crop in segmentation.crops]
        levels, crop = max(doubts, key=lambda pair: pair[0].max())
        grey = np.interp(crop.image.array[levels.argmax()], window, (0, 1))
        picture[:] = _scaled(grey)[..., None]
        regions = np.minimum.accumulate(crop.decided[:, levels.argmax()])
        for region, colour in zip(regions, _COLOURS, strict=True):
            picture[shell(_scaled(region) > 127)] = colour
    with replacing(path) as partial:
        Image.fromarray(picture).save(partial, "JPEG", quality=90, subsampling=0)


def _scaled(plane: Array) -> Array:
    return np.asarray(
        ImageOps.pad(Image.fromarray((255 * plane).astype(np.uint8)), (_PIXELS, _PIXELS))
    )
