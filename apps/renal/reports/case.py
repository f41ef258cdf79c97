"""The report of one case."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import permutations

import numpy as np

from renal import tables
from renal.reports import pages
from renal.reports.mesh_files import structure_meshes
from renal.reports.pictures import PIXELS, Picture, View, cut, surfaces
from renal.reports.style import COLOURS, NAMES, Line, kidney_lines
from renal_core.measurements.anatomy import Anatomy, Kidney, Lesion, anatomy_of
from renal_core.measurements.ct import DEFAULT_MARGIN_MM, describe
from renal_core.volume import Array, Volume

_TUMORS_SHOWN = 4
_LESIONS_SHOWN = 40

#: The patient's left, front and head: the directions that radiologists put right and up.
_LEFT, _FRONT, _HEAD = _RADIOLOGICAL = np.diag([-1.0, 1.0, 1.0])


def case_report(
    name: str,
    label: Volume,
    scan: Volume | None,
    *,
    facts: Mapping[str, str],
    warnings: Sequence[str] = (),
    links: Mapping[str, str] | None = None,
    margin_mm: float = DEFAULT_MARGIN_MM,
) -> str:
    """An HTML page. ``facts`` say whose scan it is, and who or what made the label."""
    anatomy = anatomy_of(label)
    figures = describe(anatomy, scan, margin_mm=margin_mm)
    tumors = [lesion for lesion in anatomy.lesions if lesion.kind == "tumor"][:_TUMORS_SHOWN]
    rows = {
        f"{k.side.capitalize()} kidney": _kidney(k, anatomy, scan) for k in anatomy.kidneys.values()
    }
    rows |= {f"Tumour {n}": _tumor(tumor, anatomy, scan) for n, tumor in enumerate(tumors, 1)}
    shape = " × ".join(map(str, label.shape))
    spacing = " × ".join(f"{mm:.3g}" for mm in label.spacing_mm)
    return pages.render(
        "case.html",
        title=name,
        facts={**facts, "Grid": f"{shape} voxels of {spacing} mm"},
        warnings=[*warnings, *(flag["text"] for flag in figures["flags"])],
        links=links or {},
        figures=figures,
        kidneys=tables.kidney_rows(figures),
        lesions=tables.lesion_rows(figures["lesions"][:_LESIONS_SHOWN]),
        scores=tables.tumor_rows(figures, _TUMORS_SHOWN),
        overview=_overview(anatomy) if figures["total_kidney_volume_ml"] else [],
        pictures=rows,
        legend={NAMES[value]: colour for value, colour in COLOURS.items()},
        pixels=PIXELS,
        has_scan=scan is not None,
    )


def _overview(anatomy: Anatomy) -> list[Picture]:
    meshes = structure_meshes(anatomy.label)
    if not meshes:
        return []
    points = np.concatenate([mesh.vertices_mm for mesh in meshes.values()])
    low, high = points.min(axis=0), points.max(axis=0)
    views = {
        caption: View((low + high) / 2, rightward, upward, 1.1 * (high - low).max() + 20)
        for caption, rightward, upward in (
            ("From the front", _LEFT, _HEAD),
            ("From behind", -_LEFT, _HEAD),
            ("From below", _LEFT, _FRONT),
        )
    }
    return [Picture(caption, surfaces(view, meshes), view) for caption, view in views.items()]


def _kidney(kidney: Kidney, anatomy: Anatomy, scan: Volume | None) -> list[Picture]:
    """In the kidney's own planes, each of which holds two of its axes at their true length."""
    directions = np.array([axis.direction for axis in kidney.axes])
    order = max(permutations(range(3)), key=lambda o: np.abs(directions[o, range(3)]).sum())
    own = directions[list(order)]
    own *= np.copysign(1, (own * _RADIOLOGICAL).sum(axis=1))[:, None]
    length = kidney.axes[0]
    views = _three_planes(length.middle_mm, own, max(1.3 * length.length_mm, 80))
    return [
        Picture(f"Oblique {plane}", cut(view, anatomy.label, scan), view, kidney_lines(kidney))
        for plane, view in views.items()
    ]


def _tumor(tumor: Lesion, anatomy: Anatomy, scan: Volume | None) -> list[Picture]:
    axial = tumor.axial_diameter
    views = _three_planes(axial.middle_mm, _RADIOLOGICAL, 1.4 * tumor.diameter.length_mm + 70)
    lines = {"axial": [Line("axial diameter", axial)]}
    return [
        Picture(plane.capitalize(), cut(view, anatomy.label, scan), view, lines.get(plane, ()))
        for plane, view in views.items()
    ]


def _three_planes(centre_mm: Array, axes: Array, size_mm: float) -> dict[str, View]:
    left, front, head = axes
    return {
        "axial": View(centre_mm, left, front, size_mm),
        "coronal": View(centre_mm, left, head, size_mm),
        "sagittal": View(centre_mm, -front, head, size_mm),
    }
