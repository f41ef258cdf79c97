"""Measurements as a DICOM structured report (PS3.16 TID 1500), and other documents on a SEG."""

from __future__ import annotations

from collections import Counter
from typing import Any

import highdicom as hd
from highdicom import sr
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import SegmentationStorage

from renal_core.formats import dicom_codes as codes
from renal_core.formats.dicom_origin import Origin
from renal_core.formats.provenance import Provenance
from renal_core.formats.seg_reader import MANUFACTURER
from renal_core.formats.seg_writer import Part, identity, segmentation, stamp
from renal_core.labels import EITHER_KIDNEY, Mr
from renal_core.measurements import is_truncated
from renal_core.volume import Volume

_ML, _MM = Code("mL", "UCUM", "milliliter"), Code("mm", "UCUM", "millimeter")

#: For each field of the JSON measurements: its concept and unit.
_CONCEPTS = {
    "volume_ml": (Code("118565006", "SCT", "Volume"), _ML),
    "length_mm": (Code("410668003", "SCT", "Length"), _MM),
    "width_mm": (Code("103355008", "SCT", "Width"), _MM),
    "thickness_mm": (Code("131197000", "SCT", "Depth"), _MM),
    "diameter_mm": (Code("D3D", "99RENAL", "Longest diameter in 3D"), _MM),
    "axial_diameter_mm": (Code("103339001", "SCT", "Long axis"), _MM),
    "tumor_to_kidney_ratio": (
        Code("TKR", "99RENAL", "Tumor to kidney volume ratio"),
        Code("{ratio}", "UCUM", "ratio"),
    ),
    "split_volume_percent": (
        Code("SPLIT", "99RENAL", "Share of all renal parenchyma"),
        Code("%", "UCUM", "percent"),
    ),
    "height_adjusted_tkv_ml_per_m": (
        Code("HTTKV", "99RENAL", "Height-adjusted total kidney volume"),
        Code("mL/m", "UCUM", "milliliter per meter"),
    ),
}
_MAYO = Code("MAYO", "99RENAL", "Mayo imaging class, if the disease is typical")
_TRUNCATED = Code("CUT", "99RENAL", "Cut by the edge of the scan")
_ANSWERS = {True: Code("373066001", "SCT", "Yes"), False: Code("373067005", "SCT", "No")}

#: A polycystic kidney has hundreds. The segment's own volume still counts them all.
_MAX_LESIONS = 20


def label_documents(
    label: Volume, figures: dict[str, Any], origin: Origin, made: Provenance
) -> tuple[Dataset, Dataset]:
    """The SEG of a label, and the report of its measurements, which refers to the SEG."""
    seg, parts = segmentation(label, origin, made)
    groups = [
        _segment_group(seg, number, part, _figures_of(part, figures), made)
        for number, part in enumerate(parts, start=1)
    ]
    counts = Counter[Part]()
    for lesion in figures.get("lesions", [])[:_MAX_LESIONS]:
        part = Part(lesion["kind"], lesion["side"])
        counts[part] += 1
        described = _described(f"{part.name}_{counts[part]}", part, lesion, made)
        groups.append(sr.MeasurementsAndQualitativeEvaluations(**described))
    if label.modality == "MR" and figures["total_kidney_volume_ml"]:
        groups.append(_total_group(figures, made))
    content = sr.MeasurementReport(
        sr.ObservationContext(**_observer(made)),
        Code("363679005", "SCT", "Imaging procedure"),
        imaging_measurements=groups,
    )
    report = sr.ComprehensiveSR(
        [_stand_in(origin, seg.SeriesInstanceUID, seg.SOPInstanceUID)],
        content[0],
        **identity(made, "SR", "Kidney measurements"),
        is_complete=True,
    )
    report.CodingSchemeIdentificationSequence = [
        hd.coding_schemes.CodingSchemeIdentificationItem("99RENAL", MANUFACTURER)
    ]
    stamp(report, origin, made)
    return seg, report


def withdrawal(origin: Origin, series_uid: str, instance_uid: str, made: Provenance) -> Dataset:
    """A key object note (TID 2010) which says that a SEG no longer counts as final."""
    seg = _stand_in(origin, series_uid, instance_uid)
    content = hd.ko.KeyObjectSelection(
        Code("113010", "DCM", "Quality Issue"), [seg], description="The label was withdrawn."
    )
    note = hd.ko.KeyObjectSelectionDocument([seg], content, **identity(made, "KO", "Withdrawn"))
    stamp(note, origin, made)
    return note


def _stand_in(origin: Origin, series_uid: str, instance_uid: str) -> Dataset:
    """As much of a SEG as it takes to refer to it."""
    seg = origin.stand_in()
    seg.SeriesInstanceUID, seg.SOPInstanceUID = series_uid, instance_uid
    seg.SOPClassUID = SegmentationStorage
    return seg


def _figures_of(part: Part, figures: dict[str, Any]) -> dict[str, Any]:
    if part.kind == EITHER_KIDNEY:
        return figures["kidneys"].get(part.side) or {}
    if part.kind == Mr.liver.name:
        return dict(figures["liver"])
    own = [x for x in figures["lesions"] if Part(x["kind"], x["side"]) == part]
    return {
        "volume_ml": sum(lesion["volume_ml"] for lesion in own),
        "truncated": any(lesion["truncated"] for lesion in own),
    }


def _segment_group(
    seg: Any, number: int, part: Part, figures: dict[str, Any], made: Provenance
) -> Any:
    series = sr.SourceSeriesForSegmentation(seg.ReferencedSeriesSequence[0].SeriesInstanceUID)
    return sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        referenced_segment=sr.ReferencedSegment(
            seg.SOPClassUID, seg.SOPInstanceUID, number, source_series=series
        ),
        **_described(part.name, part, figures, made),
    )


def _total_group(figures: dict[str, Any], made: Provenance) -> Any:
    total = {"volume_ml": figures["total_kidney_volume_ml"], "truncated": is_truncated(figures)}
    described = _described("total_kidney", Part(EITHER_KIDNEY, None), figures | total, made)
    if name := figures["mayo_class"]:
        answer = Code(f"MAYO{name}", "99RENAL", f"Class {name}")
        described["qualitative_evaluations"].append(sr.QualitativeEvaluation(_MAYO, answer))
    return sr.MeasurementsAndQualitativeEvaluations(**described)


def _described(name: str, part: Part, figures: dict[str, Any], made: Provenance) -> dict[str, Any]:
    side = Code(*codes.SIDES[part.side]) if part.side else None
    cut = [figures["truncated"]] if figures else []
    return {
        "tracking_identifier": sr.TrackingIdentifier(made.uid("finding", name), name),
        "finding_type": Code(*codes.TYPES[part.kind]),
        "finding_sites": [sr.FindingSite(Code(*codes.ORGANS[part.kind]), laterality=side)],
        "measurements": [
            sr.Measurement(concept, float(f"{figures[field]:.6g}"), unit)
            for field, (concept, unit) in _CONCEPTS.items()
            if figures.get(field) is not None
        ],
        "qualitative_evaluations": [sr.QualitativeEvaluation(_TRUNCATED, _ANSWERS[x]) for x in cut],
    }


def _observer(made: Provenance) -> dict[str, Any]:
    if made.model_version:
        device = sr.DeviceObserverIdentifyingAttributes(made.uid("device"), made.person_name)
        kind = sr.CodedConcept("121007", "DCM", "Device")
        return {"observer_device_context": sr.ObserverContext(kind, device)}
    person = sr.PersonObserverIdentifyingAttributes(f"{made.person_name}^")
    kind = sr.CodedConcept("121006", "DCM", "Person")
    return {"observer_person_context": sr.ObserverContext(kind, person)}
