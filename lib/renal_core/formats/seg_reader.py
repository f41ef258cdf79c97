"""Reading a DICOM SEG (PS3.3 A.51), from us or from another tool."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.errors import InvalidDicomError
from pydicom.uid import UID

from renal_core.errors import GeometryError, LabelError, RenalError, UnreadableError
from renal_core.formats.dicom_codes import structure_of
from renal_core.formats.dicom_files import read_dataset
from renal_core.formats.dicom_pixels import decoded
from renal_core.formats.dicom_series import frame_items
from renal_core.formats.limits import checked_shape
from renal_core.labels import BACKGROUND, EITHER_KIDNEY
from renal_core.volume import LPS_TO_RAS, SAME_GRID_VOXELS, Array, Volume

MANUFACTURER = "Renal"

#: Where segments overlap, the later in this list wins.
_RANKED = (BACKGROUND, "liver", EITHER_KIDNEY, "kidney_right", "kidney_left", "cyst", "tumor")

#: What a structure counts as, where the modality's labels have none for it.
_ON_CT = {"liver": BACKGROUND}
_ON_MR = {"cyst": EITHER_KIDNEY, "tumor": EITHER_KIDNEY}

#: A structure that ends on less than this share of its widest slice was not cut off.
_TAPERED = 0.5

#: Fewer bytes than this may follow the last frame.
_PADDING = 8


def read_seg(
    path: Path,
    scan: Volume | None = None,
    series_uid: str | None = None,
    modality: str | None = None,
) -> tuple[Volume, dict[int, str]]:
    """The voxels, and the name of each value. With a scan, slices are as far apart as its own.

    The result's modality is the one given, or else the scan's, or else that of the SEG's source.
    """
    try:
        dataset = read_dataset(path)
        if dataset.get("Modality") != "SEG":
            raise UnreadableError(f"it is a DICOM {dataset.get('Modality')} file, and not a SEG")
        if "PixelData" not in dataset:
            raise UnreadableError("the SEG is cut short before its pixels")
        if series_uid and (sources := source_series(dataset)) and series_uid not in sources:
            raise LabelError(f"the SEG belongs to another series, {sources[0]}")
        modality = modality or (scan and scan.modality) or _source_modality(dataset)
        names = {int(x.SegmentNumber): _name(x, modality) for x in dataset.SegmentSequence}
        label = _voxels(dataset, names, _frame_reader(dataset, path), scan)
    except (RenalError, OSError, MemoryError):
        raise
    except InvalidDicomError as error:
        raise UnreadableError(
            "it is not a DICOM SEG, and is not named like NIfTI, NRRD, MetaImage or PNG"
        ) from error
    except Exception as error:  # pydicom raises many kinds for a broken file.
        raise UnreadableError(f"it is not a readable DICOM SEG: {error}") from error
    if scan is None and dataset.get("Manufacturer") != MANUFACTURER:
        label = _with_room_at_the_ends(label)
    label = replace(label, modality=modality)
    return label, {value: name for value, name in enumerate(_RANKED) if name in names.values()}


def source_series(seg: Any) -> list[str]:
    items = seg.get("ReferencedSeriesSequence") or ()
    return [str(item.SeriesInstanceUID) for item in items if item.get("SeriesInstanceUID")]


def source_instances(seg: Any) -> Collection[str]:
    return [
        str(instance.get("ReferencedSOPInstanceUID"))
        for series in seg.get("ReferencedSeriesSequence") or ()
        for instance in series.get("ReferencedInstanceSequence") or ()
    ]


def _source_modality(seg: Any) -> str | None:
    """``CT`` or ``MR``, by the class of the images that a SEG refers to."""
    for series in seg.get("ReferencedSeriesSequence") or ():
        for instance in series.get("ReferencedInstanceSequence") or ():
            words = UID(instance.get("ReferencedSOPClassUID") or "").name.split()
            return next((word for word in words if word in ("CT", "MR")), None)
    return None


def _name(segment: Any, modality: str | None) -> str:
    name = structure_of(segment)
    return (_ON_MR if modality == "MR" else _ON_CT).get(name, name)


def _voxels(
    dataset: Any, names: dict[int, str], frame: Callable[[int], Array], scan: Volume | None
) -> Volume:
    affine, places = _grid(dataset, scan)
    shape = checked_shape((dataset.Columns, dataset.Rows, int(places.max()) + 1))
    planes = np.zeros(shape[::-1], np.uint8)
    halfway = (dataset.get("MaximumFractionalValue") or 1) / 2
    for index, place in enumerate(places):
        pixels = frame(index)
        if dataset.SegmentationType == "LABELMAP":
            masks = {int(value): pixels == value for value in np.unique(pixels) if value}
        else:
            (item,) = frame_items(dataset, index, "SegmentIdentificationSequence")
            masks = {int(item.ReferencedSegmentNumber): pixels >= halfway}
        for number, mask in masks.items():
            if names[number] in _RANKED:
                rank = np.uint8(_RANKED.index(names[number]))
                np.maximum(planes[place], mask * rank, out=planes[place])
            elif mask.any():
                known = ", ".join(_RANKED[1:])
                raise LabelError(f"unknown structure {names[number]!r}; the names are {known}")
    return Volume(planes.T, affine)


def _frame_reader(dataset: Any, path: Path) -> Callable[[int], Array]:
    shape = dataset.Rows, dataset.Columns
    checked_shape((*shape, 1))
    if dataset.BitsAllocated != 1 or dataset.file_meta.TransferSyntaxUID.is_compressed:
        (pixels,) = decoded([(path, dataset)])
        return lambda index: pixels[index]
    packed, size = np.frombuffer(dataset.PixelData, np.uint8), shape[0] * shape[1]
    if not 0 <= len(packed) - len(dataset.PerFrameFunctionalGroupsSequence) * size / 8 < _PADDING:
        raise UnreadableError("the SEG is cut short, or its pixels do not fit its header")

    def frame(index: int) -> Array:
        # Frames follow each other bit by bit, so one may start within a byte (PS3.5 8.1.1).
        start, skip = divmod(index * size, 8)
        bits = np.unpackbits(packed[start : start + size // 8 + 2], bitorder="little")
        return bits[skip : skip + size].reshape(shape)

    return frame


def _grid(dataset: Any, scan: Volume | None) -> tuple[Array, Array]:
    """The affine, and the slice on which each frame lies."""
    facing, measures = frame_items(dataset, 0, "PlaneOrientationSequence", "PixelMeasuresSequence")
    positions = np.array(
        [
            frame_items(dataset, index, "PlanePositionSequence")[0].ImagePositionPatient
            for index in range(len(dataset.PerFrameFunctionalGroupsSequence))
        ],
        float,
    )
    axes = np.reshape(np.array(facing.ImageOrientationPatient, float), (2, 3))
    pixel_mm = np.array(measures.PixelSpacing, float)
    if not (np.isfinite([*positions.flat, *axes.flat, *pixel_mm]).all() and pixel_mm.min() > 0):
        raise GeometryError("the voxel size, orientation or position in the header is not valid")
    normal = np.cross(*axes)
    heights = positions @ normal
    first, last = positions[heights.argmin()], positions[heights.argmax()]
    stated = abs(float(measures.get("SpacingBetweenSlices") or 0))
    if scan is None:
        step = _own_step(last - first, heights, normal, stated or measures.get("SliceThickness"))
    else:
        steps = (LPS_TO_RAS @ scan.affine)[:3, :3].T
        step = steps[np.abs(steps @ normal / scan.spacing_mm).argmax()]
        step = step * np.sign(step @ normal)
    affine = np.eye(4)
    affine[:3, :2] = axes.T * pixel_mm[::-1]
    affine[:3, 2], affine[:3, 3] = step, first
    exact = np.linalg.solve(affine[:3, :3], (positions - first).T).T
    places = np.rint(exact[:, 2]).astype(int)
    coarser = stated > 1.5 * (step @ normal) and 1 not in np.diff(np.unique(places))
    if coarser or np.abs(exact - np.outer(places, (0, 0, 1))).max() > SAME_GRID_VOXELS:
        raise GeometryError(
            "the SEG's frames do not lie on " + ("the scan's slices" if scan else "an even stack")
        )
    return LPS_TO_RAS @ affine, places


def _own_step(span: Array, heights: Array, normal: Array, stated_mm: float | None) -> Array:
    """From one slice to the next. Frames may be left out, and a tilted gantry shears the stack."""
    gaps = np.diff(np.sort(heights))
    gaps = gaps[gaps > 0.02]
    if not gaps.size:
        if not stated_mm:
            raise GeometryError("the SEG has one slice, and does not give its thickness")
        return normal * float(stated_mm)
    # Neighbouring slices are the rule. Only a few scattered ones leave it to the stated spacing.
    usual = np.median(gaps[gaps < 1.5 * gaps.min()])
    if stated_mm and gaps.size < 3 and np.abs((gaps / stated_mm + 0.5) % 1 - 0.5).max() < 0.01:
        usual = min(usual, float(stated_mm))
    return np.asarray(span / np.rint(gaps / usual).sum())


def _with_room_at_the_ends(label: Volume) -> Volume:
    """Other tools leave out empty slices, which would make every kidney look cut off."""
    areas = np.array([np.count_nonzero(plane) for plane in label.array.T])
    before, after = (int(0 < area < _TAPERED * areas.max()) for area in areas[[0, -1]])
    affine = label.affine.copy()
    affine[:3, 3] -= before * affine[:3, 2]
    return Volume(np.pad(label.array, ((0, 0), (0, 0), (before, after))), affine)
