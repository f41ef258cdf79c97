"""The report of one case."""

from collections.abc import Mapping, Sequence
from itertools import permutations

import numpy as np

from renal import tables
from renal.reports import pages
from renal.reports.mayo_chart import MayoChart
from renal.reports.mesh_files import structure_meshes
from renal.reports.pictures import PIXELS, Picture, View, cut, surfaces
from renal.reports.style import TITLES, Line, kidney_lines, structures_of
from renal.visits import Visit, changes_of
from renal_core.labels import PALETTE
from renal_core.measurements import Figures
from renal_core.measurements.anatomy import Anatomy, Kidney, Lesion, anatomy_of
from renal_core.meshes import usual_step_mm
from renal_core.volume import Array, Volume

_TUMORS_SHOWN = 4
_LESIONS_SHOWN = 40

#: What MR shows ranges from a mouse to half a metre, so its surfaces are sampled by their size.
_STEPS_ACROSS = 160

#: The patient's left, front and head: the directions that radiologists put right and up.
_LEFT, _FRONT, _HEAD = _RADIOLOGICAL = np.diag([-1.0, 1.0, 1.0])


def case_report(
    name: str,
    label: Volume,
    scan: Volume | None,
    figures: Figures,
    *,
    facts: Mapping[str, str],
    warnings: Sequence[str] = (),
    links: Mapping[str, str] | None = None,
    visits: Sequence[Visit] = (),
) -> str:
    """An HTML page. ``facts`` say whose scan it is, and who or what made the label.

    ``visits`` are the patient's in order of time, if there are several. One has these ``figures``.
    """
    anatomy = anatomy_of(label)
    shape = " × ".join(map(str, label.shape))
    spacing = " × ".join(f"{mm:.3g}" for mm in label.spacing_mm)
    classed = [x for x in [visit.figures for visit in visits] or [figures] if x["mayo_class"]]
    return pages.render(
        "case_mr.html" if label.modality == "MR" else "case_ct.html",
        title=name,
        facts={**facts, "Grid": f"{shape} voxels of {spacing} mm"},
        warnings=[*warnings, *(flag["text"] for flag in figures["flags"])],
        links=links or {},
        figures=figures,
        tables=tables,
        most={"tumors": _TUMORS_SHOWN, "lesions": _LESIONS_SHOWN},
        chart=MayoChart(classed) if classed else None,
        visits=visits,
        changes=changes_of(list(visits)),
        overview=_overview(anatomy),
        pictures=_planes(anatomy, scan),
        legend={TITLES[name]: PALETTE[name] for name in structures_of(label)},
        pixels=PIXELS,
        has_scan=scan is not None,
    )


def _planes(anatomy: Anatomy, scan: Volume | None) -> dict[str, list[Picture]]:
    tumors = [lesion for lesion in anatomy.lesions if lesion.kind == "tumor"][:_TUMORS_SHOWN]
    rows = {
        f"{k.side.capitalize()} kidney": _kidney(k, anatomy, scan) for k in anatomy.kidneys.values()
    }
    rows |= {f"Tumour {n}": _tumor(tumor, anatomy, scan) for n, tumor in enumerate(tumors, 1)}
    if anatomy.liver:
        mask = anatomy.liver.mask
        middle = mask.to_mm((np.array(mask.shape) - 1) / 2)
        views = _three_planes(middle, _RADIOLOGICAL, 1.2 * _extent_mm(mask))
        rows["Liver"] = _cuts(views, anatomy, scan, {})
    return rows


def _extent_mm(grid: Volume) -> float:
    return float((grid.spacing_mm * grid.shape).max())


def _overview(anatomy: Anatomy) -> list[Picture]:
    if not (anatomy.kidneys or anatomy.lesions or anatomy.liver):
        return []
    step_mm = usual_step_mm(anatomy.label)
    if anatomy.label.modality == "MR":
        step_mm = _extent_mm(anatomy.label) / _STEPS_ACROSS
    meshes = structure_meshes(anatomy.label, step_mm)
    if not meshes:
        return []
    points = np.concatenate([mesh.vertices_mm for mesh in meshes.values()])
    low, high = points.min(axis=0), points.max(axis=0)
    views = {
        caption: View((low + high) / 2, rightward, upward, 1.1 * (high - low).max() + 17 * step_mm)
        for caption, rightward, upward in (
            ("From the front", _LEFT, _HEAD),
            ("From behind", -_LEFT, _HEAD),
            ("From below", _LEFT, _FRONT),
        )
    }
    return [Picture(text, surfaces(view, meshes, step_mm), view) for text, view in views.items()]


def _kidney(kidney: Kidney, anatomy: Anatomy, scan: Volume | None) -> list[Picture]:
    """In the kidney's own planes, each of which holds two of its axes at their true length."""
    directions = np.array([axis.direction for axis in kidney.axes])
    order = max(permutations(range(3)), key=lambda o: np.abs(directions[o, range(3)]).sum())
    own = directions[list(order)]
    own *= np.copysign(1, (own * _RADIOLOGICAL).sum(axis=1))[:, None]
    length = kidney.axes[0]
    least_mm = 65 * usual_step_mm(anatomy.label)
    views = _three_planes(length.middle_mm, own, max(1.3 * length.length_mm, least_mm))
    return [
        Picture(f"Oblique {plane}", cut(view, anatomy.label, scan), view, kidney_lines(kidney))
        for plane, view in views.items()
    ]


def _tumor(tumor: Lesion, anatomy: Anatomy, scan: Volume | None) -> list[Picture]:
    axial = tumor.axial_diameter
    views = _three_planes(axial.middle_mm, _RADIOLOGICAL, 1.4 * tumor.diameter.length_mm + 70)
    return _cuts(views, anatomy, scan, {"axial": [Line("axial diameter", axial)]})


def _cuts(
    views: dict[str, View], anatomy: Anatomy, scan: Volume | None, lines: dict[str, list[Line]]
) -> list[Picture]:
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
