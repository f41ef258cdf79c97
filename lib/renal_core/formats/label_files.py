"""Labels from files and other tools, in our coding. Names decide the values."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from renal_core.errors import GeometryError, LabelError, UnreadableError
from renal_core.formats import itk
from renal_core.formats.limits import check_extent, within_memory
from renal_core.formats.volumes import (
    CASE_SUFFIXES,
    PICTURE_SUFFIXES,
    read_volume,
    split_name,
)
from renal_core.labels import (
    EITHER_KIDNEY,
    FLAT,
    IGNORED,
    SCHEMES,
    Ct,
    Mr,
    coding_named,
    labelled_as,
    present_values,
    recoded,
    scheme_of,
    standard_name,
)
from renal_core.mr_sides import with_sides
from renal_core.sides import assign_sides, looks_unsided
from renal_core.volume import SAME_GRID_VOXELS, Volume, bounding_box

#: A layer of a label: its voxels, and the name of each value.
type Layer = tuple[Volume, Mapping[int, str]]

_UNSIDED = 5
_IGNORED_NAME = "ignored"

#: Names that a label may use beside those of its scheme.
_FURTHER = {
    "CT": {EITHER_KIDNEY: _UNSIDED},
    "MR": {EITHER_KIDNEY: _UNSIDED},
    "SM": {_IGNORED_NAME: IGNORED},
}

#: A value is plainly two kidneys if the smaller has this share of it.
_SECOND_KIDNEY_SHARE = 0.15


@within_memory()
def read_label(
    path: Path,
    names: Mapping[int, str] | str | None = None,
    *,
    scan: Volume | None = None,
    series_uid: str | None = None,
    modality: str | None = None,
) -> Volume:
    """Read a label whose values have ``names``, unless it names them: a SEG or a .seg.nrrd.

    ``names`` may be the name of a coding. Without any, the label must be in our coding.
    The result is in the scheme of ``modality``, or else of the scan's, the file's, the names',
    or CT's, and states which. With a scan, it is on the scan's grid.
    With ``series_uid``, a SEG of any other series is refused.
    """
    modality = modality or _scheme_for(scan)
    suffix = split_name(path.name, CASE_SUFFIXES)[1]
    if path.is_file() and not path.stat().st_size:
        raise UnreadableError("the file is empty")
    if not suffix and path.is_file():
        from renal_core.formats.seg_reader import read_seg

        return from_layers([read_seg(path, scan, series_uid, modality)], scan, modality)
    if suffix.endswith(".nrrd") and path.is_file():
        volumes, fields = itk.read_layers(path)
        if named := _segment_names(fields):
            layers = [(volume, named.get(n, {})) for n, volume in enumerate(volumes)]
            return from_layers(layers, scan, modality)
    elif suffix in PICTURE_SUFFIXES:
        from renal_core.formats.picture_files import read_values

        volumes = [read_values(path)]
    else:
        volumes = [read_volume(path)]
    modality = modality or _scheme_for(volumes[0])
    if isinstance(names, str):
        names = coding_named(names, modality)
    if names:
        return from_layers([(volume, names) for volume in volumes], scan, modality)
    if not modality and suffix in PICTURE_SUFFIXES:
        raise LabelError("nothing says whether it labels ultrasound or a tile; give --model")
    own = coding_named("renal", _scheme_for(volumes[0]) or modality)
    label = from_layers([(volume, own) for volume in volumes], scan, modality or "CT")
    return _plausible(label, scan)


def from_layers(
    layers: Sequence[Layer], scan: Volume | None = None, modality: str | None = None
) -> Volume:
    """Merge layers on one grid. Where they overlap, a lesion wins, or else the later layer."""
    used = {standard_name(name) for _, names in layers for name in names.values()}
    modality = modality or _scheme_for(scan) or _scheme_for(layers[0][0]) or _fitting(used)
    scheme = scheme_of(modality) | _FURTHER.get(modality, {})
    implied = {IGNORED: _IGNORED_NAME} if _IGNORED_NAME in scheme else {}
    merged, *later = (recoded(volume.array, names, scheme, implied) for volume, names in layers)
    lesions = (Ct.tumor, Ct.cyst) if modality == "CT" else ()
    for array in later:
        np.copyto(merged, array, where=(array > 0) & ~np.isin(merged, lesions))
    label = replace(layers[0][0], array=merged, modality=modality)
    if scan is not None:
        label = onto_grid(label, scan)
    elif modality not in FLAT:
        check_extent(label)
    if EITHER_KIDNEY in used & scheme.keys():
        _give_sides(label, scan)
    return label


def onto_grid(label: Volume, scan: Volume) -> Volume:
    """Move a label onto a scan's grid, if that takes only reordering, padding or trimming."""
    # A picture has no place in the patient, and its label need not know its scale.
    flat = label.modality in FLAT
    if label.shape == scan.shape and (flat or label.same_grid(scan)):
        return replace(scan, array=label.array, modality=label.modality)
    if flat:
        sizes = ["×".join(map(str, volume.shape)) for volume in (label, scan)]
        raise GeometryError(f"the label has {sizes[0]} pixels, and its picture {sizes[1]}")
    empty = np.zeros(scan.shape, label.array.dtype, order="F")
    placed = replace(scan, array=empty, modality=label.modality)
    source, target = label.canonical(), placed.canonical()
    ends = np.diag(np.array(source.shape) - 1)
    origin = target.to_indices(source.affine[:3, 3])
    start = np.rint(origin).astype(int)
    astray = np.abs([origin - start, *(target.to_indices(source.to_mm(ends)) - start - ends)]).max()
    box = bounding_box(source.array)
    into = tuple(slice(p.start + by, p.stop + by) for p, by in zip(box or (), start, strict=False))
    outside = any(p.start < 0 or p.stop > size for p, size in zip(into, target.shape, strict=False))
    if astray > SAME_GRID_VOXELS or outside:
        raise GeometryError(
            f"the label ({_describe(label)}) is not on the scan's grid ({_describe(scan)})"
        )
    if box:
        target.array[into] = source.array[box]
    return placed


def _scheme_for(volume: Volume | None) -> str | None:
    return labelled_as(volume.modality) if volume and volume.modality else None


def _fitting(names: set[str]) -> str:
    """The first modality whose scheme knows the most of some names."""
    return max(SCHEMES, key=lambda modality: len(names & scheme_of(modality).keys()))


def _give_sides(label: Volume, scan: Volume | None) -> None:
    box = bounding_box(label.array)
    if box is None:
        return
    near = label.array[box]
    stated = np.where(near == _UNSIDED, 0, near)
    near[near == _UNSIDED] = Ct.kidney_right
    if label.modality == "CT":
        assign_sides(label, scan=scan)
    else:
        near[:] = with_sides(label, scan).array[box]
    np.copyto(near, stated, where=stated > 0)


def _plausible(label: Volume, scan: Volume | None) -> Volume:
    """Where nothing names the values, refuse what is plainly not in our coding, or mend it."""
    if label.modality == "CT" and looks_unsided(label):
        raise LabelError(
            "values 1 and 2 do not look like a right and a left kidney; name the coding, "
            "such as --labels kits, or --labels renal if they are"
        )
    if label.modality == "SM" and present_values(label.array) == [IGNORED]:
        raise LabelError(f"its only value is {IGNORED}, which marks pixels to ignore; 1 to 8 draw")
    if label.modality != "MR":
        return label
    right, left, liver = _sizes(label)
    if liver and right > 2 * max(left, liver):
        raise LabelError(
            "value 1 looks like a liver, not like a right kidney; name the coding, "
            "such as --labels chaos, or --labels renal if it is a kidney"
        )
    if right and not left:
        both = with_sides(label, scan)
        return both if min(_sizes(both)[:2]) > _SECOND_KIDNEY_SHARE * right else label
    return label


def _sizes(label: Volume) -> list[int]:
    return [int(np.count_nonzero(label.array == value)) for value in Mr]


def _describe(volume: Volume) -> str:
    shape = "×".join(map(str, volume.shape))
    spacing = "×".join(f"{mm:.3g}" for mm in volume.spacing_mm)
    origin = ", ".join(f"{mm:.1f}" for mm in volume.affine[:3, 3])
    return f"{shape} voxels of {spacing} mm from {origin}"


def _segment_names(fields: Mapping[str, str]) -> dict[int, dict[int, str]]:
    """From a .seg.nrrd header: for each layer, the name of each value."""
    layers: dict[int, dict[int, str]] = {}
    for key, name in fields.items():
        if match := re.fullmatch(r"Segment(\d+)_Name", key):
            layer = fields.get(f"Segment{match[1]}_Layer", match[1]).strip()
            value = fields.get(f"Segment{match[1]}_LabelValue", "1").strip()
            if not (layer.isdecimal() and value.isdecimal()):
                raise LabelError(f"the layer and value of the segment {name!r} must be numbers")
            layers.setdefault(int(layer), {})[int(value)] = name
    return layers
