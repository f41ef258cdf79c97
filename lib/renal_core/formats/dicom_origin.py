"""What a SEG or a report must know of the scan that it describes.

Only plain, valid attributes are taken over, so that a source with blanked attributes or a broken
code item still gives valid objects.
"""

from __future__ import annotations

import uuid
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

from pydicom import config, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.valuerep import validate_value

from renal_core.formats.dicom_series import DicomScan, Frame

#: These file an object under its patient, so they are copied even where they break a rule.
_IDENTITY = ("PatientID", "PatientName")
_DETAILS = (
    "PatientBirthDate", "PatientSex", "StudyID", "StudyDate", "StudyTime", "AccessionNumber",
    "ReferringPhysicianName",
)  # fmt: skip
NAMES = ("PatientName", "ReferringPhysicianName")
_OPTIONAL = ("IssuerOfPatientID", "StudyDescription", "PatientAge", "PatientSize")
_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")


class Slice(NamedTuple):
    sop_class: str
    sop_instance: str
    frame: int | None
    """From 1, in a multi-frame file."""
    position: tuple[float, ...]


@dataclass(frozen=True)
class Origin:
    attributes: dict[str, str]
    """Of the patient, study and series, by DICOM keyword."""
    columns: int
    rows: int
    orientation: tuple[float, ...]
    pixel_mm: tuple[float, ...]
    slices: list[Slice]
    """In the order of the volume's last axis."""

    @classmethod
    def of(cls, scan: DicomScan) -> Origin:
        first, header = scan.frames[0], scan.header
        seed = repr([(str(f.header.get("SOPInstanceUID")), f.position) for f in scan.frames])
        attributes = {
            **{name: str(header.get(name) or "") for name in _IDENTITY},
            **{name: _valid(header, name) for name in _DETAILS},
            **{name: value for name in _OPTIONAL if (value := _valid(header, name))},
            **{name: str(header.get(name) or derived_uid(seed, name)) for name in _UIDS},
        }
        slices = [_slice(frame) for frame in scan.frames]
        return cls(
            attributes, header.Columns, header.Rows, first.orientation, first.pixel_mm, slices
        )

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Origin:
        return replace(cls(**fields), slices=[Slice(*item) for item in fields["slices"]])

    def stand_in(self) -> Dataset:
        """The header of the first slice, for highdicom to copy from.

        It is always of a single-frame class, whose geometry highdicom takes from the top level.
        People's names are left out, since highdicom warns of those that it finds odd.
        """
        first, dataset = self.slices[0], dataset_of(**self.attributes | dict.fromkeys(NAMES, ""))
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        dataset.SOPClassUID, dataset.SOPInstanceUID = uid.CTImageStorage, first.sop_instance
        dataset.Columns, dataset.Rows = self.columns, self.rows
        dataset.ImagePositionPatient = decimals(first.position)
        dataset.ImageOrientationPatient = decimals(self.orientation)
        dataset.PixelSpacing = decimals(self.pixel_mm)
        return dataset


def dataset_of(**attributes: Any) -> Dataset:
    """From DICOM keywords."""
    dataset: Any = Dataset()
    dataset.update(attributes)
    return cast(Dataset, dataset)


def derived_uid(*parts: object) -> str:
    """A UID that is the same for the same parts (PS3.5 B.2)."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, repr(('renal', *parts))).int}"


def decimals(values: Any) -> list[str]:
    """Numbers within the 16 characters of a decimal string."""
    return [f"{value + 0.0:.9g}" for value in values]


def _valid(header: Any, name: str) -> str:
    try:
        value = str(header.get(name) or "")
        validate_value(dictionary_VR(name), value, config.RAISE)
    except ValueError:
        return ""
    return "" if name == "PatientSex" and value not in ("M", "F", "O") else value


def _slice(frame: Frame) -> Slice:
    header = frame.header
    usual = uid.MRImageStorage if header.Modality == "MR" else uid.CTImageStorage
    sop_class, sop_instance = (
        header.get(name) or header.file_meta.get(f"MediaStorage{name}")
        for name in ("SOPClassUID", "SOPInstanceUID")
    )
    return Slice(
        str(sop_class or usual),
        str(sop_instance or derived_uid(header.get("SeriesInstanceUID"), frame.position)),
        frame.index + 1 if "PerFrameFunctionalGroupsSequence" in header else None,
        frame.position,
    )
