"""Sorting DICOM files into scans, from their headers alone."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.errors import InvalidDicomError
from pydicom.uid import UID

from renal_core.errors import RenalError, UnreadableError
from renal_core.formats.dicom_files import read_header
from renal_core.volume import Array

#: Slices closer than this are at the same place.
SAME_PLACE_MM = 0.02

#: What a listing shows of a scan. The patient's name is left out.
SCAN_INFO = (
    "PatientID", "StudyInstanceUID", "StudyDate", "StudyTime", "StudyDescription",
    "SeriesInstanceUID", "SeriesNumber", "SeriesDescription", "Modality",
)  # fmt: skip

_VOLUME_MODALITIES = ("CT", "MR", "PT", "NM")
_NOT_SLICES = {"LOCALIZER", "SCREEN SAVE", "DOSE_INFO", "CT_SOM5 PROT"}

#: MR scanners seldom mark a localiser in its ImageType, so its description must tell.
_MR_LOCALISER = re.compile(
    r"locali[sz]|scout|survey|calibration|(?<![a-z])(loc|(3|three|tri)[-_ ]?pl(ane)?)(?![a-z])",
    re.IGNORECASE,
)
_MR_PROJECTIONS = {"PROJECTION IMAGE", "MIP", "MIP_COR", "MIP_SAG", "MIP_TRA"}

#: What tells the contrasts of one MR series apart: a functional group, and an attribute.
_MR_CONTRASTS = (
    ("MREchoSequence", "EffectiveEchoTime"),
    ("MREchoSequence", "EchoTime"),
    ("MRDiffusionSequence", "DiffusionBValue"),
    ("MRImageFrameTypeSequence", "FrameType"),
    ("FrameContentSequence", "TemporalPositionIndex"),
)

#: What may tell phases within one series apart, most telling first.
_PHASE_ATTRIBUTES = (
    "TemporalPositionIdentifier", "EchoNumbers", "AcquisitionNumber", "ImageType",
    "ConvolutionKernel", "AcquisitionTime",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice: a file, or one frame of an enhanced multi-frame file."""

    path: Path
    header: Any
    """The file's dataset, without its pixels."""
    index: int
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_mm: tuple[float, ...]
    """Between rows, then between columns."""
    slope: float
    intercept: float

    @property
    def height_mm(self) -> float:
        """The position along the slice's normal."""
        (a, b, c, d, e, f), (x, y, z) = self.orientation, self.position
        return x * (b * f - c * e) + y * (c * d - a * f) + z * (a * e - b * d)


@dataclass(frozen=True, eq=False)
class DicomScan:
    """The slices of one phase of one series, in order along their normal."""

    frames: list[Frame]

    @property
    def header(self) -> Any:
        return self.frames[0].header


def find_scans(
    paths: Iterable[Path], others: Callable[[Path, Any], None] = lambda path, header: None
) -> tuple[list[DicomScan], list[UnreadableError]]:
    """The scans among some files, and an error for each damaged DICOM file.

    Files that are not DICOM, and scouts, reports, segmentations and screenshots, are passed over.
    ``others`` is shown each DICOM file that holds no slice, with its header.
    """
    frames: dict[Hashable, Frame] = {}
    damaged = []
    for path in paths:
        try:
            for frame in _frames(path, others):
                uid = frame.header.get("SOPInstanceUID")
                frames.setdefault((uid or path, frame.position, frame.index), frame)
        except InvalidDicomError:
            if path.suffix.lower() == ".dcm":
                cause = "is cut short or is not DICOM" if path.stat().st_size else "is empty"
                damaged.append(UnreadableError(f"{path.name} {cause}"))
        except RenalError as error:
            damaged.append(UnreadableError(f"{path.name}: {error}"))
        except Exception as error:  # pydicom raises many kinds for a broken header.
            damaged.append(UnreadableError(f"{path.name} is a damaged DICOM file: {error}"))
    stacks = _grouped(frames.values(), _stack_key)
    scans = [
        DicomScan(sorted(phase, key=lambda frame: frame.height_mm))
        for stack in stacks
        for parallel in _by_orientation(stack)
        for phase in (_mr_phases if _is_mr(parallel[0]) else _phases)(parallel)
        if len(phase) > 1
    ]
    return sorted(scans, key=_scan_order), damaged


def files_below(folder: Path) -> list[Path]:
    """Every file in a folder and its subfolders, hidden ones aside."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(found)


def frame_items(header: Any, index: int, *sequences: str) -> list[Any]:
    """From each functional group, the item that holds for a frame; or else the header itself."""
    own = header.get("PerFrameFunctionalGroupsSequence")
    groups = [own[index]] if own else []
    groups += header.get("SharedFunctionalGroupsSequence") or ()
    return [next((items[0] for g in groups if (items := g.get(x))), header) for x in sequences]


def number_in(header: Any, name: str) -> int:
    """Such as the SeriesNumber, to sort by. 0 if it is missing or is no number."""
    try:
        return int(header.get(name) or 0)
    except (ValueError, TypeError, OverflowError):
        return 0


def is_slice(modality: str | None, image_type: Iterable[str] | None, description: str) -> bool:
    """Whether an image can be part of a volume. Scouts and screenshots cannot."""
    kinds = set(image_type or ())
    if modality == "MR" and (_MR_LOCALISER.search(description) or _MR_PROJECTIONS & kinds):
        return False
    return modality in _VOLUME_MODALITIES and not _NOT_SLICES & kinds


def _frames(path: Path, others: Callable[[Path, Any], None]) -> list[Frame]:
    header = read_header(path)
    if not header and path.name != "DICOMDIR":
        raise EOFError("it ends after its preamble")
    is_image = "Image Storage" in UID(header.file_meta.get("MediaStorageSOPClassUID") or "").name
    if is_image and not header.has_pixels and "BitsAllocated" not in header:
        raise EOFError("it is cut short before its pixels")
    description = str(header.get("SeriesDescription") or "")
    if not is_slice(header.get("Modality"), header.get("ImageType"), description):
        others(path, header)
        return []
    count = len(header.get("PerFrameFunctionalGroupsSequence") or [None])
    return [frame for index in range(count) if (frame := _frame(path, header, index))]


def _frame(path: Path, header: Any, index: int) -> Frame | None:
    place, facing, measures, values = frame_items(
        header, index, "PlanePositionSequence", "PlaneOrientationSequence",
        "PixelMeasuresSequence", "PixelValueTransformationSequence",
    )  # fmt: skip
    position = tuple(map(float, place.get("ImagePositionPatient") or ()))
    orientation = tuple(map(float, facing.get("ImageOrientationPatient") or ()))
    pixel_mm = tuple(map(float, measures.get("PixelSpacing") or ()))
    if (len(position), len(orientation), len(pixel_mm)) != (3, 6, 2):
        return None
    slope, intercept = values.get("RescaleSlope") or 1, values.get("RescaleIntercept") or 0
    return Frame(
        path, header, index, position, orientation, pixel_mm, float(slope), float(intercept)
    )


def _stack_key(frame: Frame) -> Hashable:
    header = frame.header
    stack = _is_mr(frame) and _frame_value(frame, "FrameContentSequence", "StackID")
    return header.get("SeriesInstanceUID"), header.get("Rows"), header.get("Columns"), stack


def _is_mr(frame: Frame) -> bool:
    return bool(frame.header.get("Modality") == "MR")


def _frame_value(frame: Frame, group: str, name: str) -> str:
    return str(frame_items(frame.header, frame.index, group)[0].get(name))


def _grouped(frames: Iterable[Frame], key: Callable[[Frame], Hashable]) -> list[list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())


def _by_orientation(frames: list[Frame]) -> list[list[Frame]]:
    values = np.array([frame.orientation + frame.pixel_mm for frame in frames])
    values[~np.isfinite(values)] = 0  # Reading the stack will refuse them.
    groups, left = [], np.ones(len(frames), bool)
    while left.any():
        alike = left & (np.abs(values - values[left.argmax()]).max(axis=1) < 2e-3)
        alike[left.argmax()] = True
        groups.append([frames[index] for index in np.flatnonzero(alike)])
        left &= ~alike
    return groups


def _mr_phases(frames: list[Frame]) -> list[list[Frame]]:
    """Unlike on CT, the slices of one scan may be interleaved over several acquisitions."""
    gaps = _gaps_mm(frames)
    if not gaps.size:
        return [frames]
    if gaps.min() <= SAME_PLACE_MM:
        for group, name in _MR_CONTRASTS:
            groups = _grouped(frames, lambda frame: _frame_value(frame, group, name))  # noqa: B023
            if 1 < len(groups) <= len(frames) / 2:
                return [phase for part in groups for phase in _mr_phases(part)]
    if gaps.min() <= max(SAME_PLACE_MM, 0.9 * np.median(gaps)):
        return _phases(frames)
    # A wide gap between acquisitions parts two stacks. Any other is a missing slice.
    stacks = _grouped(frames, lambda frame: str(frame.header.get("AcquisitionNumber")))
    widest = max(_gaps_mm(stack).max(initial=0) for stack in stacks)
    return stacks if 0 < widest < gaps.max() / 3 else [frames]


def _gaps_mm(frames: list[Frame]) -> Array:
    return np.diff(np.sort([frame.height_mm for frame in frames]))


def _phases(frames: list[Frame]) -> list[list[Frame]]:
    """Split slices that cover the same ground more than once."""
    for name in _PHASE_ATTRIBUTES:
        groups = _grouped(frames, lambda frame: str(frame.header.get(name)))  # noqa: B023
        passes = _passes(groups)
        # An attribute that changes with each slice says nothing about phases.
        if len(passes) > 1 and 2 * len(groups) <= len(frames):
            return [phase for part in passes for phase in _phases(part)]
    if len(frames) < 2 or _gaps_mm(frames).min() > SAME_PLACE_MM:
        return [frames]
    return _sweeps(frames)


def _passes(groups: list[list[Frame]]) -> list[list[Frame]]:
    """Join groups that follow on from each other, as the steps of an axial scanner do."""
    spans = [[frame.height_mm for frame in group] for group in groups]
    ordered = sorted(zip(map(min, spans), map(max, spans), range(len(groups)), strict=True))
    if all(after[0] > before[1] + SAME_PLACE_MM for before, after in pairwise(ordered)):
        return [[frame for group in groups for frame in group]]
    return groups


def _sweeps(frames: list[Frame]) -> list[list[Frame]]:
    """Split by instance number: a new phase starts where a place comes round again."""
    ordered = sorted(frames, key=lambda f: (number_in(f.header, "InstanceNumber"), f.index))
    sweeps: list[list[Frame]] = []
    heights = np.array([frame.height_mm for frame in ordered])
    start = 0
    for index, frame in enumerate(ordered):
        if not sweeps or np.abs(heights[start:index] - heights[index]).min() <= SAME_PLACE_MM:
            sweeps.append([])
            start = index
        sweeps[-1].append(frame)
    # If the numbers do not part the phases cleanly, reading the stack will say so.
    return sweeps if min(map(len, sweeps)) > 2 else [frames]


def _scan_order(scan: DicomScan) -> tuple[Any, ...]:
    header = scan.header
    numbers = (number_in(header, name) for name in ("AcquisitionNumber", "InstanceNumber"))
    series = number_in(header, "SeriesNumber"), str(header.get("SeriesInstanceUID"))
    return *series, *numbers, scan.frames[0].index
