"""A generated volume as a DICOM CT or MR series (PS3.3 A.3, A.4), for the demo and for tests."""

from __future__ import annotations

from typing import Any

import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid

from renal_core.formats.dicom_origin import dataset_of, decimals
from renal_core.volume import LPS_TO_RAS, Array, Volume

_CT: dict[str, Any] = {
    "SOPClassUID": CTImageStorage, "Modality": "CT", "KVP": None, "RescaleSlope": 1,
    "RescaleIntercept": -1024, "WindowCenter": 40, "WindowWidth": 400,
}  # fmt: skip
_MR: dict[str, Any] = {
    "SOPClassUID": MRImageStorage, "Modality": "MR", "ScanningSequence": "SE",
    "SequenceVariant": "NONE", "ScanOptions": None, "MRAcquisitionType": "2D",
    "RepetitionTime": 1000, "EchoTime": 90, "EchoTrainLength": None,
}  # fmt: skip

#: Required, and allowed to be empty.
_EMPTY = (
    "PatientBirthDate", "PatientSex", "ReferringPhysicianName", "AccessionNumber",
    "PositionReferenceIndicator",
)  # fmt: skip


def ct_series(volume: Volume, patient_id: str = "phantom", **attributes: Any) -> list[Dataset]:
    """A dataset for each index of the last axis. ``attributes`` are DICOM keywords to set.

    It is MR if the volume says so.
    """
    affine = LPS_TO_RAS @ volume.affine
    own = _MR | _window(volume) if volume.modality == "MR" else _CT
    shared = _series(patient_id) | _plane(volume, affine) | own | attributes
    intercept = own.get("RescaleIntercept", 0)
    datasets = []
    for index, plane in enumerate(volume.array.T):
        dataset = Dataset()
        dataset.SOPInstanceUID = generate_uid(None)
        dataset.InstanceNumber = index + 1
        dataset.ImagePositionPatient = decimals(affine[:3, 3] + index * affine[:3, 2])
        dataset.update(dataset_of(**shared))
        dataset.add_new("PixelData", "OW", (plane - intercept).astype("<i2").tobytes())
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
        dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
        dataset.preamble = bytes(128)
        datasets.append(dataset)
    return datasets


def _series(patient_id: str) -> dict[str, Any]:
    uids = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
    return {
        **dict.fromkeys(_EMPTY),
        **{name: generate_uid(None) for name in uids},
        "SpecificCharacterSet": "ISO_IR 192",
        "PatientID": patient_id,
        "PatientName": f"{patient_id}^",
        "PatientPosition": "HFS",
        "StudyID": "1",
        "StudyDate": "20250101",
        "StudyTime": "120000",
        "StudyDescription": "Generated abdomen",
        "Manufacturer": "Generated",
        "BodyPartExamined": "ABDOMEN",
        "SeriesDescription": "Phantom",
        "SeriesNumber": 1,
        "AcquisitionNumber": 1,
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
    }


def _plane(volume: Volume, affine: Array) -> dict[str, Any]:
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    return {
        "ImageOrientationPatient": decimals((affine[:3, :2] / spacing[:2]).T.ravel()),
        "PixelSpacing": decimals(spacing[1::-1]),
        "SliceThickness": decimals(spacing)[2],
        "Columns": volume.shape[0],
        "Rows": volume.shape[1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
    }


def _window(volume: Volume) -> dict[str, int]:
    brightest = max(int(volume.array.max()), 2)
    return {"WindowCenter": brightest // 2, "WindowWidth": brightest}
