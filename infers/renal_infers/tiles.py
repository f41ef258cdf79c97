"""Structures in a tile of stained tissue, which is treated as a small slide."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cc3d
import numpy as np

from renal_core.errors import GeometryError, ModalityError, TooLargeError
from renal_core.formats.slide import Slide
from renal_core.labels import Pas
from renal_core.measurements.biopsy import measure_biopsy, um_per_px_of
from renal_core.models import Stage
from renal_core.models.pas import FAMILIES
from renal_core.pictures import RGB, frame_of, frame_view
from renal_core.resample import Lattice, nearest
from renal_core.structures import Structure, parted
from renal_core.volume import Array, Volume
from renal_infers.modality import check_modality
from renal_infers.segmenter import Crop, Segmentation, Segmenter
from renal_infers.slide_windows import Windows
from renal_infers.slides import Block, Sweep
from renal_infers.tissue import EVERYWHERE, Tissue, find_tissue

#: A tile's results are all held at once. Anything larger must come as a slide.
MAX_TILE_MM2 = 100

#: Training patches favour glomeruli, so the network's odds on them are this much too high.
_GLOMERULUS_ODDS = 2


@dataclass(frozen=True, eq=False)
class TileSegmentation(Segmentation):
    structures: list[Structure]
    tissue_mm2: float

    expected = ()

    def view(self, volume: Volume) -> Volume:
        return frame_view(volume)


class TileSegmenter(Segmenter):
    @property
    def assessed(self) -> frozenset[Pas]:
        """The classes that the weights have learned. No other is ever drawn."""
        return frozenset(Pas[name] for name in self.notes["assessed"])

    def __call__(self, scan: Volume) -> TileSegmentation:
        check_modality(scan, self.model)
        colours, um_per_px = colours_and_scale(scan)
        slide = Slide.of_picture(colours, um_per_px)
        area_mm2 = float(np.prod(slide.grid_size())) / 1e6
        if area_mm2 > MAX_TILE_MM2:
            raise TooLargeError(
                f"the tile covers {area_mm2:.0f} mm², and the limit is {MAX_TILE_MM2}; check its "
                "resolution, or save it as a tiled TIFF, which is read as a slide"
            )
        sweep = Sweep(self, slide, Tissue(slide, EVERYWHERE))
        label, structures = np.zeros(colours.shape[:2], np.uint8), []
        for block in sweep.blocks():
            _paste(block, label, um_per_px)
            structures += block.structures
        drawn = scan.with_array(label[None].T)
        crop = self._crop(slide, sweep.windows, frame_view(drawn))
        tissue_mm2 = max(find_tissue(slide).mean(), np.count_nonzero(label) / label.size) * area_mm2
        return TileSegmentation(scan, drawn, [crop], structures, float(tissue_mm2))

    def predict(self, stage: Stage, image: Array, hints: Array | None = None) -> Array:
        found = super().predict(stage, image, hints)
        glomerulus = found[Pas.glomerulus - 1]
        glomerulus /= glomerulus + _GLOMERULUS_ODDS * (1 - glomerulus)
        return found

    def measure(self, segmentation: Segmentation) -> dict[str, Any]:
        assert isinstance(segmentation, TileSegmentation)
        label = segmentation.label
        um_per_px = um_per_px_of(label)
        pixel_mm2 = um_per_px[0] * um_per_px[1] / 1e6
        return measure_biopsy(
            segmentation.structures,
            um_per_px=um_per_px,
            areas_mm2={k: np.count_nonzero(label.array == k) * pixel_mm2 for k in self.assessed},
            tissue_mm2=segmentation.tissue_mm2,
            assessed=self.assessed,
        )

    def _crop(self, slide: Slide, windows: Windows, label: Volume) -> Crop:
        width, height = slide.grid_size(windows.um_per_px)
        step = np.array([1, *(windows.um_per_px / np.array(slide.um_per_px[::-1]))])
        lattice = Lattice((step - 1) / 2, step, (1, height, width))
        found = windows.probabilities(np.zeros(2, int), np.array([width, height]))
        probability = np.zeros((len(Pas), *lattice.shape), np.float32)
        for family, kinds in FAMILIES.items():
            for kind in self.assessed & {family, *kinds}:
                probability[kind - 1] = found[kind - 1] * (
                    found[family - 1] if kind in kinds else 1
                )
        values = nearest(label.array, lattice)
        grey = slide.read(0, 0, width, height, windows.um_per_px).mean(axis=-1, dtype=np.float32)
        return Crop(
            box=tuple(slice(0, size) for size in label.shape),
            lattice=lattice,
            image=Volume(grey[None], lattice.affine(label)),
            probability=probability,
            drawn=np.stack([np.isin(values, list(r)) for r in self.model.segmenter.regions]),
        )


def colours_and_scale(tile: Volume) -> tuple[Array, tuple[float, float]]:
    """The pixels of a tile as (rows, columns, 3), and their width and height in µm."""
    if tile.array.dtype != RGB or tile.shape[2] != 1:
        raise ModalityError("a tile of stained tissue must be one colour picture")
    if not tile.calibrated:
        raise GeometryError("the tile's resolution is unknown; give it in µm a pixel (--um-per-px)")
    across, down = um_per_px_of(tile)
    # A file holds the affine at single precision, and 1 µm must stay 1 µm.
    return frame_of(tile), (round(across, 5), round(down, 5))


def _paste(block: Block, label: Array, um_per_px: tuple[float, float]) -> None:
    """Each of the tile's pixels takes the value under its centre."""
    wanted, under = [], []
    for count, um, start, size in zip(
        label.shape, um_per_px[::-1], (block.top, block.left), block.label.shape, strict=True
    ):
        places = ((np.arange(count) + 0.5) * um).astype(int).clip(max=round(count * um) - 1) - start
        wanted.append(slice(*np.searchsorted(places, (0, size))))
        under.append(places[wanted[-1]])
    values = block.label[np.ix_(*under)]
    if max(um_per_px) > 1:  # Wider pixels would skip the lines between structures.
        structures = block.label * (block.label != Pas.interstitium)
        numbers = cc3d.connected_components(structures, connectivity=4)[np.ix_(*under)]
        values[parted(numbers) != numbers] = 0
    label[tuple(wanted)] = values
