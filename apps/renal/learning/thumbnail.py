"""A small picture of where a draft is most doubtful."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from renal_core.files import replacing
from renal_core.labels import PALETTE, SCHEMES
from renal_core.masks import shell
from renal_core.models import Model
from renal_core.pictures import frames_of
from renal_core.volume import Array, bounding_box, grow_box
from renal_infers.segmenter import Segmentation
from renal_scoring.uncertainty import doubt

_PIXELS = 160
_MARGIN_MM = 15.0

#: The structure whose colour each region has. Each later outline is drawn over the earlier.
_OUTLINES = {"CT": ("kidney_left", "cyst", "tumor"), "MR": ("kidney_left", "liver")}


def save_thumbnail(segmentation: Segmentation, model: Model, path: Path) -> None:
    if not segmentation.has_probabilities:
        picture, outlines = _fullest_slice(segmentation, model)
    elif model.modality in _OUTLINES:
        picture, outlines = _doubtful_slice(segmentation, model)
    else:
        picture, outlines = _doubtful_frame(segmentation, model)
    for name, mask in outlines.items():
        picture[shell(_fitted(mask.astype(np.uint8) * 255) > 127)] = PALETTE[name]
    with replacing(path) as partial:
        Image.fromarray(picture).save(partial, "JPEG", quality=90, subsampling=0)


def _doubtful_slice(segmentation: Segmentation, model: Model) -> tuple[Array, dict[str, Array]]:
    """As the network saw it."""
    if not segmentation.crops:
        return np.zeros((_PIXELS, _PIXELS, 3), np.uint8), {}
    doubts = [(doubt(crop).sum(axis=(1, 2)), crop) for crop in segmentation.crops]
    levels, crop = max(doubts, key=lambda pair: pair[0].max())
    grey = np.interp(crop.image.array[levels.argmax()], model.window, (0, 255)).astype(np.uint8)
    regions = crop.drawn[:, levels.argmax()]
    return _fitted(grey, "RGB"), dict(zip(_OUTLINES[model.modality], regions, strict=True))


def _fullest_slice(segmentation: Segmentation, model: Model) -> tuple[Array, dict[str, Array]]:
    """For a model that does not say where it doubts."""
    scan, label = segmentation.scan.canonical(), segmentation.label.canonical()
    box = bounding_box(label.array) or tuple(slice(0, size) for size in label.shape)
    at = box[0].start + np.count_nonzero(label.array[box], axis=(1, 2)).argmax()
    near = at, *grow_box(box, _MARGIN_MM / label.spacing_mm, label.shape)[1:]
    plane = np.nan_to_num(scan.array[near])
    window = model.window if model.modality == "CT" else np.percentile(plane, (1, 99))
    outlines = {name: label.array[near] == value for name, value in model.labels.items()}
    return _fitted(np.interp(plane, window, (0, 255)).astype(np.uint8), "RGB"), outlines


def _doubtful_frame(segmentation: Segmentation, model: Model) -> tuple[Array, dict[str, Array]]:
    """As the picture shows it, in its own colours."""
    crop = max(segmentation.crops, key=lambda crop: doubt(crop).sum(), default=None)
    at = crop.box[0].start if crop else 0
    scan, label = (frames_of(volume)[at] for volume in (segmentation.scan, segmentation.label))
    outlines = {each.name: label == each.value for each in SCHEMES[model.modality]}
    return _fitted(scan.clip(0, 255).astype(np.uint8), "RGB"), outlines


def _fitted(plane: Array, mode: str = "L") -> Array:
    return np.array(ImageOps.pad(Image.fromarray(plane).convert(mode), (_PIXELS, _PIXELS)))
