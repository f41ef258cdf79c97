"""PNG, JPEG and plain TIFF files, as pictures and as their labels."""

from __future__ import annotations

import json
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from renal_core.errors import GeometryError, LabelError, RenalError, TooLargeError, UnreadableError
from renal_core.labels import SCHEMES
from renal_core.pictures import frames_of, picture
from renal_core.volume import Array, Volume

MAX_PIXELS = 8192 * 8192

_FORMATS = ("PNG", "JPEG", "TIFF")
_TOO_LARGE = f"the picture has over {MAX_PIXELS:,} pixels; save a slide as a tiled, pyramidal TIFF"

#: The text field in which our PNG files state their modality and scale.
_STAMP, _STAMP_VERSION = "Renal", 1

#: A coarser resolution in a TIFF is that of a screen or a printer, not of a microscope.
_COARSEST_MICROSCOPE_MM = 0.005
_MM_PER_INCH = 25.4

_PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}

#: The grey that libjpeg gives the blocks after the end of its data.
_FILLER = 128


def read(path: Path) -> Volume:
    """As it is shown, in 8 bits. It is grey unless some pixel has a colour."""
    with _opened(path) as image:
        _check_whole(path, image)
        return _placed(_shown(ImageOps.exif_transpose(image)), image)


def read_values(path: Path) -> Volume:
    """A label's values. In a palette picture those are the indices, not the colours."""
    with _opened(path) as image:
        if image.format == "JPEG":
            raise LabelError("JPEG changes the values of a label; save it as PNG")
        _check_whole(path, image)
        upright = ImageOps.exif_transpose(image)
        values = np.array(upright) if len(image.getbands()) == 1 else _shown(upright)
        if values.ndim == 3:
            raise LabelError("the label is in colours; save its values as a grey or palette PNG")
        return _placed(values.astype(np.uint8) if values.dtype == bool else values, image)


def write_png(volume: Volume, path: Path) -> None:
    if volume.shape[2] != 1:
        raise GeometryError(f"a PNG holds one frame, and this has {volume.shape[2]}")
    mm_per_px = np.linalg.norm(volume.affine[:3, 1::-1], axis=0).tolist()
    stamp = [_STAMP_VERSION, volume.modality, mm_per_px if volume.calibrated else None]
    fields = PngImagePlugin.PngInfo()
    fields.add_text(_STAMP, json.dumps(stamp))
    Image.fromarray(frames_of(volume)[0]).save(path, "PNG", pnginfo=fields, compress_level=3)


def is_turned(path: Path) -> bool:
    """Whether its EXIF says to show it otherwise than it is stored."""
    with _opened(path) as image:
        return bool(image.getexif().get(ExifTags.Base.Orientation, 1) != 1)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise TooLargeError(_TOO_LARGE)
            if image.format != "MPO" and getattr(image, "is_animated", False):
                raise UnreadableError("it holds several pictures; give a clip as video or DICOM")
            yield image
    except Image.DecompressionBombError as error:
        raise TooLargeError(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise UnreadableError("it is not a readable PNG, JPEG or TIFF picture") from error
    except (RenalError, MemoryError):
        raise
    except Exception as error:  # Pillow raises many kinds for a broken file.
        raise UnreadableError(f"not a readable picture: {error}") from error


def _check_whole(path: Path, image: Any) -> None:
    """Pillow fills up a picture whose data ends in good order, but too early."""
    if image.format == "TIFF":
        from renal_core.formats.tiff import check_whole

        check_whole(path)
    elif _lacks_rows(path.read_bytes()) if image.format == "PNG" else _ends_in_filler(image):
        raise UnreadableError("the picture is cut short")


def _lacks_rows(png: bytes) -> bool:
    width, height, bits, colour = struct.unpack_from(">IIBB", png, 16)
    missing = height * (1 + ceil(width * bits * _PNG_CHANNELS[colour] / 8))
    stream, at = isal_zlib.decompressobj(), 8
    while missing > 0 and at + 8 <= len(png):
        length, kind = struct.unpack_from(">I4s", png, at)
        if kind == b"IDAT":
            missing -= len(stream.decompress(png[at + 8 : at + 8 + length], missing))
        at += length + 12
    return bool(missing > 0)


def _ends_in_filler(image: Any) -> bool:
    width, height = image.size
    first, last = (image.crop((x, y, x + 8, y + 1)) for x, y in ((0, 0), (width - 8, height - 1)))
    return bool(np.all(np.asarray(last) == _FILLER) and np.any(np.asarray(first) != _FILLER))


def _shown(image: Any) -> Array:
    if image.mode.startswith(("I", "F")):
        return _in_a_byte(np.nan_to_num(np.asarray(image, np.float32)).clip(0))
    if image.mode == "L" and not image.has_transparency_data:
        return np.array(image)
    colours = image.convert("RGBA" if image.has_transparency_data else "RGB")
    pixels = np.array(colours)[..., :3]
    grey = all(np.array_equal(pixels[..., 0], pixels[..., band]) for band in (1, 2))
    if image.has_transparency_data:
        # Nothing is black on ultrasound, and white on a slide.
        ground = Image.new("RGBA", image.size, "black" if grey else "white")
        pixels = np.array(Image.alpha_composite(ground, colours))[..., :3]
    return np.ascontiguousarray(pixels[..., 0] if grey else pixels)


def _in_a_byte(values: Array) -> Array:
    """By the bits that are in use, since files rarely say that only 12 of their 16 are."""
    top = values.max()
    white = 1 if top <= 1 else max(2 ** np.ceil(np.log2(top + 1)) - 1, 255)
    return np.asarray(np.rint(values * (255 / white)), np.uint8)


def _placed(pixels: Array, image: Any) -> Volume:
    if _STAMP in image.info:
        version, modality, mm_per_px = json.loads(image.info[_STAMP])[:3]
        if version != _STAMP_VERSION:
            raise UnreadableError("it is from a later release; upgrade Renal")
        stamped = picture(pixels[None], mm_per_px)
        return replace(stamped, modality=modality if modality in SCHEMES else None)
    if image.format == "TIFF" and min(image.info.get("dpi", (0,))) > 0:
        across, down = (_MM_PER_INCH / float(dots) for dots in image.info["dpi"])
        if max(across, down) < _COARSEST_MICROSCOPE_MM:
            return picture(pixels[None], (down, across))
    return picture(pixels[None])
