"""Annotations that someone submits. The file is kept as it came, and tiles are made from it."""

import uuid
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from renal.slides import cases
from renal.slides.masks import check_one_corner
from renal.slides.places import place_of
from renal.store.datastore import Datastore
from renal.store.records import Label, Scan
from renal_core.annotated import check_extent, check_within, label_of_tile, measure_annotations
from renal_core.errors import GeometryError, ModalityError
from renal_core.files import replacing
from renal_core.formats.annotations import Annotations, is_xml, read_annotations
from renal_core.labels import label_info_of
from renal_core.measurements import Figures
from renal_infers.tiles import colours_and_scale


def submit(
    store: Datastore,
    scan: Scan,
    data: bytes,
    *,
    tag: str,
    author: str,
    meanings: Mapping[str, str] | None = None,
) -> tuple[Label, Figures]:
    """Save annotations of a slide or a tile, and measure them. Durable on return.

    Those of a whole slide become tiles at the next ``parts.catch_up``.
    """
    if store.modality(scan) != "SM":
        raise ModalityError(f"annotations are for slides and their tiles, and {scan.id!r} is none")
    drawn = read_annotations(data, meanings)
    if store.is_slide(scan):
        with cases.open_slide(store, scan) as slide:
            check_one_corner(slide)
            size, um_per_px = slide.size, slide.um_per_px
        if drawn.patch:
            check_within(drawn, drawn.patch[2:])
            scan = cases.cut_region(store, scan, drawn.patch)
    if store.is_slide(scan):
        check_within(drawn, size)
        check_extent(drawn, size, um_per_px)
        figures = measure_annotations(drawn, size, um_per_px)
        path = _keep(store, data)
        info = {"annotations": path.name, "meanings": meanings, "label_info": label_info_of("SM")}
        label = store.add_version(scan, path, tag=tag, author=author, info=info)
    else:
        image = store.read_scan(scan, keep=False)
        size, um_per_px = (image.shape[0], image.shape[1]), colours_and_scale(image)[1]
        _check_patch(drawn, scan, size)
        check_within(drawn, size)
        figures, tile = measure_annotations(drawn, size, um_per_px), label_of_tile(drawn, size)
        label = cases.save_tile_label(
            store, scan, image, tile, tag=tag, author=author, file=_keep(store, data).name
        )
    return label, figures | {"unclassified_shapes": drawn.unclassified}


def _check_patch(drawn: Annotations, scan: Scan, size: tuple[int, int]) -> None:
    """The plugin cuts the picture at the selection, but the shapes at the location typed in."""
    if drawn.patch:
        place = place_of(scan.id)
        own = (*(place[1] if place else drawn.patch)[:2], *size)
        if np.abs(np.subtract(drawn.patch, own)).max() > cases.ROUNDING_PX:
            raise GeometryError(
                f"the annotations are of the region {list(drawn.patch)}, but the picture is of "
                f"{list(own)}; leave the patch's location as QuPath fills it in"
            )


def _keep(store: Datastore, data: bytes) -> Path:
    suffix = ".xml" if is_xml(data) else ".geojson"
    path = store.workspace.folder("labels") / (uuid.uuid4().hex + suffix)
    with replacing(path, durable=True) as partial:
        partial.write_bytes(data)
    return path
