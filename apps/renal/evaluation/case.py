"""One case's two labels, compared."""

from collections.abc import Collection, Iterator
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from renal_core.agreement.detection import overlapping_lesions
from renal_core.agreement.overlap import Overlap
from renal_core.agreement.surfaces import Distances, surface_dice, surface_distances
from renal_core.errors import GeometryError
from renal_core.formats.label_files import onto_grid
from renal_core.labels import Ct, Mr
from renal_core.measurements import rounded
from renal_core.measurements.anatomy import SIDES, Anatomy, anatomy_of, box_within
from renal_core.measurements.ct import describe
from renal_core.measurements.mr import measure_mr
from renal_core.measurements.undrawn import without
from renal_core.volume import Array, Volume, bounding_box, grow_box

#: Each region's lowest and highest value, and its tolerance for surface Dice. KiTS23 scores the
#: last three, at these tolerances.
REGIONS = {
    "kidney_right": (Ct.kidney_right, Ct.kidney_right, 1.033),
    "kidney_left": (Ct.kidney_left, Ct.kidney_left, 1.033),
    "kidney_and_masses": (Ct.kidney_right, Ct.cyst, 1.033),
    "masses": (Ct.tumor, Ct.cyst, 1.133),
    "tumor": (Ct.tumor, Ct.tumor, 1.150),
}
MR_REGIONS = {
    "kidney_right": (Mr.kidney_right, Mr.kidney_right),
    "kidney_left": (Mr.kidney_left, Mr.kidney_left),
    "kidneys": (Mr.kidney_right, Mr.kidney_left),
    "liver": (Mr.liver, Mr.liver),
}
_RATIOS = ("dice", "jaccard", "sensitivity", "precision")
METRICS = (*_RATIOS, "surface_dice", *(field.name for field in fields(Distances)))


def compare(
    predicted: Volume, reference: Volume, not_drawn: Collection[str] = ()
) -> dict[str, Any]:
    """Lesions of the kinds ``not_drawn`` count as their kidney. The labels may be written to."""
    labels = _cropped_alike(predicted, reference)
    merged = [kind for kind in ("tumor", "cyst") if kind in not_drawn]
    for label in labels if merged else ():
        _merge_lesions(label, merged)
    anatomies = [anatomy_of(label) for label in labels]
    unscored = {"masses", *merged} if merged else ()
    regions = [name for name in REGIONS if name not in unscored]
    return {
        "regions": {name: region_scores(labels[0], labels[1], *REGIONS[name]) for name in regions},
        "detection": [x for x in _detection(*anatomies, grid=labels[0]) if x["kind"] not in merged],
        "predicted": without(describe(anatomies[0]), merged),
        "reference": without(describe(anatomies[1]), merged),
    }


def compare_mr(
    predicted: Volume, reference: Volume, not_drawn: Collection[str] = ()
) -> dict[str, Any]:
    """Surface Dice allows one pixel of the slices, which is as fair to a mouse as to a person."""
    ours, theirs = _cropped_alike(predicted, reference)
    tolerance_mm = 1.001 * float(np.median(theirs.spacing_mm))
    regions = {
        name: region_scores(ours, theirs, *values, tolerance_mm)
        for name, values in MR_REGIONS.items()
        if name not in not_drawn
    }
    measured = {"predicted": measure_mr(ours), "reference": measure_mr(theirs)}
    if "liver" in not_drawn:
        measured = {role: without(x | {"liver": None}, ["liver"]) for role, x in measured.items()}
    return {"regions": regions, "detection": [], **measured}


def overlap_scores(predicted: Array, reference: Array) -> dict[str, Any]:
    """``empty`` names the side, or both, that lacks the region."""
    overlap = Overlap.of(predicted, reference)
    ratios = {name: (x := getattr(overlap, name)) and rounded(x) for name in _RATIOS}
    empty = [None, "predicted", "reference", "both"][
        (not overlap.predicted) + 2 * (not overlap.reference)
    ]
    return dict.fromkeys(METRICS) | ratios | {"empty": empty}


def region_scores(
    predicted: Volume, reference: Volume, lowest: int, highest: int, tolerance_mm: float
) -> dict[str, Any]:
    masks = [
        label.with_array((label.array >= int(lowest)) & (label.array <= int(highest)))
        for label in (predicted, reference)
    ]
    scores = overlap_scores(masks[0].array, masks[1].array)
    if scores["empty"]:
        return scores | {"surface_dice": scores["dice"]}
    box = bounding_box(masks[0].array | masks[1].array) or ()
    a, b = (mask.crop(box) for mask in masks)
    surfaces = asdict(surface_distances(a, b)) | {"surface_dice": surface_dice(a, b, tolerance_mm)}
    return scores | {name: rounded(value) for name, value in surfaces.items()}


def _cropped_alike(predicted: Volume, reference: Volume) -> tuple[Volume, Volume]:
    """Both on one canonical grid, with a voxel to spare so that a cut-off kidney stays one."""
    try:
        if predicted.array.size <= reference.array.size:
            predicted = onto_grid(predicted, reference)
        else:
            reference = onto_grid(reference, predicted)
    except GeometryError as error:
        raise GeometryError(f"the two labels are not on one grid: {error}") from error
    labels = predicted.canonical(), reference.canonical()
    boxes = [box for label in labels if (box := bounding_box(label.array))] or [(slice(0, 1),) * 3]
    spans = zip(*boxes, strict=True)
    union = tuple(slice(min(x.start for x in span), max(x.stop for x in span)) for span in spans)
    a, b = (label.crop(grow_box(union, 1, label.shape)) for label in labels)
    return a.with_array(np.ascontiguousarray(a.array)), b.with_array(np.ascontiguousarray(b.array))


def _merge_lesions(label: Volume, kinds: Collection[str]) -> None:
    for lesion in anatomy_of(label).lesions:
        if lesion.side and lesion.kind in kinds:
            mask = lesion.piece.mask
            label.array[box_within(label, mask)][mask.array] = SIDES[lesion.side]


def _detection(predicted: Anatomy, reference: Anatomy, *, grid: Volume) -> Iterator[dict[str, Any]]:
    """Each reference lesion as found or missed, and each other predicted one as false."""
    for kind in ("tumor", "cyst"):
        ours, theirs = (
            [x for x in each.lesions if x.kind == kind] for each in (predicted, reference)
        )
        partners = dict(overlapping_lesions(ours, theirs, grid))
        found = set(partners.values())
        results = [(x, "found" if j in found else "missed") for j, x in enumerate(theirs)]
        results += [(x, "false") for i, x in enumerate(ours) if i not in partners]
        for lesion, result in results:
            yield {
                "kind": kind,
                "result": result,
                "diameter_mm": rounded(lesion.diameter.length_mm),
            }
