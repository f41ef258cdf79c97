"""Generated slides, as scanners store them."""

import cv2
import numpy as np
import tifffile
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, VLWholeSlideMicroscopyImageStorage, generate_uid

from renal_core.biopsy_phantom import biopsy_phantom


def write_slide(path, colours, um_per_px=0.5, *, shrinks=(1, 4, 16, 32), stated=True):
    """A JPEG pyramid of a picture at 1 µm a pixel: Aperio's for ``.svs``, else a generic TIFF."""
    with tifffile.TiffWriter(path) as file:
        for shrink in shrinks:
            level = _level(colours, um_per_px, shrink)
            file.write(level, **level_options(path, um_per_px, shrink, stated))
    return path


def level_options(path, um_per_px, shrink, stated=True):
    options = {"tile": (256, 256), "compression": "jpeg", "photometric": "rgb", "metadata": None}
    if path.suffix == ".svs":
        return options | {"description": "Aperio Image\n" + f"|MPP = {um_per_px}" * stated}
    if stated:
        options |= {"resolution": (1e4 / um_per_px / shrink,) * 2, "resolutionunit": "CENTIMETER"}
    return options | {"subfiletype": int(shrink > 1)}


def generated_slide(path, um_per_px=0.5, *, height=700, width=1300, seed=0, **options):
    """Write a slide of generated cortex, and give its true label at 1 µm a pixel."""
    colours, label, _ = biopsy_phantom(height, width, seed)
    write_slide(path, colours, um_per_px, **options)
    return label


def write_dicom_slide(folder, colours, um_per_px=0.5, shrinks=(1, 2, 8), tile=128):
    """A file for each level of a picture at 1 µm a pixel."""
    folder.mkdir(parents=True)
    study, series, paths = generate_uid(), generate_uid(), []
    for shrink in shrinks:
        level = _level(colours, um_per_px, shrink)
        padded = np.pad(level, [(0, -side % tile) for side in level.shape[:2]] + [(0, 0)])
        frames = padded.reshape(-1, tile, padded.shape[1] // tile, tile, 3).swapaxes(1, 2)
        spacing = [um_per_px * shrink / 1000] * 2
        dataset = _dataset(
            SOPClassUID=VLWholeSlideMicroscopyImageStorage, SOPInstanceUID=generate_uid(),
            StudyInstanceUID=study, SeriesInstanceUID=series, Modality="SM",
            ImageType=["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
            DimensionOrganizationType="TILED_FULL", TotalPixelMatrixFocalPlanes=1,
            TotalPixelMatrixRows=level.shape[0], TotalPixelMatrixColumns=level.shape[1],
            Rows=tile, Columns=tile, NumberOfFrames=padded.size // (3 * tile * tile),
            SamplesPerPixel=3, PhotometricInterpretation="RGB", PlanarConfiguration=0,
            BitsAllocated=8, BitsStored=8, HighBit=7, PixelRepresentation=0,
            SharedFunctionalGroupsSequence=[
                _dataset(PixelMeasuresSequence=[_dataset(PixelSpacing=spacing)])
            ],
            PixelData=frames.tobytes(),
        )  # fmt: skip
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        paths.append(folder / f"level{shrink}.dcm")
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths


def _dataset(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def _level(colours, um_per_px, shrink):
    size = np.rint(np.divide(colours.shape[1::-1], um_per_px)).astype(int) // shrink
    how = cv2.INTER_AREA if um_per_px * shrink > 1 else cv2.INTER_LINEAR
    return cv2.resize(colours, size.tolist(), interpolation=how)
