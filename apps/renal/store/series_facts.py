"""What a series in an archive is to us: a scan, labels of one, a withdrawal, or nothing."""

import re
from datetime import datetime
from typing import Any

from pydicom.datadict import tag_for_keyword
from pydicom.dataset import Dataset

from renal.store.catalog import Facts
from renal.store.dicomweb import DicomWeb, Row, series_path
from renal_core.formats.dicom_codes import outlines_a_kidney
from renal_core.formats.dicom_series import SCAN_INFO, is_slice
from renal_core.formats.provenance import Provenance
from renal_core.formats.seg_reader import MANUFACTURER, source_instances, source_series
from renal_core.labels import FLAT

MODALITIES = ("CT", "MR", "US", "SM", "SEG", "KO")

_SLICE_FIELDS = ("SOPClassUID", "ImageType", "NumberOfFrames")

#: Orthanc adds an instance's fields to a search for series, which saves a request for each.
SEARCH_FIELDS = (
    *SCAN_INFO, *_SLICE_FIELDS, "NumberOfSeriesRelatedInstances", "Manufacturer", "ImageComments",
)  # fmt: skip

_REFERENCED_INSTANCES = "0008114A"
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_UID = re.compile(r"[0-9A-Za-z][0-9A-Za-z.-]{0,127}")

_SEG_FIELDS = (
    "SOPInstanceUID", "SegmentSequence", "ReferencedSeriesSequence", "ContentCreatorName",
    "ContentDate", "ContentTime", "SeriesDate", "SeriesTime", "TimezoneOffsetFromUTC",
    "ImageComments",
)  # fmt: skip


def tags(keywords: tuple[str, ...]) -> list[str]:
    return [f"{tag_for_keyword(keyword):08X}" for keyword in keywords]


def values(row: Row, keyword: str) -> list[Any]:
    return list(row.get(f"{tag_for_keyword(keyword):08X}", {}).get("Value") or ())


def text(row: Row, keyword: str) -> str:
    return "\\".join(str(value) for value in values(row, keyword) if value is not None)


def is_usable(row: Row) -> bool:
    """Whether it is of a kind that we read, and its UIDs are fit for addresses."""
    uids = text(row, "StudyInstanceUID"), text(row, "SeriesInstanceUID")
    return text(row, "Modality") in MODALITIES and all(map(_UID.fullmatch, uids))


def size_of(row: Row) -> str:
    return text(row, "NumberOfSeriesRelatedInstances")


def examine(web: DicomWeb, row: Row) -> Facts:
    """``study`` and ``size``, with ``info`` for a scan, ``labels``, or ``withdrawn``."""
    study, series = text(row, "StudyInstanceUID"), text(row, "SeriesInstanceUID")
    facts: Facts = {"study": study, "size": size_of(row)}
    path, modality = series_path(study, series), text(row, "Modality")
    if modality == "SEG":
        return facts | {"labels": _labels(web, path, row)}
    if modality == "KO":
        foreign = text(row, "Manufacturer") not in ("", MANUFACTURER)
        return facts | {"withdrawn": [] if foreign else _withdrawn(web.get(f"{path}/metadata"))}
    if _is_scan(web, path, row):
        info = {name: text(row, name) for name in SCAN_INFO}
        if not info["PatientID"] and tags(("PatientID",))[0] not in row:
            for found in web.get("/studies", StudyInstanceUID=study)[:1]:
                info = {name: value or text(found, name) for name, value in info.items()}
        facts["info"] = {name: value for name, value in info.items() if value}
    return facts


def _is_scan(web: DicomWeb, path: str, series: Row) -> bool:
    modality, description = text(series, "Modality"), text(series, "SeriesDescription")
    if modality in FLAT:
        return True

    def slices(row: Row) -> int:
        capture = text(row, "SOPClassUID").startswith(_SECONDARY_CAPTURE)
        usable = not capture and is_slice(modality, values(row, "ImageType"), description)
        return int(text(row, "NumberOfFrames") or 1) if usable else 0

    if text(series, "SOPClassUID") and size_of(series):
        count = int(size_of(series))
        if count == 1 or slices(series):
            return count * slices(series) > 1
    # One scout may head a series of slices, so the others have their say.
    total = 0
    for row in web.search(f"{path}/instances", includefield=tags(_SLICE_FIELDS)):
        if (total := total + slices(row)) > 1:
            return True
    return False


def _labels(web: DicomWeb, path: str, series: Row) -> list[Facts]:
    uid = text(series, "SeriesInstanceUID")
    made = Provenance.from_note(text(series, "ImageComments"), uid)
    # Our final labels say it all in their note. A draft's phase is found from its source slices.
    if made and not made.model_version and size_of(series) == "1":
        return [_label(made, made.uid("SEG", "instance"))]
    found = []
    for row in web.get(f"{path}/metadata"):
        # One source slice is enough, and there may be a thousand.
        for sources in values(row, "ReferencedSeriesSequence"):
            del sources.get(_REFERENCED_INSTANCES, {}).get("Value", [])[1:]
        seg = _dataset(row, _SEG_FIELDS)
        instance = str(seg.get("SOPInstanceUID"))
        made = Provenance.from_note(str(seg.get("ImageComments")), uid)
        source = {"source": next(iter(source_instances(seg)), None)}
        if made and instance == made.uid("SEG", "instance"):
            found.append(_label(made, instance) | (source if made.model_version else {}))
        elif _UID.fullmatch(instance) and outlines_a_kidney(seg.get("SegmentSequence") or ()):
            found += [_label(_foreign(seg, x), instance) | source for x in source_series(seg)[:1]]
    return found


def _label(made: Provenance, instance: str) -> Facts:
    return vars(made) | {"instance": instance}


def _foreign(seg: Any, scan: str) -> Provenance:
    """A SEG of which no segment is marked as a person's work is a model's draft."""
    segments = seg.SegmentSequence
    by_hand = {"MANUAL", "SEMIAUTOMATIC"} & {s.get("SegmentAlgorithmType") for s in segments}
    model = None if by_hand else str(segments[0].get("SegmentAlgorithmName") or "unknown")
    author = str(seg.get("ContentCreatorName") or "").replace("^", " ").strip() or "unknown"
    return Provenance(scan, author, _made_at(seg), model)


def _made_at(seg: Any) -> float:
    """In this machine's time zone, unless it states one. 0 if it has no date."""
    for kind in ("Content", "Series"):
        day, clock = (str(seg.get(kind + part) or "") for part in ("Date", "Time"))
        whole, _, fraction = clock.partition(".")
        zone = seg.get("TimezoneOffsetFromUTC") or ""
        try:
            return datetime.fromisoformat(f"{day}T{whole:0<6}.{fraction:0<6}{zone}").timestamp()
        except ValueError:
            continue
    return 0.0


def _withdrawn(rows: list[Row]) -> list[str]:
    """The SEGs that our notes of withdrawal name."""
    return [
        text(instance, "ReferencedSOPInstanceUID")
        for row in rows
        if text(row, "Manufacturer") == MANUFACTURER
        for study in values(row, "CurrentRequestedProcedureEvidenceSequence")
        for series in values(study, "ReferencedSeriesSequence")
        for instance in values(series, "ReferencedSOPSequence")
    ]


def _dataset(row: Row, keywords: tuple[str, ...]) -> Dataset:
    return Dataset.from_json({tag: row[tag] for tag in tags(keywords) if tag in row}, _no_bulk_data)


def _no_bulk_data(_address: str) -> None:
    return None
