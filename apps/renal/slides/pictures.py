"""The pictures of a biopsy's report."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from renal.reports.pages import jpeg_url
from renal.slides.tables import structure_name
from renal_core.formats.slide import Slide
from renal_core.formats.slide_mask import SpooledLabel, grid_indices
from renal_core.labels import IGNORED, PALETTE, Pas
from renal_core.masks import dilate, shell
from renal_core.measurements import Figures
from renal_core.measurements.biopsy import um_per_px_of
from renal_core.pictures import Region, frame_of
from renal_core.volume import Array, Volume

_OVERVIEW_PX, _CLOSE_UP_PX, _REGION_PX = 1400, 160, 240
_CLOSE_UP_UM = 320
_MOST_CLOSE_UPS = 24
_CLOSE_UP_ORDER = (Pas.sclerotic_glomerulus, Pas.glomerulus, Pas.artery, Pas.empty_bowman_space)
_UNSEEN_GREY = (128, 128, 128)


@dataclass(frozen=True)
class Pictures:
    overview: str
    """A data URL."""
    region: Region
    """What the overview shows."""
    size: tuple[int, int]
    """The overview's own width and height."""
    close_ups: list[tuple[str, str]] = field(default_factory=list)
    """The caption and data URL of each."""


def slide_pictures(
    slide: Slide, label: SpooledLabel, region: Region, structures: Sequence[Figures]
) -> Pictures:
    """An overview of a region, and close-ups of the listed structures, the sclerotic first."""
    colours, values = _view(slide, region, _OVERVIEW_PX, label)
    numbered = sorted(
        enumerate(structures, start=1), key=lambda x: _CLOSE_UP_ORDER.index(Pas[x[1]["kind"]])
    )
    close_ups = []
    for number, each in numbered[:_MOST_CLOSE_UPS]:
        width, height = (
            int(max(_CLOSE_UP_UM, 1.2 * each["length_um"]) / x) for x in slide.um_per_px
        )
        x, y = each["centre_px"]
        near, drawn = _view(
            slide, (x - width // 2, y - height // 2, width, height), _CLOSE_UP_PX, label
        )
        near[dilate(shell(drawn == Pas[each["kind"]]))] = PALETTE[each["kind"]]
        close_ups.append((structure_name(number, each), jpeg_url(near)))
    size = colours.shape[1], colours.shape[0]
    return Pictures(jpeg_url(_tinted(colours, values)), region, size, close_ups)


def tile_pictures(tile: Volume, label: Volume) -> Pictures:
    width, height = tile.shape[:2]
    extent = np.multiply((width, height), um_per_px_of(tile))
    across, down = np.ceil(extent * _OVERVIEW_PX / extent.max()).astype(int).tolist()
    colours = Image.fromarray(frame_of(tile)).convert("RGB").resize((across, down))
    values = Image.fromarray(frame_of(label)).resize((across, down), Image.Resampling.NEAREST)
    tinted = _tinted(np.asarray(colours), np.asarray(values))
    return Pictures(jpeg_url(tinted), (0, 0, width, height), (across, down))


def region_picture(slide: Slide, region: Region) -> str:
    return jpeg_url(_view(slide, region, _REGION_PX)[0])


def _view(
    slide: Slide, region: Region, longest: int, label: SpooledLabel | None = None
) -> tuple[Array, Array]:
    """The colours and the label of a region, in square pixels."""
    place_um = np.multiply(region, 2 * slide.um_per_px)
    um = float(place_um[2:].max()) / longest
    left, top, width, height = (round(x / um) for x in place_um)
    width, height = max(width, 1), max(height, 1)
    rows, columns = grid_indices(height, um, top * um), grid_indices(width, um, left * um)
    values = label.sample(rows, columns) if label else None
    colours = np.array(slide.read(left, top, width, height, um))
    return colours, np.zeros((height, width), np.uint8) if values is None else values


def _tinted(colours: Array, label: Array) -> Array:
    """Tubules and interstitium are everywhere, so they get only a hint of their colour."""
    tints = np.zeros((256, 4), np.uint8)
    tints[IGNORED] = *_UNSEEN_GREY, 170
    for kind in Pas:
        tints[kind] = *PALETTE[kind.name], 60 if kind in (Pas.tubule, Pas.interstitium) else 160
    over = Image.fromarray(label)
    over.putpalette(tints.tobytes(), "RGBA")
    ground = Image.fromarray(colours).convert("RGBA")
    return np.asarray(Image.alpha_composite(ground, over.convert("RGBA")).convert("RGB"))
