"""The measurements of a biopsy, as they appear in JSON. docs/measurements.md defines them."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import pi, sqrt
from statistics import fmean
from typing import Any

import cv2
import numpy as np
import shapely

from renal_core.errors import GeometryError, LabelError
from renal_core.labels import IGNORED, Pas
from renal_core.measurements import Figures, rounded
from renal_core.outlines import structures_in
from renal_core.pictures import frames_of
from renal_core.structures import Structure
from renal_core.volume import Array, Volume

FORMAT_VERSION = 1

#: Banff's least numbers of glomeruli and of arteries.
ADEQUACY = {"adequate": (10, 2), "marginal": (7, 1)}

#: The largest percentages that Banff scores as 0, 1 and 2.
CT_LIMITS, CI_LIMITS = (0, 25, 50), (5, 25, 50)

#: The class also holds arterioles, which Banff does not count. It tells them by their layers of
#: muscle, which a label does not show, so this outer width stands in.
ARTERY_WIDTH_UM = 40.0

_NORMAL, _SCLEROTIC = Pas.glomerulus, Pas.sclerotic_glomerulus
_TUBULES = (Pas.tubule, Pas.atrophic_tubule)
_LISTED = (_NORMAL, _SCLEROTIC, Pas.empty_bowman_space, Pas.artery)


class Tally:
    """Sums up a biopsy as its parts come, without holding their outlines."""

    def __init__(self, um_per_px: tuple[float, float]) -> None:
        self.um_per_px = um_per_px
        self.areas_mm2: dict[Pas, float] = dict.fromkeys(Pas, 0.0)
        self._counts = Counter[Pas]()
        self._whole_um2: dict[Pas, list[float]] = defaultdict(list)
        self._listed: list[Figures] = []

    def add_pixels(self, label: Array, pixel_um2: float) -> None:
        counts = cv2.calcHist([label], [0], None, [256], [0, 256]).ravel()
        if unknown := {*np.flatnonzero(counts).tolist()} - {0, IGNORED, *Pas}:
            raise LabelError(f"the value {min(unknown)} is no class of a biopsy; they are 1 to 8")
        for kind in Pas:
            self.areas_mm2[kind] += float(counts[kind]) * pixel_um2 / 1e6

    def add_structures(self, structures: Iterable[Structure]) -> None:
        for structure in structures:
            self._counts[structure.kind] += 1
            area_um2 = structure.outline.area * self.um_per_px[0] * self.um_per_px[1]
            if not structure.truncated:
                self._whole_um2[structure.kind].append(area_um2)
            if structure.kind in _LISTED:
                self._listed.append(_described(structure, area_um2, self.um_per_px))

    def figures(
        self, *, tissue_mm2: float | None, assessed: frozenset[Pas] | None, whole_slide: bool
    ) -> Figures:
        """Without ``assessed``, nothing is known of the classes that the label lacks."""
        if assessed is None:
            assessed = frozenset(kind for kind in Pas if self.areas_mm2[kind])
        counts, areas, known = self._counts, self.areas_mm2, _Known(assessed)
        glomeruli = counts[_NORMAL] + counts[_SCLEROTIC]
        tubules = counts[Pas.tubule] + counts[Pas.atrophic_tubule]
        arteries = sum(
            each["kind"] == Pas.artery.name and each["width_um"] >= ARTERY_WIDTH_UM
            for each in self._listed
        )
        known.add("tissue_area_mm2", tissue_mm2, why="the label does not record its tissue")
        for kind in Pas:
            known.add(f"areas_mm2.{kind.name}", areas[kind], kind)
        known.add("glomeruli.count", glomeruli, _NORMAL)
        known.add("glomeruli.normal", counts[_NORMAL], _NORMAL)
        known.add("glomeruli.sclerotic", counts[_SCLEROTIC], _SCLEROTIC)
        share = _percent(counts[_SCLEROTIC], glomeruli)
        known.add("glomeruli.sclerotic_percent", share, _NORMAL, _SCLEROTIC)
        empty = Pas.empty_bowman_space
        known.add("glomeruli.empty_bowman_spaces", counts[empty], empty)
        known.add("tubules.count", tubules, Pas.tubule)
        known.add("tubules.atrophic", counts[Pas.atrophic_tubule], Pas.atrophic_tubule)
        known.add("arteries.count", counts[Pas.artery], Pas.artery)
        known.add("arteries.banff_count", arteries, Pas.artery)
        for group, kind in (("glomeruli", _NORMAL), ("tubules", Pas.tubule)):
            _add_sizes(known, group, kind, self._whole_um2[kind])
        _add_adequacy(known, glomeruli, arteries, whole_slide=whole_slide)
        _add_scarring(known, areas)
        return {
            "format_version": FORMAT_VERSION,
            "um_per_px": [rounded(size) for size in self.um_per_px],
            "assessed": [kind.name for kind in sorted(assessed)],
            **known.figures,
            "not_assessed": known.reasons,
            "flags": [{"code": code, "text": text} for code, text in _flags(known, self._listed)],
            "structures": sorted(self._listed, key=lambda each: each["centre_px"][::-1]),
        }


def measure_biopsy(
    structures: Iterable[Structure],
    *,
    um_per_px: tuple[float, float],
    areas_mm2: Mapping[Pas, float],
    tissue_mm2: float | None,
    assessed: frozenset[Pas] | None,
) -> Figures:
    """Measure a tile or a region. A class outside ``assessed`` is None, never 0."""
    tally = Tally(um_per_px)
    tally.add_structures(structures)
    tally.areas_mm2 |= areas_mm2
    return tally.figures(tissue_mm2=tissue_mm2, assessed=assessed, whole_slide=False)


def measure_tile(label: Volume, assessed: frozenset[Pas] | None = None) -> Figures:
    """Measure a tile's label, in which each connected piece of a class is one structure."""
    if not label.calibrated:
        raise GeometryError("the tile's pixel size is unknown; give it with --um-per-px")
    if label.shape[2] > 1:
        raise GeometryError(f"a tile is one picture, but this label has {label.shape[2]} frames")
    pixels = np.ascontiguousarray(frames_of(label)[0], np.uint8)
    across, down = um_per_px_of(label)
    tally = Tally((across, down))
    tally.add_pixels(pixels, across * down)
    tally.add_structures(structures_in([(0, 0, pixels)], (label.shape[0], label.shape[1])))
    return tally.figures(tissue_mm2=None, assessed=assessed, whole_slide=False)


def um_per_px_of(tile: Volume) -> tuple[float, float]:
    """Across and down."""
    across, down = 1000 * np.linalg.norm(tile.affine[:3, :2], axis=0)
    return float(across), float(down)


class _Known:
    """Figures under dotted names, with a reason for each that cannot be given."""

    def __init__(self, assessed: frozenset[Pas]) -> None:
        self.assessed = assessed
        self.figures: Figures = {}
        self.reasons: dict[str, str] = {}

    def add(self, name: str, value: Any, *needs: Pas, why: str = "none was found") -> None:
        if missing := [kind.name for kind in needs if kind not in self.assessed]:
            value, why = None, f"{' and '.join(missing)} not learned or labelled"
        if value is None:
            self.reasons[name] = why
        group, _, key = name.rpartition(".")
        place = self.figures.setdefault(group, {}) if group else self.figures
        place[key] = rounded(value) if isinstance(value, float) else value


def _add_sizes(known: _Known, group: str, kind: Pas, areas_um2: Sequence[float]) -> None:
    for name, values in (("area_um2", areas_um2), ("diameter_um", [*map(_diameter, areas_um2)])):
        mean = fmean(values) if values else None
        known.add(f"{group}.mean_{name}", mean, kind, why="no whole one was found")


def _add_adequacy(known: _Known, glomeruli: int, arteries: int, *, whole_slide: bool) -> None:
    met = (
        name
        for name, least in ADEQUACY.items()
        if min(np.subtract((glomeruli, arteries), least)) >= 0
    )
    too_few = glomeruli < ADEQUACY["marginal"][0]
    needs = (_NORMAL,) if too_few else (_NORMAL, Pas.artery)
    grade = next(met, "unsatisfactory") if whole_slide else None
    known.add("banff.adequacy", grade, *needs, why="it is judged on a whole slide")


def _add_scarring(known: _Known, areas: Mapping[Pas, float]) -> None:
    atrophy = _percent(areas[Pas.atrophic_tubule], sum(areas[kind] for kind in _TUBULES))
    cortex = sum(area for kind, area in areas.items() if kind != Pas.capsule)
    share = _percent(areas[Pas.interstitium], cortex)
    for name, score, percent, limits, needs in (
        ("tubular_atrophy", "ct", atrophy, CT_LIMITS, _TUBULES),
        ("interstitium", "ci", share, CI_LIMITS, (Pas.interstitium, Pas.tubule)),
    ):
        known.add(f"{name}_percent", percent, *needs)
        # Banff's limits are whole percentages.
        grade = None if percent is None else bisect_left(limits, round(percent))
        known.add(f"banff.{score}_estimate", grade, *needs)


def _flags(known: _Known, listed: Sequence[Figures]) -> Iterator[tuple[str, str]]:
    banff = known.figures["banff"]
    if missing := [kind.name.replace("_", " ") for kind in Pas if kind not in known.assessed]:
        yield "not_assessed", f"Not assessed, since not learned or labelled: {', '.join(missing)}."
    if known.figures["tissue_area_mm2"] == 0:
        yield "no_tissue", "No tissue was found. If the stain is very pale, give a tissue mask."
    if cut := sum(each["truncated"] for each in listed):
        yield "truncated", f"Structures cut by the edge ({cut}) are counted, but not in the means."
    if banff["adequacy"] in ADEQUACY:
        yield (
            "sections",
            (
                "All sections on the slide are added up. If they repeat one core, "
                "choose one with a tissue mask before you rely on the counts or the adequacy."
            ),
        )
    if banff["ct_estimate"] is not None or banff["ci_estimate"] is not None:
        yield (
            "estimates",
            (
                "ct and ci are estimates from areas. Medulla is not told from cortex, "
                "and normal interstitium is not told from fibrosis."
            ),
        )


def _described(structure: Structure, area_um2: float, um_per_px: tuple[float, float]) -> Figures:
    points_um = shapely.get_coordinates(structure.outline) * um_per_px
    width, length = sorted(cv2.minAreaRect((points_um - points_um[0]).astype(np.float32))[1])
    centre = structure.outline.centroid
    return {
        "kind": structure.kind.name,
        "centre_px": [round(centre.x), round(centre.y)],
        "area_um2": rounded(area_um2),
        "diameter_um": rounded(_diameter(area_um2)),
        "length_um": rounded(length),
        "width_um": rounded(width),
        "truncated": bool(structure.truncated),
    }


def _diameter(area: float) -> float:
    """Of the circle with the same area."""
    return 2 * sqrt(area / pi)


def _percent(part: float, whole: float) -> float | None:
    return 100 * part / whole if whole else None
