"""Regions of stored slides as tile cases, which are labelled and learned from like any other."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from renal.learning.groups import patient_of
from renal.scans import Scale, scaled
from renal.slides.places import place_of, split_scale, tile_id
from renal.store.datastore import Datastore
from renal.store.records import FINAL, Label, Scan
from renal_core.annotated import Tile, tiles_of_slide
from renal_core.errors import (
    ConflictError,
    GeometryError,
    ModalityError,
    NotFoundError,
    TooLargeError,
)
from renal_core.formats.annotations import Annotations
from renal_core.formats.picture_files import MAX_PIXELS
from renal_core.formats.slide import Slide
from renal_core.formats.volumes import read_volume
from renal_core.labels import IGNORED
from renal_core.pictures import Region, frame_of, picture
from renal_core.volume import Array, Volume
from renal_infers.tiles import colours_and_scale

#: A whole slide's annotations are cut into tiles of up to this many µm a side.
_PART_UM = 1024

#: QuPath rounds a rectangle's corners outwards for the picture, and down for its name.
ROUNDING_PX = 2

#: A patch and the slide it claims to be from must be this alike, as correlation at 8 µm a pixel.
_SAME_PICTURE, _COMPARED_UM = 0.8, 8.0

#: The grey levels of bare glass vary less than this.
_GLASS_SPREAD = 4.0


def open_slide(store: Datastore, scan: Scan) -> Slide:
    if not store.is_slide(scan):
        raise ModalityError(f"{scan.id!r} is not a whole slide")
    return Slide(store.scan_path(scan), store.scale.um_per_px)


def read_region(slide: Slide, region: Region) -> Volume:
    """At the slide's finest level."""
    left, top, width, height = region
    if width * height > MAX_PIXELS:
        raise TooLargeError(f"the region has over {MAX_PIXELS:,} pixels; choose a smaller one")
    if not all(0 < region[n + 2] > -region[n] > -slide.size[n] for n in (0, 1)):
        raise GeometryError(f"the region lies outside the slide of {slide.size[0]}×{slide.size[1]}")
    # Read on a square grid of the pixels' width, and stretch it if they are not square.
    across, down = slide.um_per_px
    rows = round(top * down / across), max(round(height * down / across), 1)
    colours = cv2.resize(slide.read(left, rows[0], width, rows[1], across), (width, height))
    return picture(colours[None], (down / 1000, across / 1000), "SM")


def cut_region(store: Datastore, scan: Scan, region: Region) -> Scan:
    """The tile case of a slide's region, named as QuPath's plugin would name it."""
    with open_slide(store, scan) as slide:
        return _add_tile(store, scan, tile_id(scan.id, "patch", region), read_region(slide, region))


def add_patch(store: Datastore, name: str, file: Path) -> Scan:
    """A picture that QuPath's plugin cut. Its scale is that of its slide, or else in its name."""
    patch, place = replace(read_volume(file), modality="SM"), place_of(name)
    if place and np.abs(np.subtract(patch.shape[:2], place[1][2:])).max() > ROUNDING_PX:
        raise GeometryError("the patch is not of the size in its name; leave the location as it is")
    parent, um_per_px = place and _slide_named(store, place[0]), split_scale(name)[1]
    if place and parent and not um_per_px:
        with open_slide(store, parent) as slide:
            own = read_region(slide, place[1])
        if _alike(frame_of(patch), *colours_and_scale(own)):
            return _add_tile(store, parent, name, own)
        raise ConflictError(
            f"the patch does not show that region of the server's slide {parent.id!r}. If it is "
            "of another slide, change its name, and end that with the pixel size, as in _0.25um"
        )
    patch = scaled(patch, Scale(um_per_px))
    if not patch.calibrated:
        raise GeometryError(
            "the patch's pixel size is unknown, since its slide is not on the server. Add the "
            "slide, or end the patch's name with the size, as in _0.25um"
        )
    colours_and_scale(patch)
    _check_unlabelled_or_same(store, name, patch)
    group = place[0] if place else split_scale(name)[0]
    return store.add_case(
        name, patch, {"group": patient_of(parent or Scan(group, "", "SM", "", {}))}
    )


def save_tile_label(
    store: Datastore, scan: Scan, image: Volume, tile: Tile, *, tag: str, author: str, file: str
) -> Label:
    """``file`` names the annotations that it was made from."""
    info = {"labelled": [kind.name for kind in sorted(tile.labelled)], "annotations": file}
    label = replace(image.with_array(tile.label[None].T), modality="SM")
    return store.save_label(scan, label, tag=tag, author=author, info=info)


def cut_parts(store: Datastore, scan: Scan, final: Label, drawn: Annotations) -> None:
    """Add a labelled tile case for each part of a slide that its annotations speak of."""
    with open_slide(store, scan) as slide:
        for place_um, tile in tiles_of_slide(drawn, slide.um_per_px, slide.grid_size(), _PART_UM):
            colours = slide.read(*place_um)
            if colours.std() < _GLASS_SPREAD and np.isin(tile.label, (0, IGNORED)).all():
                continue
            left, top, width, height = map(round, np.divide(place_um, 2 * slide.um_per_px))
            name = tile_id(scan.id, "part", (left, top, width, height))
            image = picture(colours[None], (0.001, 0.001), "SM")
            part = _add_tile(store, scan, name, image)
            save_tile_label(
                store, part, image, tile, tag=FINAL, author=final.author, file=final.file or ""
            )


def _add_tile(store: Datastore, slide: Scan, name: str, image: Volume) -> Scan:
    _check_unlabelled_or_same(store, name, image)
    return store.add_case(name, image, {"group": patient_of(slide)})


def _check_unlabelled_or_same(store: Datastore, name: str, image: Volume) -> None:
    """A label must never come to lie on another picture."""
    with suppress(NotFoundError):
        scan = store.scan(name)
        store.label(scan, FINAL)
        if not np.array_equal(store.read_scan(scan, keep=False).array, image.array):
            raise ConflictError(f"another picture is labelled as {name!r}; choose another name")


def _slide_named(store: Datastore, name: str) -> Scan | None:
    with suppress(NotFoundError):
        return scan if store.is_slide(scan := store.scan(name)) else None
    return None


def _alike(patch: Array, own: Array, um_per_px: tuple[float, float]) -> bool:
    size = np.ceil(np.multiply(own.shape[1::-1], um_per_px) / _COMPARED_UM).astype(int).tolist()
    first, second = (
        cv2.resize(x, size, interpolation=cv2.INTER_AREA)
        .reshape(size[0] * size[1], -1)
        .mean(axis=1)
        for x in (patch, own)
    )
    if min(first.std(), second.std()) < _GLASS_SPREAD:
        return bool(np.abs(first - second).mean() < 2 * _GLASS_SPREAD)
    return bool(np.corrcoef(first, second)[0, 1] >= _SAME_PICTURE)
