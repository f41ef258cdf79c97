"""Reading a DICOM scan's voxels and geometry (PS3.3 C.7.6.2)."""

from __future__ import annotations

from collections import defaultdict
from math import hypot, inf, isfinite

import numpy as np

from renal_core.errors import GeometryError, UnreadableError
from renal_core.formats.dicom_pixels import decoded
from renal_core.formats.dicom_series import SAME_PLACE_MM, DicomScan, Frame
from renal_core.formats.intensity import rescaled
from renal_core.formats.limits import checked_shape
from renal_core.volume import LPS_TO_RAS, Array, Volume

#: How far a slice may be from its place in an even stack, as a share of the slice spacing.
_UNEVEN_SHARE = 0.1

#: How far from 1 the length of a direction may be, when its cosines are rounded.
_UNIT_LENGTH = 0.02


def read(scan: DicomScan) -> Volume:
    shape, affine = grid(scan)
    planes: Array = np.empty(shape[::-1], np.int16)
    by_file = defaultdict(list)
    for at, frame in enumerate(scan.frames):
        by_file[frame.path].append((at, frame))
    files = [(path, frames[0][1].header) for path, frames in by_file.items()]
    for frames, pixels in zip(by_file.values(), decoded(files), strict=True):
        for at, frame in frames:
            if frame.index >= len(pixels):
                raise UnreadableError(f"{frame.path.name} has fewer frames than it describes")
            plane = rescaled(pixels[frame.index].copy(), frame.slope, frame.intercept)
            if plane.dtype.kind == "f" or plane.max() > np.iinfo(np.int16).max:
                planes = planes.astype(np.float32, copy=False)
            planes[at] = plane
    return Volume(planes.T, affine, modality=scan.header.Modality)


def grid(scan: DicomScan) -> tuple[tuple[int, ...], Array]:
    """The shape, as columns, rows and slices, and the affine. A tilted gantry shears it."""
    first, count = scan.frames[0], len(scan.frames)
    shape = checked_shape((first.header.get("Columns") or 0, first.header.get("Rows") or 0, count))
    for frame in scan.frames:
        _check_numbers(frame)
    positions = np.array([frame.position for frame in scan.frames])
    step = (positions[-1] - positions[0]) / (count - 1)
    _check_even(scan, positions - positions[0] - np.arange(count)[:, None] * step)
    affine = np.eye(4)
    affine[:3, 0] = np.multiply(first.orientation[:3], first.pixel_mm[1])
    affine[:3, 1] = np.multiply(first.orientation[3:], first.pixel_mm[0])
    affine[:3, 2], affine[:3, 3] = step, positions[0]
    return shape, LPS_TO_RAS @ affine


def _check_numbers(frame: Frame) -> None:
    """A negative spacing would mirror the patient."""
    lengths = hypot(*frame.orientation[:3]), hypot(*frame.orientation[3:])
    valid = {
        "PixelSpacing": all(0 < mm < inf for mm in frame.pixel_mm),
        "ImageOrientationPatient": all(abs(length - 1) < _UNIT_LENGTH for length in lengths),
        "ImagePositionPatient": isfinite(sum(frame.position)),
        "RescaleSlope or RescaleIntercept": isfinite(frame.slope + frame.intercept),
    }
    for name in (name for name, is_valid in valid.items() if not is_valid):
        raise GeometryError(f"the {name} of {frame.path.name} is not valid")


def _check_even(scan: DicomScan, astray_mm: Array) -> None:
    heights = np.array([frame.height_mm for frame in scan.frames])
    gaps = np.diff(heights)
    if gaps.min() <= SAME_PLACE_MM:
        raise GeometryError(
            f"several slices lie at {heights[gaps.argmin()]:.2f} mm, and nothing in their headers "
            "tells the phases apart"
        )
    usual = np.sort(gaps)[(len(gaps) - 1) // 2]
    if np.linalg.norm(astray_mm, axis=1).max() <= _UNEVEN_SHARE * usual:
        return
    worst = np.abs(gaps - usual).argmax()
    if abs(gaps[worst] - usual) < _UNEVEN_SHARE * usual:
        raise GeometryError("the slices do not form an even, straight stack")
    raise GeometryError(
        f"there is a gap of {gaps[worst]:.2f} mm between the slices at {heights[worst]:.2f} and "
        f"{heights[worst + 1]:.2f} mm, where the others are {usual:.2f} mm apart"
        + ("; a slice is missing" if gaps[worst] > 1.5 * usual else "")
    )
