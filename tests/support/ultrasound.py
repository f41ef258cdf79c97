"""Generated ultrasound frames, as DICOM and as video."""

import av
import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset


def ellipse(shape, axes_mm, degrees=0.0, mm_per_px=(1.0, 1.0), centre=None):
    """A uint8 mask, from the lengths of the two axes."""
    middle = np.array(shape) / 2 if centre is None else centre
    y, x = (
        (at - middle[i]) * mm_per_px[i] for i, at in enumerate(np.ogrid[: shape[0], : shape[1]])
    )
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    along, across = (x * cos + y * sin) / axes_mm[0], (y * cos - x * sin) / axes_mm[1]
    return (along**2 + across**2 <= 0.25).astype(np.uint8)


def region(box, cm_per_px, *, layout=1, content=1, units=(3, 3)):
    """Tissue unless told otherwise. ``cm_per_px`` is one number, or across and down."""
    item = Dataset()
    item.RegionSpatialFormat, item.RegionDataType = layout, content
    for name, value in zip(("MinX0", "MinY0", "MaxX1", "MaxY1"), box, strict=True):
        setattr(item, f"RegionLocation{name}", value)
    item.PhysicalUnitsXDirection, item.PhysicalUnitsYDirection = units
    item.PhysicalDeltaX, item.PhysicalDeltaY = np.broadcast_to(cm_per_px, 2).tolist()
    return item


def write_dicom(path, frames, regions=(), **attributes):
    """From uint8 (frames, rows, columns[, 3])."""
    frames, data = np.asarray(frames), Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    data.SOPClassUID, data.Modality = uid.UltrasoundMultiFrameImageStorage, "US"
    for name in ("SOP", "Series", "Study"):
        setattr(data, f"{name}InstanceUID", uid.generate_uid())
    data.NumberOfFrames, data.Rows, data.Columns = frames.shape[:3]
    data.SamplesPerPixel, data.PhotometricInterpretation = 1, "MONOCHROME2"
    if frames.ndim == 4:
        data.SamplesPerPixel, data.PhotometricInterpretation, data.PlanarConfiguration = 3, "RGB", 0
    data.BitsAllocated, data.BitsStored, data.HighBit, data.PixelRepresentation = 8, 8, 7, 0
    data.SequenceOfUltrasoundRegions, data.PixelData = list(regions), frames.tobytes()
    data.update(attributes)
    data.save_as(path, enforce_file_format=True)
    return path


def write_video(path, frames, codec="libx264", aspect=1, **options):
    with av.open(str(path), "w", **options) as video:
        quick = {"preset": "ultrafast"} if codec == "libx264" else {}
        stream = video.add_stream(codec, rate=30, options={"threads": "1"} | quick)
        stream.cctx.height, stream.cctx.width = frames[0].shape
        stream.cctx.pix_fmt, stream.cctx.bit_rate = "yuv420p", 8_000_000
        stream.cctx.sample_aspect_ratio = aspect
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        video.mux(stream.encode())
    return path
