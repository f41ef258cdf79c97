"""The public tiles, in our coding."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from renal_core.labels import IGNORED, Pas
from renal_core.pictures import picture
from renal_core.volume import Array
from renal_trainers.cases import Example

#: Whole slides that ``--hold-out`` leaves out.
VALIDATION = frozenset(
    {"HE_I_3_S_3", "PAS_I_4_S_1"}
    | {f"roi_{n}" for n in ("pas_48", "he_76", "pas_160", "he_242", "tri_298")}
)

#: Some outlines stop just short of the edge of their tile.
_INNER = slice(3, -3)

_TUBULES, _TUFT = (11, 12), 13
_BOTH_KINDS = frozenset({Pas.glomerulus, Pas.sclerotic_glomerulus})

#: For each source and what it labels: its share of the patches, and the classes that it tells.
#: AIDPATH's masks take in sclerotic glomeruli; HuBMAP's and NEPTUNE's outline only normal ones.
_GROUPS: dict[tuple[str, str], tuple[float, frozenset[int]]] = {
    ("aidpath", "glomerulus"): (0.18, frozenset({Pas.glomerulus})),
    ("hubmap", "glomerulus"): (0.10, _BOTH_KINDS),
    ("he2024", "glomerulus;sclerotic_glomerulus"): (0.46, _BOTH_KINDS),
    ("neptune", "glomerulus"): (0.11, _BOTH_KINDS),
    ("neptune", "glomerular_tuft"): (0.04, _BOTH_KINDS),
    ("neptune", "proximal_tubule"): (0.03, frozenset({Pas.tubule})),
    ("neptune", "distal_tubule"): (0.025, frozenset({Pas.tubule})),
    ("neptune", "artery"): (0.03, frozenset({Pas.artery})),
}

#: A tile in PAS is drawn this much more often than one in another stain.
_PAS_EMPHASIS = 2.0


@dataclass(frozen=True)
class Tile:
    """A row of ``tiles.csv``."""

    folder: Path
    name: str
    source: str
    slide: str
    stain: str
    um_per_px: float
    classes: str

    def image(self) -> Array:
        return np.asarray(cv2.imread(f"{self.folder / self.name}.jpg", cv2.IMREAD_COLOR_RGB))

    def label(self) -> Array:
        """In the source's coding."""
        path = self.folder / "labels" / "final" / f"{self.name}.png"
        return np.asarray(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))


def tiles(data: Path, split: str) -> list[Tile]:
    folder = data / "histology"
    with (folder / "tiles.csv").open() as table:
        return [
            Tile(
                folder / split, row["id"], row["source"], row["slide"], row["stain"],
                float(row["um_per_px"]), row["classes_labelled"],
            )
            for row in csv.DictReader(table)
            if row["split"] == split
        ]  # fmt: skip


def example(
    image: Array,
    label: Array,
    um_per_px: float,
    weight: float = 1.0,
    labelled: frozenset[int] | None = None,
) -> Example:
    scan, drawn = (picture(a[None], (um_per_px / 1000,) * 2, "SM") for a in (image, label))
    return Example(scan, drawn, weight, labelled)


def examples(data: Path, *, hold_out: bool) -> Iterator[Example]:
    emphasis = {
        tile: _PAS_EMPHASIS if tile.stain == "PAS" else 1.0
        for tile in tiles(data, "train")
        if (tile.source, tile.classes) in _GROUPS and not (hold_out and tile.slide in VALIDATION)
    }
    totals: Counter[tuple[str, str]] = Counter()
    for tile, own in emphasis.items():
        totals[tile.source, tile.classes] += int(own)
    for tile, own in emphasis.items():
        share, labelled = _GROUPS[tile.source, tile.classes]
        weight = share * own / totals[tile.source, tile.classes]
        yield example(*training_pixels(tile), tile.um_per_px, weight, labelled)


def training_pixels(tile: Tile) -> tuple[Array, Array]:
    """The picture, and its label in our coding."""
    label = tile.label()
    away = cv2.distanceTransform((label == 0).view(np.uint8), cv2.DIST_L2, 3)
    if "tubule" in tile.classes:
        # Only one kind of tubule is outlined, so what lies further off may be the other.
        label[away > 3 / tile.um_per_px] = IGNORED
        label[np.isin(label, _TUBULES)] = Pas.tubule
    elif "tuft" in tile.classes:
        # Bowman's capsule lies somewhere around the tuft.
        label[(away > 0) & (away < 35 / tile.um_per_px)] = IGNORED
        label[label == _TUFT] = Pas.glomerulus
    return tile.image()[_INNER, _INNER], label[_INNER, _INNER]
