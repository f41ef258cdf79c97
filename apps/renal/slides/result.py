"""Segmenting a whole slide, and the files that come of it."""

import json
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from renal.reports.pages import DRAFT_WARNING
from renal.slides.masks import read_tissue
from renal.slides.pictures import slide_pictures
from renal.slides.report import biopsy_report
from renal_core.errors import ModalityError
from renal_core.files import replacing
from renal_core.formats.annotations_asap import asap_text
from renal_core.formats.annotations_geojson import geojson_text
from renal_core.formats.slide import Slide
from renal_core.formats.slide_mask import SpooledLabel, write_slide_mask
from renal_core.measurements import Figures, rounded
from renal_core.measurements.biopsy import Tally
from renal_core.models.pas import UM_PER_PX
from renal_core.outlines import moved
from renal_core.pictures import Region
from renal_core.structures import Structure
from renal_core.volume import Array, bounding_box, grow_box
from renal_infers import slides
from renal_infers.segmenter import Segmenter
from renal_infers.tiles import TileSegmenter
from renal_scoring.regions import DoubtMap

#: The side of a region that is proposed unless a size is asked for. It holds a few glomeruli.
REGION_UM = 512
_REGIONS_LISTED = 20

#: The overview shows this many cells of the doubt map around the tissue.
_OVERVIEW_MARGIN = 6


class SlideResult:
    """What a model found in a slide. The label and the outlines wait in temporary files."""

    def __init__(
        self,
        slide: Slide,
        segmenter: Segmenter,
        *,
        region: Region | None = None,
        tissue: Array | None = None,
        pictured: bool = True,
    ) -> None:
        """Only a ``pictured`` result has a report, and can be saved."""
        if not isinstance(segmenter, TileSegmenter):
            raise ModalityError(f"{segmenter.model.name} does not take slides; use pas_biopsy")
        self.size, self.um_per_px = slide.size, slide.um_per_px
        self._scanned_from = slide.scanned_from
        pixels, self._outlines = (tempfile.TemporaryFile() for _ in range(2))  # noqa: SIM115
        for file in (pixels, self._outlines):
            weakref.finalize(self, file.close)
        self.label = SpooledLabel(pixels, slides.BLOCK)
        self._batches: list[int] = []
        cells = np.zeros(-(-np.array(slide.grid_size()[::-1]) // slides.DOUBT_CELL), np.float32)
        self.doubt = doubt_map(cells, self.size, self.um_per_px)
        tally, tissue_px, doubt = Tally(slide.um_per_px), 0, 0.0
        for block in slides.segment_slide(segmenter, slide, region=region, tissue=tissue):
            self._keep(block)
            tally.add_pixels(block.label, UM_PER_PX**2)
            tally.add_structures(block.structures)
            tissue_px += (own := int(np.count_nonzero(block.tissue)))
            doubt += block.uncertainty * own
        figures = tally.figures(
            tissue_mm2=tissue_px * UM_PER_PX**2 / 1e6,
            assessed=segmenter.assessed,
            whole_slide=region is None,
        )
        proposals = self.doubt.propose(np.divide(REGION_UM, self.um_per_px), _REGIONS_LISTED)
        self.measurements: Figures = figures | {
            "size_px": list(self.size),
            "uncertainty": rounded(doubt / tissue_px) if tissue_px else None,
            "doubtful_regions": [
                {"bbox": [*x.region], "uncertainty": x.uncertainty} for x in proposals
            ],
            "model": segmenter.model.name,
            "model_version": segmenter.version,
        }
        if pictured:
            self.pictures = slide_pictures(slide, self.label, self._extent(), figures["structures"])

    def save(self, folder: str | os.PathLike[str], name: str) -> Path:
        """Write ``NAME`` as .tif, .geojson, .xml, .html and .json, and return the mask's path."""
        figures, mask = self.measurements, Path(folder, f"{name}.tif")
        notes = {key: figures[key] for key in ("assessed", "model", "model_version")}
        notes["tissue_mm2"] = figures["tissue_area_mm2"]
        write_slide_mask(mask, self.label, self.size, self.um_per_px, notes)
        for_qupath = (
            replace(each, outline=moved(each.outline, *self._scanned_from))
            for each in self.structures()
        )
        for suffix, text in (
            ("geojson", geojson_text(for_qupath)),
            ("xml", asap_text(self.structures())),
            ("html", [biopsy_report(name, figures, self.pictures, warnings=[DRAFT_WARNING])]),
            ("json", [json.dumps(figures, indent=2), "\n"]),
        ):
            write_parts(Path(folder, f"{name}.{suffix}"), text)
        return mask

    def structures(self) -> Iterator[Structure]:
        """Each once, with its outline in the slide's pixels."""
        for start in self._batches:
            self._outlines.seek(start)
            facts, outlines = pickle.load(self._outlines)
            for (kind, doubt, cut), outline in zip(facts, shapely.from_wkb(outlines), strict=True):
                yield Structure(kind, outline, doubt, cut)

    def _keep(self, block: slides.Block) -> None:
        self.label.add(block.left, block.top, block.label)
        cells = self.doubt.cells[
            block.top // slides.DOUBT_CELL :, block.left // slides.DOUBT_CELL :
        ]
        cells[: block.doubt.shape[0], : block.doubt.shape[1]] = block.doubt
        facts = [(each.kind, each.doubt, each.truncated) for each in block.structures]
        self._batches.append(self._outlines.seek(0, 2))
        pickle.dump((facts, shapely.to_wkb([x.outline for x in block.structures])), self._outlines)

    def _extent(self) -> Region:
        """Around the tissue."""
        cells = self.doubt.cells
        box = bounding_box(cells) or (slice(0, cells.shape[0]), slice(0, cells.shape[1]))
        rows, columns = grow_box(box, _OVERVIEW_MARGIN, cells.shape)
        corners = np.array([(columns.start, rows.start), (columns.stop, rows.stop)])
        (left, top), (right, bottom) = (
            np.minimum(corners * self.doubt.cell_px, self.size).astype(int).tolist()
        )
        return left, top, right - left, bottom - top


def segment_slide(
    path: Path, segmenter: Segmenter, *, um_per_px: float | None = None, tissue: Path | None = None
) -> SlideResult:
    """``um_per_px`` is for a slide that states none. Without a tissue mask, tissue is found."""
    with Slide(path, um_per_px) as slide:
        return SlideResult(slide, segmenter, tissue=read_tissue(tissue, slide) if tissue else None)


def doubt_map(cells: Array, size: Iterable[int], um_per_px: Iterable[float]) -> DoubtMap:
    return DoubtMap(cells, slides.DOUBT_CELL / np.array(um_per_px), np.array(size))


def write_parts(path: Path, parts: Iterable[str]) -> None:
    with replacing(path) as partial, partial.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(parts)
