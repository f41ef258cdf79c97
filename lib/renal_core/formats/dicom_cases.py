"""Every case among some DICOM files: stacks of slices, ultrasound, and whole slides."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from renal_core.errors import UnreadableError
from renal_core.formats.dicom_series import DicomScan, find_scans, number_in

if TYPE_CHECKING:
    from renal_core.formats.ultrasound import UltrasoundScan


@dataclass(frozen=True, eq=False)
class DicomCase:
    """An ultrasound picture or clip, or else the levels of a whole slide."""

    header: Any
    files: list[Path]
    parts: list[tuple[str, int]]
    ultrasound: UltrasoundScan | None = None


def find_cases(
    paths: Iterable[Path],
) -> tuple[list[DicomScan], list[DicomCase], list[UnreadableError]]:
    """The stacks, the other cases, and an error for each damaged file."""
    cases: dict[object, DicomCase] = {}

    def take(path: Path, header: Any) -> None:
        uid = str(header.get("SOPInstanceUID") or path.name)
        if header.get("Modality") == "SM" and "VOLUME" in (header.get("ImageType") or ()):
            slide = cases.setdefault(header.get("SeriesInstanceUID"), DicomCase(header, [], []))
            slide.files.append(path)
            slide.parts.append((uid, 0))
        elif header.get("Modality") == "US":
            for number, scan in enumerate(_ultrasound(path, header)):
                cases.setdefault((uid, number), DicomCase(header, [path], [(uid, number)], scan))

    scans, damaged = find_scans(paths, take)
    return scans, sorted(cases.values(), key=_order), damaged


def _ultrasound(path: Path, header: Any) -> list[UltrasoundScan]:
    from renal_core.formats import ultrasound

    return ultrasound.scans_in(path, header) if ultrasound.is_ultrasound(header) else []


def _order(case: DicomCase) -> tuple[Any, ...]:
    numbers = (number_in(case.header, name) for name in ("SeriesNumber", "InstanceNumber"))
    return *numbers, case.parts
