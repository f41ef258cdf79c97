"""DICOM files as other tools and scanners write them."""

import copy
import subprocess
from shutil import which

import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom.sr.coding import Code
from pydicom.uid import EnhancedCTImageStorage, generate_uid

from renal_core.formats.dicom_origin import dataset_of
from renal_core.phantom import Phantom

KIDNEY = Code("64033007", "SCT", "Kidney")
TISSUE = Code("85756007", "SCT", "Tissue")


def small_case(seed=1):
    """A coarse scan and its label, with tumours on both sides and a cyst."""
    lesions = {"tumors": (("left", 40), ("right", 34)), "cysts": (("right", 28),)}
    return Phantom(seed, **lesions, shape=(58, 46, 20), spacing_mm=(6, 6, 9)).render()


def write_files(datasets, folder, suffix=".dcm"):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{dataset.SOPInstanceUID}{suffix}" for dataset in datasets]
    for dataset, path in zip(datasets, paths, strict=True):
        dataset.save_as(path, enforce_file_format=True)
    return paths


def same_series(datasets):
    """The attributes that put further instances into a series."""
    names = "StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"
    return {name: datasets[0].get(name) for name in names}


def foreign_seg(sources, masks, *, algorithm="MANUAL", kind="BINARY", **options):
    """A SEG by highdicom alone. ``masks`` maps a label, or (label, code), to a mask."""
    segments = []
    for number, key in enumerate(masks, start=1):
        label, code = key if isinstance(key, tuple) else (key, TISSUE)
        maker = hd.AlgorithmIdentificationSequence("other", Code("123110", "DCM", "AI"), "1")
        segments.append(hd.seg.SegmentDescription(number, label, TISSUE, code, algorithm, maker))
    stacked = np.stack([mask.T for mask in masks.values()], axis=-1).astype(np.uint8)
    return hd.seg.Segmentation(
        sources, stacked, kind, segments, generate_uid(), 99, generate_uid(), 1,
        "Other", "Other", "1", "1", content_creator_name="reader9^", **options,
    )  # fmt: skip


def multi_frame(datasets):
    """One enhanced CT file with the slices of a series as its frames."""
    first, merged = datasets[0], copy.deepcopy(datasets[0])
    merged.SOPClassUID = merged.file_meta.MediaStorageSOPClassUID = EnhancedCTImageStorage

    def moved(*names):
        return [dataset_of(**{name: merged.pop(name).value for name in names})]

    merged.SharedFunctionalGroupsSequence = [
        dataset_of(
            PlaneOrientationSequence=moved("ImageOrientationPatient"),
            PixelMeasuresSequence=moved("PixelSpacing", "SliceThickness"),
            PixelValueTransformationSequence=moved("RescaleSlope", "RescaleIntercept"),
        )
    ]
    merged.PerFrameFunctionalGroupsSequence = [
        dataset_of(PlanePositionSequence=[dataset_of(ImagePositionPatient=x.ImagePositionPatient)])
        for x in datasets
    ]
    del merged.ImagePositionPatient
    merged.NumberOfFrames = len(datasets)
    merged.PixelData = b"".join(x.PixelData for x in (first, *datasets[1:]))
    return merged


def compress(path, syntax):
    """Rewrite a file in one of GDCM's transfer syntaxes, such as ``JPEGLSLossless``."""
    import gdcm

    reader, change, writer = (
        gdcm.ImageReader(),
        gdcm.ImageChangeTransferSyntax(),
        gdcm.ImageWriter(),
    )
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    assert pydicom.dcmread(path).file_meta.TransferSyntaxUID.is_compressed


def violations(path):
    """The errors that dciodvfy finds in a file."""
    if not which("dciodvfy"):
        pytest.skip("the Debian package dicom3tools is not installed")
    said = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace")
    lines = (said.stdout + said.stderr).splitlines()
    assert {"Segmentation", "ComprehensiveSR", "KeyObjectSelectionDocument", "CTImage"} & {*lines}
    return [line for line in lines if "Error" in line]
