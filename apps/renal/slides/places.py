"""Which regions of a slide have been annotated, or handed out. A tile's id says where it lies."""

import re
import time
from collections.abc import Iterable
from typing import Any

from renal.store.catalog import Catalog
from renal.store.datastore import LABELLED, Datastore
from renal.store.records import KEPT, Scan
from renal_core.pictures import Region

#: QuPath's plugin names a ``patch`` like this. A ``part`` is cut from a whole slide's annotations.
_TILE = re.compile(r"(.+)-(patch|part)-(-?\d{1,7})_(-?\d{1,7})_(\d{1,7})_(\d{1,7})")

#: Where a client can send no pixel size, a name that ends like ``_0.25um`` states it.
_SCALE = re.compile(r"(.+)_(\d{1,2}(?:\.\d{1,9})?)um")


def split_scale(name: str) -> tuple[str, float | None]:
    found = _SCALE.fullmatch(name)
    return (found[1], float(found[2])) if found else (name, None)


def tile_id(slide: str, kind: str, region: Region) -> str:
    return f"{slide}-{kind}-{'_'.join(map(str, region))}"


def place_of(tile: str) -> tuple[str, Region] | None:
    """The slide's id and the region, if the tile's id has them."""
    found = _TILE.fullmatch(split_scale(tile)[0])
    if found is None:
        return None
    left, top, width, height = map(int, found.groups()[2:])
    return found[1], (left, top, width, height)


def annotated(store: Datastore, slide: Scan) -> dict[str, Region]:
    """By the id of their tiles."""
    return _tiles(store, slide.id, LABELLED)


def parts_of(store: Datastore, slide: str) -> list[str]:
    """The ids of the tiles that were cut from a slide's own annotations."""
    tiles = _tiles(store, slide, f"fingerprint LIKE '{KEPT}%'")
    return [key for key in tiles if key.startswith(f"{slide}-part-")]


def taken(store: Datastore, slide: Scan) -> list[Region]:
    """The regions that are annotated or skipped, or that someone holds."""
    aside = "id IN (SELECT scan FROM skips UNION SELECT scan FROM leases WHERE expires > ?2)"
    tiles = _tiles(store, slide.id, f"({LABELLED} OR {aside})")
    return [*tiles.values(), *(tuple(each["bbox"]) for each in _held(store, slide))]


def hold(store: Datastore, slide: Scan, region: Region, seconds: float) -> None:
    held = [*_held(store, slide), {"bbox": region, "expires": time.time() + seconds}]
    Catalog(store.workspace, "held_regions").update({slide.id: {"held": held}})


def still_free(store: Datastore, slide: Scan, regions: Iterable[Any]) -> dict[str, Any]:
    """The ``regions`` that scoring proposed and nobody has taken, and the first one's ``bbox``."""
    others = taken(store, slide)
    free = [x for x in regions if not any(_overlap(x["bbox"], other) for other in others)]
    return {"regions": free, "bbox": free[0]["bbox"] if free else None}


def _held(store: Datastore, slide: Scan) -> list[Any]:
    held = Catalog(store.workspace, "held_regions").get(slide.id).get("held", ())
    return [each for each in held if each["expires"] > time.time()]


def _tiles(store: Datastore, slide: str, condition: str) -> dict[str, Region]:
    rows = store.workspace.rows(
        f"SELECT id, ?2 FROM scans WHERE id > ?1 || '-pa' AND id < ?1 || '-pb' AND {condition}"
        " AND present",
        slide, time.time(),
    )  # fmt: skip
    places = {key: place_of(key) for key, _ in rows}
    return {key: place[1] for key, place in places.items() if place and place[0] == slide}


def _overlap(a: Region, b: Region) -> bool:
    return all(a[n] < b[n] + b[n + 2] and b[n] < a[n] + a[n + 2] for n in (0, 1))
