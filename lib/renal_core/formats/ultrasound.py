"""Ultrasound DICOM, with the scale of its regions (PS3.3 C.8.5.5).

A scan has one scale. So a split screen, or a file whose scale changes, gives several scans.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pydicom.pixels import apply_color_lut

from renal_core.errors import UnreadableError
from renal_core.formats import dicom_series
from renal_core.formats.dicom_pixels import decoded
from renal_core.formats.ultrasound_frames import (
    MM_PER_PX_RANGE,
    USUAL_FRAME_SECONDS,
    Frame,
    check_length,
    check_size,
    clip_of,
    squared,
)
from renal_core.volume import Array, Volume

_TWO_D, _M_MODE, _SPECTRAL = 1, 2, 3
_TISSUE, _COLOUR_FLOW = 1, 2
_CENTIMETRES = 3

#: Scales that differ by less than this share are the same.
_SAME_SCALE = 1e-3


@dataclass(frozen=True)
class Region:
    """A part of a frame. Its right and bottom pixels belong to it."""

    left: int
    top: int
    right: int
    bottom: int
    mm_per_px: tuple[float, float] | None
    """None unless it shows anatomy at a known scale."""

    @property
    def box(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom + 1), slice(self.left, self.right + 1)

    @property
    def area(self) -> int:
        return (self.right - self.left + 1) * (self.bottom - self.top + 1)

    def mostly_holds(self, other: Region) -> bool:
        across = min(self.right, other.right) - max(self.left, other.left) + 1
        down = min(self.bottom, other.bottom) - max(self.top, other.top) + 1
        return 2 * max(across, 0) * max(down, 0) > other.area


@dataclass(frozen=True, eq=False)
class UltrasoundScan:
    """The frames of one file that show tissue in one place, at one scale."""

    path: Path
    header: Any
    """The file's dataset, without its pixels."""
    frames: tuple[int, ...]
    region: Region
    covered: tuple[Region, ...]
    """Traces, and pictures at other scales, which may lie over the region."""

    @property
    def mm_per_px(self) -> tuple[float, float] | None:
        return self.region.mm_per_px

    def read(self) -> Volume:
        """Grey, on the file's own grid, and black outside the region."""
        return clip_of(self.play())

    def play(self) -> Iterator[Frame]:
        (stored,) = decoded([(self.path, self.header)])
        shown = np.zeros(stored.shape[1:3], bool)
        shown[self.region.box] = True
        for region in self.covered:
            shown[region.box] = False
        try:
            for at in self.frames:
                pixels = _grey(stored[at], self.header) * shown
                if not self.mm_per_px:
                    pixels = squared(pixels, _aspect(self.header))
                yield Frame(pixels, self.mm_per_px, _frame_seconds(self.header))
        except (AttributeError, TypeError, ValueError) as error:
            raise UnreadableError(f"cannot show the pixels of {self.path.name}: {error}") from error


def is_ultrasound(header: Any) -> bool:
    return header.get("Modality") == "US" and "Rows" in header


def scans_in(path: Path, header: Any) -> list[UltrasoundScan]:
    """The scans in one file, from its header alone. There is at least one."""
    count = int(header.get("NumberOfFrames") or 1)
    check_size(header.Rows or 0, header.get("Columns") or 0)
    check_length(count, header.Rows, header.Columns)
    frames = defaultdict(list)
    if described := header.get("PerFrameFunctionalGroupsSequence"):
        if len(described) != count:
            raise UnreadableError(f"it has {count} frames, but describes {len(described)}")
        for at in range(count):
            for layout in _layouts(header, at):
                frames[layout].append(at)
    else:
        frames.update({layout: list(range(count)) for layout in _layouts(header, 0)})
    return [UltrasoundScan(path, header, tuple(at), *layout) for layout, at in frames.items()]


def _layouts(header: Any, at: int) -> list[tuple[Region, tuple[Region, ...]]]:
    """Each tissue region of a frame, with the regions that are not part of it."""
    items, whole = _region_items(header, at), (0, 0, header.Columns - 1, header.Rows - 1)
    if not items:
        return [(Region(*whole, _pixel_spacing(header, at)), ())]
    traces = [_region(x) for x in items if x.get("RegionSpatialFormat") in (_M_MODE, _SPECTRAL)]
    tissues, colours = (_pictures(items, kind) for kind in (_TISSUE, _COLOUR_FLOW))
    # Some scanners count one pixel too far. Any more, and the picture was resized or cropped.
    if not all(
        0 <= x.left <= x.right <= header.Columns and 0 <= x.top <= x.bottom <= header.Rows
        for x in tissues + colours + traces
    ):
        return [(Region(*whole, None), ())]
    # With colour on, some scanners call a whole picture colour flow.
    alone = [box for box in colours if not any(x.mostly_holds(box) for x in tissues)]
    pictures = _distinct(tissues + alone) or [Region(*whole, None)]
    return [
        (own, (*traces, *(x for x in pictures if x.area < own.area and own.mostly_holds(x))))
        for own in pictures
    ]


def _region_items(header: Any, at: int) -> list[Any]:
    own = header.get("PerFrameFunctionalGroupsSequence")
    holders = [*([own[at]] if own else []), *header.get("SharedFunctionalGroupsSequence", ())]
    found = (holder.get("SequenceOfUltrasoundRegions") for holder in [*holders, header])
    return list(next(filter(None, found), ()))


def _pictures(items: list[Any], kind: int) -> list[Region]:
    return [
        _region(item)
        for item in items
        if (item.get("RegionSpatialFormat"), item.get("RegionDataType")) == (_TWO_D, kind)
    ]


def _region(item: Any) -> Region:
    corners = (item.get(f"RegionLocation{x}") or 0 for x in ("MinX0", "MinY0", "MaxX1", "MaxY1"))
    left, top, right, bottom = corners
    lengths = all(item.get(f"PhysicalUnits{axis}Direction") == _CENTIMETRES for axis in "XY")
    down, across = (10 * abs(item.get(f"PhysicalDelta{axis}") or 0) for axis in "YX")
    return Region(left, top, right, bottom, _plausible(down, across) if lengths else None)


def _distinct(regions: list[Region]) -> list[Region]:
    """A region within another of the same scale is part of that one."""
    kept: list[Region] = []
    for region in sorted(regions, key=lambda region: (not region.mm_per_px, -region.area)):
        if not any(x.mostly_holds(region) and _scales_agree(x, region) for x in kept):
            kept.append(region)
    return sorted(kept, key=regions.index)


def _scales_agree(one: Region, other: Region) -> bool:
    if one.mm_per_px is None or other.mm_per_px is None:
        return True
    return bool(np.allclose(one.mm_per_px, other.mm_per_px, rtol=_SAME_SCALE))


def _pixel_spacing(header: Any, at: int) -> tuple[float, float] | None:
    """Of a file without regions. Converters write 1 mm where they know nothing."""
    (measures,) = dicom_series.frame_items(header, at, "PixelMeasuresSequence")
    spacing = np.ravel(measures.get("PixelSpacing") or ()).astype(float).tolist()
    return _plausible(*spacing) if len(spacing) == 2 and spacing != [1, 1] else None


def _plausible(down: float, across: float) -> tuple[float, float] | None:
    least, most = MM_PER_PX_RANGE
    return (down, across) if least <= down <= most and least <= across <= most else None


def _aspect(header: Any) -> float:
    down, across = header.get("PixelAspectRatio") or (1, 1)
    return float(across / down) if down and across else 1.0


def _frame_seconds(header: Any) -> float:
    milliseconds = np.max(header.get("FrameTime") or header.get("FrameTimeVector") or 0)
    return float(milliseconds) / 1000 if milliseconds > 0 else USUAL_FRAME_SECONDS


def _grey(stored: Array, header: Any) -> Array:
    """The brightness of one frame, in 8 bits."""
    kind, bits = header.PhotometricInterpretation, header.BitsStored
    if kind == "PALETTE COLOR":
        stored = apply_color_lut(stored, header)[..., :3]
        bits = 8 if stored.max() < 256 else 16
    pixels = (stored >> max(bits - 8, 0)).clip(0, 255).astype(np.uint8)
    if pixels.ndim == 2:
        return 255 - pixels if kind == "MONOCHROME1" else pixels
    # JPEG 2000's own two kinds of YBR come out of the decoder as RGB.
    if kind.startswith(("YBR_FULL", "YBR_PARTIAL")):
        return pixels[..., 0]
    return np.asarray(Image.fromarray(pixels).convert("L"))
