"""A good file of every format that Renal reads, and bad ones that are made from it."""

import gzip
import io
import json
import re
import struct
import zipfile
import zlib
from dataclasses import dataclass, field
from functools import cached_property

import nibabel
import numpy as np
import pydicom
import SimpleITK
import tifffile
from openpyxl import Workbook
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames

from renal_core.formats.ct_series import ct_series
from renal_core.formats.seg_nrrd import write_seg_nrrd
from renal_core.formats.volumes import write_volume
from renal_core.models import MR_KIDNEY_LIVER, US_KIDNEY
from renal_core.pictures import frames_of
from renal_core.weights import shipped_path
from tests.support.dicom import compress, foreign_seg, multi_frame
from tests.support.modalities import case
from tests.support.slides import write_dicom_slide, write_slide
from tests.support.ultrasound import region, write_dicom, write_video

#: The name of every file or series under test, without its suffix.
SUSPECT = "suspect"

NAN, MIB = float("nan"), 1 << 20
TEXT = b"Dear colleague, the scans are on the other disk.\n" * 30

#: What a refusal must say.
LIMIT, INVALID, SIZE = "limit", "not valid", "check its voxel size|not on the scan's grid"
SHORT, NOT_A_LABEL = "cut short|ends before|cannot decode", "not a label|has no name"
ELSEWHERE = "in (an)?other file"

#: Files that are tried under every suffix but those under which they are read rightly.
READ_AS = {"NIfTI, gzipped": (".nii.gz",), "PNG": (".png", ".jpg", ".tif", ".tiff")}


@dataclass
class Format:
    role: str
    suffix: str
    good: bytes
    own: dict = field(default_factory=dict)
    """Bad files that only this format has: a name, the content and the cause to be named."""
    beside: dict = field(default_factory=dict)
    """The other files that belong to it."""

    @property
    def is_series(self):
        return self.suffix == "/"

    def write(self, folder, content, stem=SUSPECT):
        """The path that a user gives. A series may come as a list of all its files."""
        folder = folder / stem if self.is_series else folder
        folder.mkdir(parents=True, exist_ok=True)
        name = stem + (".dcm" if self.is_series else self.suffix)
        files = self.beside | {name: content}
        if isinstance(content, list):
            files = {f"{number}.dcm": each for number, each in enumerate(content)}
        for file, data in files.items():
            (folder / file).write_bytes(data)
        return folder if self.is_series else folder / name


def inflating(mebibytes, start=b""):
    """A raw deflate stream of so many zeros. Its blocks repeat, so it is quick to make."""
    packer = zlib.compressobj(9, wbits=-zlib.MAX_WBITS)
    first, block = (
        packer.compress(part) + packer.flush(zlib.Z_FULL_FLUSH) for part in (start, bytes(MIB))
    )
    return first + block * mebibytes + packer.flush()


def gzip_bomb(mebibytes, start=b""):
    return gzip.compress(start) + gzip.compress(bytes(MIB)) * mebibytes


def dicom_bytes(dataset, **attributes):
    def as_bytes():
        dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
        return file.getvalue()

    dataset = pydicom.dcmread(io.BytesIO(dataset if isinstance(dataset, bytes) else as_bytes()))
    dataset.update(attributes)
    return as_bytes()


def with_half_a_stream(content):
    """A whole DICOM file around compressed pixels that are not."""
    (stream,) = generate_frames(pydicom.dcmread(io.BytesIO(content)).PixelData, number_of_frames=1)
    return dicom_bytes(content, PixelData=encapsulate([stream[: len(stream) // 4 * 2]]))


def picture_bytes(pixels, kind, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def png_claiming(content, width, height):
    chunk = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + content[33:]


def jpeg_claiming(content, width, height):
    at = content.index(b"\xff\xc0") + 5
    return content[:at] + struct.pack(">HH", height, width) + content[at + 4 :]


def tiff_claiming(content, side):
    with tifffile.TiffFile(file := io.BytesIO(content), mode="r+") as tiff:
        for name in ("ImageWidth", "ImageLength"):
            tiff.pages.first.tags[name].overwrite(side, dtype="I")
    return file.getvalue()


def nifti_claiming(content, **fields):
    header = nibabel.Nifti1Header(content[:348])
    for name, value in fields.items():
        header[name] = value
    return header.binaryblock + content[348:]


def with_line(content, key, value):
    """In a header of text."""
    changed, count = re.subn(
        rb"(?m)^(%b ?[:=]).*$" % key.encode(), rb"\1 " + value.encode(), content, count=1
    )
    assert count
    return changed


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as z:
        for name, content in files.items():
            z.writestr(name, content)
    return file.getvalue()


class Samples:
    """Files that point elsewhere point into ``folder``, at good files that would then be read."""

    def __init__(self, folder):
        self.folder = folder
        self.ct, self.ct_label = case("ct")
        self.frame, self.frame_label, self.tile, self.tile_label = (
            frames_of(volume)[0] for name in ("frame", "tile") for volume in case(name)
        )

    @cached_property
    def formats(self):
        makers = (
            self._nifti, self._nrrd, self._metaimage, self._series, self._segmentations,
            self._pictures, self._ultrasound, self._videos, self._slides, self._annotations,
            self._tables, self._ours,
        )  # fmt: skip
        return {name: each for maker in makers for name, each in maker()}

    def variants(self, name):
        """For each bad file of a format: its name, its content and the cause to be named."""
        good = self.formats[name].good
        yield "empty", b"", "empty|too small"
        for at in (20, len(good) // 10, len(good) // 2, len(good) * 99 // 100, len(good) - 9):
            yield f"cut to {at} of {len(good)} bytes", good[:at], ""
        yield "text", TEXT, ""
        for other in READ_AS:
            if self.formats[name].suffix not in READ_AS[other]:
                yield f"really {other}", self.formats[other].good, ""
        yield from ((title, *each) for title, each in self.formats[name].own.items())

    def _written(self, name, write, *arguments, **options):
        write(self.folder / name, *arguments, **options)
        return (self.folder / name).read_bytes()

    def _volume(self, volume, suffix):
        return self._written(f"volume{suffix}", lambda path: write_volume(volume, path))

    def _by_itk(self, suffix, compressed=False):
        self._volume(self.ct, ".nii")
        image = SimpleITK.ReadImage(self.folder / "volume.nii")
        for key in image.GetMetaDataKeys():
            image.EraseMetaData(key)
        return self._written(
            f"itk{suffix}", lambda path: SimpleITK.WriteImage(image, path, compressed)
        )

    def _nifti(self):
        scan, label = (self._volume(each, ".nii") for each in (self.ct, self.ct_label))

        def bad(good):
            def sized(*sizes, **fields):
                return nifti_claiming(good, dim=[len(sizes), *sizes, 1, 1, 1, 1][:8], **fields)

            def spaced(mm):
                rows = {f"srow_{axis}": np.diag([mm] * 4)[n] for n, axis in enumerate("xyz")}
                return nifti_claiming(good, **rows)

            return {
                "huge": (sized(30000, 30000, 30000), LIMIT),
                "16 GiB of doubles": (sized(1024, 1024, 2048, datatype=64), LIMIT),
                "more slices than it has": (sized(58, 46, 21), SHORT),
                "negative size": (sized(58, -46, 20), "one 3D volume"),
                "a time series": (sized(58, 46, 10, 2), "one 3D volume"),
                "no spacing": (spaced(0), INVALID),
                "NaN spacing": (spaced(NAN), INVALID),
                "spacing in µm": (spaced(6000), SIZE),
                "spacing in metres": (spaced(0.006), SIZE),
                "endless offset": (nifti_claiming(good, vox_offset=np.inf), "not a readable"),
            }

        header = nifti_claiming(scan[:352], dim=[3, 1024, 1024, 2048, 1, 1, 1, 1])
        bomb = {"bomb": (gzip_bomb(4096, header), "more memory")}
        blank = scan[:352] + bytes(len(scan) - 352)
        as_scan = {"a label": (label, "like a label"), "blank": (blank, "blank")}
        yield "NIfTI", Format("scan", ".nii", scan, bad(scan) | as_scan)
        yield "NIfTI, gzipped", Format("scan", ".nii.gz", gzip.compress(scan), bomb)
        second = nibabel.Nifti2Image(self.ct.array, self.ct.affine).to_bytes()
        yield "NIfTI-2", Format("scan", ".nii", second)
        yield (
            "NIfTI label",
            Format("label", ".nii", label, bad(label) | {"a scan": (scan, NOT_A_LABEL)}),
        )
        yield "NIfTI label, gzipped", Format("label", ".nii.gz", gzip.compress(label), bomb)

    def _nrrd(self):
        raw, packed = self._by_itk(".nrrd"), self._volume(self.ct, ".nrrd")
        detached, voxels = self._by_itk(".nhdr"), self.folder / "itk.raw"
        named = self._written("label.seg.nrrd", lambda path: write_seg_nrrd(self.ct_label, path))

        def bad(good):
            def spaced(mm):
                return with_line(good, "space directions", f"({mm},0,0) (0,{mm},0) (0,0,{mm})")

            return {
                "huge": (with_line(good, "sizes", "30000 30000 30000"), LIMIT),
                "within the limit": (with_line(good, "sizes", "1000 1000 900"), SHORT),
                "more slices than it has": (with_line(good, "sizes", "58 46 21"), SHORT),
                "no spacing": (spaced(0), "not a readable|" + INVALID),
                "NaN spacing": (spaced("nan"), "not a readable|" + INVALID),
                "spacing in µm": (spaced(6000), SIZE),
            }

        pointer = with_line(detached, "data file", str(voxels)) + b"\n"
        pointers = {
            "points elsewhere": pointer,
            "points elsewhere, respelt": pointer.replace(b"data file", b"DataFile"),
            "points elsewhere, after CR": pointer.replace(b"\ndata file", b"\rdata file"),
        }
        pointers = {title: (content, ELSEWHERE) for title, content in pointers.items()}
        far = pointer.replace(b"data file", (b"#" * 999 + b"\n") * 1100 + b"data file")
        pointers["points elsewhere, after 1 MiB"] = far, "whole NRRD header"
        header = with_line(packed, "sizes", "1024 1024 2048").partition(b"\n\n")[0]
        bomb = {"bomb": (header + b"\n\n" + gzip_bomb(4096), "memory")}
        yield "NRRD", Format("scan", ".nrrd", raw, bad(raw) | pointers)
        yield "NRRD, gzipped", Format("scan", ".nrrd", packed, bomb)
        half = {"half of its voxels": (with_line(detached, "sizes", "58 46 40"), SHORT)}
        yield (
            "NRRD header",
            Format("scan", ".nhdr", detached, half, {"itk.raw": voxels.read_bytes()}),
        )
        as_label = {"a scan": (packed, NOT_A_LABEL), "points elsewhere": (pointer, ELSEWHERE)}
        yield "Slicer segmentation", Format("label", ".seg.nrrd", named, bad(named) | as_label)

    def _metaimage(self):
        raw, packed, detached = (
            self._by_itk(".mha"),
            self._by_itk(".mha", True),
            self._by_itk(".mhd"),
        )
        voxels = self.folder / "itk.raw"

        def bad(good):
            return {
                "huge": (with_line(good, "DimSize", "30000 30000 30000"), LIMIT),
                "more slices than it has": (with_line(good, "DimSize", "58 46 21"), SHORT),
                "no spacing": (with_line(good, "ElementSpacing", "0 0 0"), INVALID),
                "NaN spacing": (with_line(good, "ElementSpacing", "nan 6 9"), INVALID),
                "spacing in µm": (with_line(good, "ElementSpacing", "6e3 6e3 9e3"), SIZE),
                "no orientation": (good.replace(b"TransformMatrix", b"Comment"), "left and right"),
            }

        pointer, key = with_line(detached, "ElementDataFile", str(voxels)), b"ElementDataFile"
        pointers = {
            "points elsewhere": (pointer, ELSEWHERE),
            "points elsewhere, over two lines": (pointer.replace(key, key + b"\nx"), "header"),
            "points elsewhere, after 1 MiB": (
                pointer.replace(key, b"A = b\n" * 200_000 + key),
                "header",
            ),
        }
        header = packed.partition(b"LOCAL\n")[0] + b"LOCAL\n"
        bomb = {"bomb": (header + b"\x78\x9c" + inflating(4096), "more than its header")}
        yield "MetaImage", Format("scan", ".mha", raw, bad(raw) | pointers)
        yield "MetaImage, compressed", Format("scan", ".mha", packed, bad(packed) | bomb)
        yield (
            "MetaImage header",
            Format("scan", ".mhd", detached, bad(detached), {"itk.raw": voxels.read_bytes()}),
        )

    def _series(self):
        def slices():
            return ct_series(self.ct.crop(np.s_[:, :, 7:12]))

        plain = [dicom_bytes(each) for each in slices()]

        def series(files, **own):
            beside = {f"{number}.dcm": files[number] for number in (0, 1, 3, 4)}
            return Format("scan", "/", files[2], own, beside)

        def everywhere(**attributes):
            return [dicom_bytes(each, **attributes) for each in plain]

        def packed(dataset, syntax):
            (path := self.folder / "packed.dcm").write_bytes(dicom_bytes(dataset))
            compress(path, syntax)
            return path.read_bytes()

        def deflated(dataset):
            dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
            return dicom_bytes(dataset)

        header_cuts = {
            f"the last slice cut to {at} bytes": ([*plain[:4], plain[4][:at]], SHORT)
            for at in (plain[4].index(b"\xe0\x7f\x10\x00"), len(plain[4]) - 9)
        }
        yield "DICOM series", series(plain, **header_cuts | {
            "huge": (everywhere(Rows=65535, Columns=65535), LIMIT),
            "more rows than it has": (everywhere(Rows=47), SHORT),
            "no spacing": (everywhere(PixelSpacing=[0, 0]), INVALID),
            "negative spacing": (everywhere(PixelSpacing=[6, -6]), INVALID),
            "NaN spacing": (everywhere(PixelSpacing=[NAN, NAN]), INVALID),
            "spacing in µm": (everywhere(PixelSpacing=[6000, 6000]), SIZE),
            "NaN position": (dicom_bytes(plain[2], ImagePositionPatient=[0, 0, NAN]), INVALID),
            "NaN slope": (dicom_bytes(plain[2], RescaleSlope=NAN), INVALID),
            "PET": (everywhere(Modality="PT"), "this is PT"),
            "CT that says it is MR": (everywhere(Modality="MR"), "looks like CT"),
        })  # fmt: skip
        for syntax in (
            "JPEGLosslessProcess14_1",
            "JPEGLSLossless",
            "JPEG2000Lossless",
            "RLELossless",
        ):
            files = [packed(each, syntax) for each in slices()]
            own = {"half a stream": (with_half_a_stream(files[2]), SHORT)}
            yield f"DICOM series, {syntax}", series(files, **own)
        files = [deflated(each) for each in slices()]
        meta = files[2][: 144 + int.from_bytes(files[2][140:144], "little")]
        yield "DICOM series, deflated", series(files, bomb=(meta + inflating(4096), LIMIT))
        enhanced = dicom_bytes(multi_frame(slices()))
        yield "DICOM, multi-frame", Format("scan", ".dcm", enhanced, {
            "huge": (dicom_bytes(enhanced, NumberOfFrames=2_000_000_000), LIMIT),
            "more frames than it has": (dicom_bytes(enhanced, NumberOfFrames=6), SHORT),
            "a zip of the series": (zipped(dict(zip("abcde", plain, strict=True))), "not DICOM"),
        })  # fmt: skip

    def _segmentations(self):
        slices = ct_series(self.ct)
        masks = {"Right kidney": self.ct_label.array == 1, "Left kidney": self.ct_label.array == 2}
        for kind in ("BINARY", "FRACTIONAL"):
            good = dicom_bytes(foreign_seg(slices, masks, kind=kind))

            def spaced(mm, good=good):
                seg = pydicom.dcmread(io.BytesIO(good))
                seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing = mm
                return dicom_bytes(seg)

            yield f"DICOM SEG, {kind.lower()}", Format("label", ".dcm", good, {
                "huge": (dicom_bytes(good, Rows=65535, Columns=65535), LIMIT),
                "more rows than it has": (dicom_bytes(good, Rows=47), SHORT),
                "no spacing": (spaced([0, 0]), INVALID),
                "NaN spacing": (spaced([NAN, 6]), INVALID),
                "negative spacing": (spaced([6, -6]), INVALID),
                "spacing in µm": (spaced([6000, 6000]), SIZE),
                "a scan": (dicom_bytes(slices[0]), "not a SEG"),
            })  # fmt: skip

    def _pictures(self):
        png, label = (picture_bytes(each, "PNG") for each in (self.frame, self.frame_label))
        jpeg = picture_bytes(self.frame, "JPEG")
        bomb = {"bomb": (png_claiming(png, 60000, 60000), "has over")}
        yield "PNG", Format("scan", ".png", png, bomb | {
            "wider than it is": (png_claiming(png, 8000, 8000), "not a readable|" + SHORT),
            "higher than it is": (png_claiming(png, 320, 480), SHORT),
            "a label": (label, "like a label"),
        })  # fmt: skip
        yield "JPEG", Format("scan", ".jpg", jpeg, {
            "huge": (jpeg_claiming(jpeg, 60000, 60000), "has over"),
            "higher than it is": (jpeg_claiming(jpeg, 320, 480), SHORT),
            "cut, and given an end mark": (jpeg[: len(jpeg) * 9 // 10] + b"\xff\xd9", SHORT),
        })  # fmt: skip
        for compression in (None, "lzw"):
            tiff = self._written("plain.tif", tifffile.imwrite, self.frame, compression=compression)
            yield f"TIFF, {compression or 'plain'}", Format("scan", ".tif", tiff, {
                "huge": (tiff_claiming(tiff, 60000), "has over"),
                "larger than it is": (tiff_claiming(tiff, 4000), SHORT),
            })  # fmt: skip
        yield "PNG label", Format("picture label", ".png", label, bomb | {
            "higher than it is": (png_claiming(label, 320, 480), SHORT),
            "a scan": (png, NOT_A_LABEL),
            "a JPEG": (picture_bytes(self.frame_label, "JPEG"), "JPEG changes"),
        })  # fmt: skip

    def _ultrasound(self):
        regions = [region((0, 0, 319, 239), 0.08)]
        clip = self._written("clip.dcm", write_dicom, [self.frame] * 2, regions)
        endless = dicom_bytes(clip, Rows=16, Columns=16, NumberOfFrames=8_000_000)
        yield "DICOM ultrasound", Format("scan", ".dcm", clip, {
            "huge": (dicom_bytes(clip, Rows=65535, Columns=65535), LIMIT),
            "too many frames": (endless, LIMIT),
            "more frames than it has": (dicom_bytes(clip, NumberOfFrames=3), SHORT),
        })  # fmt: skip
        still = pydicom.dcmread(write_dicom(self.folder / "still.dcm", [self.frame], regions))
        still.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
        still.PixelData = encapsulate([picture_bytes(self.frame, "JPEG")])
        jpeg = dicom_bytes(still)
        own = {"half a stream": (with_half_a_stream(jpeg), SHORT)}
        yield "DICOM ultrasound, JPEG", Format("scan", ".dcm", jpeg, own)

    def _videos(self):
        frames = [np.roll(self.frame[::2, ::2], 3 * step, 1) for step in range(8)]
        codecs = {
            ".mp4": "libx264", ".mov": "mpeg4", ".avi": "mpeg4", ".mkv": "libx264",
            ".webm": "libvpx", ".wmv": "wmv2", ".mpg": "mpeg2video", ".ogv": "libvpx",
        }  # fmt: skip
        elsewhere = write_video(self.folder / "elsewhere.ts", frames, "mpeg2video")
        playlists = {
            "a concat list": f"ffconcat version 1.0\nfile {elsewhere}\n",
            "an HLS list": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n"
            f"{elsewhere}\n#EXT-X-ENDLIST\n",
        }
        own = {title: (text.encode(), "not in a supported") for title, text in playlists.items()}
        wide = self._written("wide.avi", write_video, [np.zeros((16, 5000), np.uint8)], "mpeg4")
        own["too wide"] = wide, LIMIT
        for suffix, codec in codecs.items():
            options = {"options": {"movflags": "faststart"}} if suffix == ".mp4" else {}
            good = self._written(f"clip{suffix}", write_video, frames, codec, **options)
            bad = dict(own)
            if suffix == ".avi":
                at = good.index(b"strh") + 40
                long = good[:at] + struct.pack("<I", 50_000_000) + good[at + 4 :]
                bad["too many frames"] = long, LIMIT
            yield f"video, {suffix}", Format("scan", suffix, good, bad)

    def _slides(self):
        (self.folder / "elsewhere.jpg").write_bytes(
            picture_bytes(self.tile, "JPEG", restart_marker_rows=1)
        )
        far = "../" * 20 + str(self.folder / "elsewhere.jpg")
        listing = (
            "[Virtual Microscope Specimen]\nNoLayers=1\nNoJpegColumns=1\nNoJpegRows=1\n"
            f"ImageFile={far}\nMapFile={far}\nPhysicalWidth=320000\nPhysicalHeight=256000\n"
        ).encode()
        for name, suffix in (("Aperio slide", ".svs"), ("tiled TIFF slide", ".tiff")):
            good = self._written(f"slide{suffix}", write_slide, self.tile, 1, shrinks=(1, 4))
            yield name, Format("slide", suffix, good, {
                "huge": (tiff_claiming(good, 2_000_000_000), SHORT),
                "larger than it is": (tiff_claiming(good, 20_000), SHORT),
                "points elsewhere": (listing, ELSEWHERE + "|not a readable PNG"),
            })  # fmt: skip
        (base,) = write_dicom_slide(self.folder / "levels", self.tile, 1, shrinks=(1,))
        good = base.read_bytes()
        yield "DICOM slide", Format("slide", "/", good, {
            "huge": (dicom_bytes(good, TotalPixelMatrixRows=2_000_000_000), "damaged|" + LIMIT),
        })  # fmt: skip
        mask = self._written(
            "mask.tif", tifffile.imwrite, self.tile_label, tile=(128, 128), compression="zlib",
            resolution=(1e4, 1e4), resolutionunit="CENTIMETER",
        )  # fmt: skip
        yield "slide mask", Format("mask", ".tif", mask, {
            "huge": (tiff_claiming(mask, 2_000_000_000), "has over|" + SHORT),
            "larger than it is": (tiff_claiming(mask, 4000), SHORT),
            "a slide": ((self.folder / "slide.tiff").read_bytes(), "several pictures"),
        })  # fmt: skip

    def _annotations(self):
        square = [[20, 20], [200, 20], [200, 200], [20, 200]]
        scribble = np.random.default_rng(0).uniform(0, 250, (1000, 2)).tolist()

        def geojson(points, count=1):
            feature = {
                "geometry": {"type": "Polygon", "coordinates": [points]},
                "properties": {"classification": {"name": "glomerulus"}},
            }
            return f'{{"features": [{",".join([json.dumps(feature)] * count)}]}}'.encode()

        def asap(points, count=1, name="glomerulus", before=""):
            corners = "".join(f'<Coordinate X="{x}" Y="{y}"/>' for x, y in points)
            shape = f'<Annotation Type="Polygon" PartOfGroup="{name}">{corners}</Annotation>'
            return f"{before}<ASAP_Annotations>{shape * count}</ASAP_Annotations>".encode()

        def bad(text):
            return {
                "too many shapes": (text([], 200_001), LIMIT),
                "a scribble": (text(scribble), "crosses itself"),
                "NaN": (text([*square, [NAN, 1]]), "must be numbers"),
                "far away": (text([*square, [1e300, 1]]), "must be numbers"),
            }

        (self.folder / "elsewhere.txt").write_text("glomerulus")
        outside = f'<!DOCTYPE a [<!ENTITY e SYSTEM "file://{self.folder}/elsewhere.txt">]>'
        nested = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
        bomb = f'<!DOCTYPE a [<!ENTITY e0 "x">{nested}]>'
        yield "GeoJSON", Format("annotations", ".geojson", geojson(square), bad(geojson) | {
            "too many points": (b"[" + b"[]," * 10_000_000 + b"[]]", LIMIT),
            "nested": (b"[" * 100_000, "nested too deeply"),
        })  # fmt: skip
        yield "ASAP XML", Format("annotations", ".xml", asap(square), bad(asap) | {
            "points elsewhere": (asap(square, name="&e;", before=outside), "entities"),
            "bomb": (asap(square, name="&e9;", before=bomb), "entities"),
        })  # fmt: skip

    def _tables(self):
        rows = [["id", "age", "height", "sex"], ["other", 61, 1.62, "F"], ["label", 49, 1.76, "M"]]
        text = "".join(",".join(map(str, row)) + "\n" for row in rows).encode()
        yield "CSV", Format("table", ".csv", text, {
            "too many rows": (text + b",\n" * (1 << 20), LIMIT),
            "too many cells": (text + b"," * 20_000_000, LIMIT),
            "cut within a height": (text[:-4], SHORT),
        })  # fmt: skip
        workbook = Workbook()
        for row in rows:
            workbook.active.append(row)
        good = self._written("table.xlsx", workbook.save)
        with zipfile.ZipFile(io.BytesIO(good)) as archive:
            parts = {name: archive.read(name) for name in archive.namelist()}
        sheet = parts[name := "xl/worksheets/sheet1.xml"]
        (self.folder / "age.txt").write_text("49")
        entity = f'<!DOCTYPE a [<!ENTITY e SYSTEM "file://{self.folder}/age.txt">]>'.encode()
        sheets = {
            "bomb": (sheet + b" " * (101 * MIB), LIMIT),
            "too many rows": (sheet.replace(b'<row r="3"', b'<row r="2000000000"'), LIMIT),
            "half a sheet": (sheet[: sheet.index(b'<row r="3"')], SHORT),
            "points elsewhere": (entity + sheet.replace(b">49<", b">&e;<"), "entity"),
        }
        own = {title: (zipped(parts | {name: x}), cause) for title, (x, cause) in sheets.items()}
        yield "XLSX", Format("table", ".xlsx", good, own)

    def _ours(self):
        noted = {"format_version": 1, "age_years": 49, "height_m": 1.76}
        noted |= {"model": "ct_kidney_tumor", "model_version": "0"}
        label = {f"{SUSPECT}.nii.gz": self._volume(self.ct_label, ".nii.gz")}
        yield "measurements", Format("measurements", ".json", json.dumps(noted).encode(), {
            "an age in words": (json.dumps(noted | {"age_years": "old"}).encode(), "damaged"),
            "nested": (b'{"format_version": ' + b"[" * 100_000, "damaged"),
        }, label)  # fmt: skip
        good = shipped_path(US_KIDNEY).read_bytes()
        listing = json.dumps({"a": {"dtype": "BF16", "shape": [4], "data_offsets": [0, 8]}})
        foreign = struct.pack("<Q", len(listing)) + listing.encode() + bytes(8)
        yield "weights", Format("weights", ".safetensors", good, {
            "huge": (struct.pack("<Q", 1 << 60) + good[8:], "header"),
            "another model's": (shipped_path(MR_KIDNEY_LIVER).read_bytes(), "mr_kidney_liver"),
            "another program's": (foreign, "expected us_kidney"),
        })  # fmt: skip
