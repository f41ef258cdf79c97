"""A label as a DICOM SEG (PS3.3 A.51) of the series that it was drawn on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from itertools import batched
from typing import Any

import highdicom as hd
import numpy as np
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code

from renal_core.errors import GeometryError
from renal_core.formats import dicom_codes as codes
from renal_core.formats.dicom_origin import NAMES, Origin, Slice, dataset_of, decimals
from renal_core.formats.provenance import Provenance
from renal_core.formats.seg_reader import MANUFACTURER
from renal_core.labels import EITHER_KIDNEY, Mr
from renal_core.measurements.anatomy import SIDES, anatomy_of, box_within
from renal_core.volume import Array, Volume, bounding_box

_NEURAL_NETWORK = Code("123110", "DCM", "Artificial Intelligence")


@dataclass(frozen=True)
class Part:
    """What one segment holds: a kidney, the liver, or one side's tumours or cysts."""

    kind: str
    side: str | None

    @property
    def name(self) -> str:
        return f"{self.kind}_{self.side}" if self.side else self.kind


def segmentation(label: Volume, origin: Origin, made: Provenance) -> tuple[Dataset, list[Part]]:
    """The SEG of a label on its scan's grid, and what its segments hold, in their order.

    highdicom builds it for one slice, and the frames are then put in here: it cannot refer to
    several multi-frame files, or keep only chosen empty frames.
    """
    if label.shape != (origin.columns, origin.rows, len(origin.slices)):
        raise GeometryError("the label is not on the grid of the DICOM series")
    numbered, parts = _numbered(label)
    source = origin.stand_in()
    step_mm = abs(np.linalg.det(label.affine[:3, :3])) / np.prod(origin.pixel_mm)
    source.SliceThickness = source.SpacingBetweenSlices = decimals([round(step_mm, 6)])[0]
    seg = hd.seg.Segmentation(
        [source],
        np.ones((1, origin.rows, origin.columns), np.uint8),
        hd.seg.SegmentationTypeValues.BINARY,
        [_description(number, part, made) for number, part in enumerate(parts, start=1)],
        **identity(made, "SEG", "Kidneys and liver" if label.modality == "MR" else "Kidneys"),
        manufacturer_model_name=MANUFACTURER,
        software_versions=version("renal"),
        device_serial_number="none",
        content_label="KIDNEYS",
        content_description="Model's draft" if made.model_version else "Reader's label",
    )
    stamp(seg, origin, made)
    seg.ImageComments = made.as_note()
    seg.ContentCreatorName = f"{made.person_name}^"
    seg.SegmentsOverlap = "NO"
    _put_frames(seg, numbered, len(parts), origin)
    _refer_to(seg, origin)
    return seg, parts


def identity(made: Provenance, kind: str, title: str) -> dict[str, Any]:
    """The arguments that every kind of highdicom object takes."""
    return {
        "series_instance_uid": made.uid(kind, "series"),
        "sop_instance_uid": made.uid(kind, "instance"),
        "series_number": 9000 + ("SEG", "SR", "KO").index(kind),
        "instance_number": 1,
        "series_description": f"{title} ({'draft' if made.model_version else made.person_name})",
        "manufacturer": MANUFACTURER,
    }


def stamp(dataset: Dataset, origin: Origin, made: Provenance) -> None:
    """Put in people's names, and date an object by its label and not by when it was built."""
    when = datetime.fromtimestamp(made.time).astimezone()
    dataset.SpecificCharacterSet = "ISO_IR 192"
    dataset.update(dataset_of(**{name: origin.attributes[name] for name in NAMES}))
    for event in ("Content", "Series", "InstanceCreation"):
        setattr(dataset, f"{event}Date", when.strftime("%Y%m%d"))
        setattr(dataset, f"{event}Time", when.strftime("%H%M%S.%f"))
    for equipment in dataset.get("ContributingEquipmentSequence", ()):
        equipment.ContributionDateTime = when.strftime("%Y%m%d%H%M%S.%f%z")
    dataset.TimezoneOffsetFromUTC = when.strftime("%z")


def _numbered(label: Volume) -> tuple[Array, list[Part]]:
    """The label with segment numbers as its values."""
    result = label.with_array(np.zeros(label.shape, np.uint8, order="F"))
    anatomy, canonical = anatomy_of(label), result.canonical()
    masks = [(Part(EITHER_KIDNEY, side), k.parenchyma) for side, k in anatomy.kidneys.items()]
    masks += [(Part(x.kind, x.side), x.piece.mask) for x in anatomy.lesions]
    if anatomy.liver:
        masks.append((Part(Mr.liver.name, None), anatomy.liver.mask))
    kinds, sides = codes.TYPES, (*SIDES, None)
    present = {part for part, _ in masks}
    parts = [part for kind in kinds for side in sides if (part := Part(kind, side)) in present]
    for part, mask in masks:
        canonical.array[box_within(canonical, mask)][mask.array] = parts.index(part) + 1
    # A SEG must have a segment, even if that is empty.
    return result.array, parts or [Part(EITHER_KIDNEY, None)]


def _description(number: int, part: Part, made: Provenance) -> Any:
    is_lesion = part.kind in codes.LESIONS
    description = hd.seg.SegmentDescription(
        number,
        part.kind if is_lesion else part.name,
        Code(*codes.ABNORMALITY if is_lesion else codes.ANATOMY),
        Code(*codes.TYPES[part.kind]),
        "AUTOMATIC" if made.model_version else "SEMIAUTOMATIC",
        hd.AlgorithmIdentificationSequence(
            MANUFACTURER, _NEURAL_NETWORK, (made.model_version or version("renal"))[:64]
        ),
        tracking_uid=made.uid("finding", part.name),
        tracking_id=part.name,
        anatomic_regions=[Code(*codes.KIDNEY)] if is_lesion else None,
    )
    if part.side:
        side = [hd.sr.CodedConcept(*codes.SIDES[part.side])]
        if is_lesion:
            description.AnatomicRegionSequence[0].AnatomicRegionModifierSequence = side
        else:
            kind = description.SegmentedPropertyTypeCodeSequence[0]
            kind.SegmentedPropertyTypeModifierCodeSequence = side
    description.RecommendedDisplayCIELabValue = _COLOURS.get(part.name) or _COLOURS[part.kind]
    return description


#: CIELab, scaled as in PS3.3 C.10.7.1.1.
_COLOURS = {
    "kidney": [38000, 33000, 20000],
    "kidney_right": [38000, 33000, 20000],
    "kidney_left": [44000, 20000, 41000],
    "liver": [46000, 37000, 52000],
    "tumor": [36000, 50000, 43000],
    "cyst": [56000, 33000, 52000],
}


def _put_frames(seg: Any, numbered: Array, count: int, origin: Origin) -> None:
    derivation = seg.PerFrameFunctionalGroupsSequence[0].DerivationImageSequence[0]
    # highdicom shares this group among the frames when there is one segment.
    seg.SharedFunctionalGroupsSequence[0].pop("SegmentIdentificationSequence", None)
    frames = list(_frames(numbered, count))
    ranks = {at: rank for rank, at in enumerate(sorted({at for _, at in frames}), start=1)}
    of_slice = {at: _slice_groups(origin.slices[at], derivation) for at in ranks}
    seg.PerFrameFunctionalGroupsSequence = [
        dataset_of(
            **of_slice[at],
            FrameContentSequence=[dataset_of(DimensionIndexValues=[number, ranks[at]])],
            SegmentIdentificationSequence=[dataset_of(ReferencedSegmentNumber=number)],
        )
        for number, at in frames
    ]
    # Any eight frames fill a whole number of bytes.
    packed = b"".join(
        np.packbits([numbered.T[at] == number for number, at in eight], bitorder="little").tobytes()
        for eight in batched(frames, 8)
    )
    seg.NumberOfFrames = len(frames)
    seg.add_new("PixelData", "OB", packed + bytes(len(packed) % 2))


def _frames(numbered: Array, count: int) -> Iterator[tuple[int, int]]:
    """Each segment with each slice that it is on.

    The first also gets the scan's two end slices, so that the SEG alone says where the scan ends.
    """
    box = bounding_box(numbered) or (slice(0, 1),) * 3
    for number in range(1, count + 1):
        filled = np.flatnonzero((numbered[box] == number).any(axis=(0, 1))) + box[2].start
        ends = (0, numbered.shape[2] - 1) if number == 1 else ()
        yield from ((number, at) for at in sorted({*filled.tolist(), *ends}))


def _slice_groups(source: Slice, derivation: Any) -> dict[str, Any]:
    image = _reference(source)
    image.PurposeOfReferenceCodeSequence = derivation.SourceImageSequence[
        0
    ].PurposeOfReferenceCodeSequence
    image.SpatialLocationsPreserved = "YES"
    if source.frame:
        image.ReferencedFrameNumber = source.frame
    codes_of_derivation = derivation.DerivationCodeSequence
    return {
        "DerivationImageSequence": [
            dataset_of(DerivationCodeSequence=codes_of_derivation, SourceImageSequence=[image])
        ],
        "PlanePositionSequence": [dataset_of(ImagePositionPatient=decimals(source.position))],
    }


def _refer_to(seg: Any, origin: Origin) -> None:
    files = {source.sop_instance: source for source in origin.slices}.values()
    seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence = list(map(_reference, files))
    seg.pop("SourceImageSequence", None)


def _reference(source: Slice) -> Dataset:
    return dataset_of(
        ReferencedSOPClassUID=source.sop_class, ReferencedSOPInstanceUID=source.sop_instance
    )
