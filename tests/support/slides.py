"""Generated slides, as scanners store them."""

import cv2
import numpy as np
import tifffile

from renal_core.biopsy_phantom import biopsy_phantom


def write_slide(path, colours, um_per_px=0.5, *, shrinks=(1, 4, 16, 32), stated=True):
    """A JPEG pyramid of a picture at 1 µm a pixel: Aperio's for ``.svs``, else a generic TIFF."""
    with tifffile.TiffWriter(path) as file:
        for shrink in shrinks:
            size = np.rint(np.divide(colours.shape[1::-1], um_per_px)).astype(int) // shrink
            how = cv2.INTER_AREA if um_per_px * shrink > 1 else cv2.INTER_LINEAR
            level = cv2.resize(colours, size.tolist(), interpolation=how)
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
