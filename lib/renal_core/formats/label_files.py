"""Labels from files and other tools, in our coding. Names decide the values."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from renal_core.errors import GeometryError, LabelError
from renal_core.formats import itk
from renal_core.formats.volumes import read_volume, split_name
from renal_core.labels import CODINGS, EITHER_KIDNEY, Ct, recoded, standard_name
from renal_core.sides import assign_sides, looks_unsided
from renal_core.volume import SAME_GRID_VOXELS, Volume, bounding_box

#: A layer of a label: its voxels, and the name of each value.
Layer = tuple[Volume, Mapping[int, str]]

_UNSIDED = 5
_SCHEME = {label.name: label.value for label in Ct} | {EITHER_KIDNEY: _UNSIDED}


def read_label(
    path: Path,
    names: Mapping[int, str] | None = None,
    *,
    scan: Volume | None = None,
    series_uid: str | None = None,
) -> Volume:
    """Read a label whose values have ``names``, unless it names them: a SEG or a .seg.nrrd.

    Without any names it must be in our coding. With a scan, the result is on the scan's grid.
    With ``series_uid``, a SEG of any other series is refused.
    """
    if not split_name(path.name)[1] and path.is_file():
        from renal_core.formats.seg_reader import read_seg

        return from_layers([read_seg(path, scan, series_uid)], scan=scan)
    if split_name(path.name)[1].endswith(".nrrd") and path.is_file():
        volumes, fields = itk.read_layers(path)
        if named := _segment_names(fields):
            return from_layers([(v, named.get(n, {})) for n, v in enumerate(volumes)], scan=scan)
    else:
        volumes = [read_volume(path)]
    label = from_layers([(volume, names or CODINGS["renal"]) for volume in volumes], scan=scan)
    if not names and looks_unsided(label):
        raise LabelError(
            "values 1 and 2 do not look like a right and a left kidney; name the coding, "
            "such as --labels kits, or --labels renal if they are"
        )
    return label


def from_layers(layers: Sequence[Layer], *, scan: Volume | None = None) -> Volume:
    """Merge layers on one grid. Where they overlap, a lesion wins over a kidney."""
    arrays = [recoded(volume.array, names, _SCHEME) for volume, names in layers]
    merged = arrays[0]
    for array in arrays[1:]:
        np.copyto(merged, array, where=(array > 0) & ~np.isin(merged, (Ct.tumor, Ct.cyst)))
    label = layers[0][0].with_array(merged)
    if scan is not None:
        label = onto_grid(label, scan)
    box = bounding_box(label.array)
    if box and any(
        standard_name(n) == EITHER_KIDNEY for _, names in layers for n in names.values()
    ):
        near = label.array[box]
        stated = np.where(near == _UNSIDED, 0, near)
        near[near == _UNSIDED] = Ct.kidney_right
        assign_sides(label, scan=scan)
        np.copyto(near, stated, where=stated > 0)
    return label


def onto_grid(label: Volume, scan: Volume) -> Volume:
    """Move a label onto a scan's grid, if that takes only reordering, padding or trimming."""
    if label.same_grid(scan):
        return scan.with_array(label.array)
    placed = scan.with_array(np.zeros(scan.shape, label.array.dtype, order="F"))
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
