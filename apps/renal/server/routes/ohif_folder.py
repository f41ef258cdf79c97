"""A folder's scan as the one DICOMweb series (PS3.18) that OHIF asks for. Nothing is stored."""

import hashlib
import threading
import uuid
from typing import Any

import numpy as np
from fastapi import APIRouter
from fastapi.responses import JSONResponse, Response

from renal.server.inputs import Annotator, TheSite
from renal.server.site import Site
from renal.store.records import Scan
from renal_core.errors import NotFoundError
from renal_core.volume import LPS_TO_RAS, Array, Volume

router = APIRouter(prefix="/scans/{key}/studies/{study}/series", include_in_schema=False)

_STORAGE = {"CT": "1.2.840.10008.5.1.4.1.1.2", "MR": "1.2.840.10008.5.1.4.1.1.4"}
_PIXELS = {
    "SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2", "BitsAllocated": 16,
    "BitsStored": 16, "HighBit": 15, "PixelRepresentation": 1, "RescaleIntercept": 0,
    "RescaleSlope": 1,
}  # fmt: skip
_PART = 'multipart/related; type="application/octet-stream"'

#: MR has no fixed scale, so its bright values are shown as about this.
_MR_BRIGHT = 4000

#: A viewer asks slice by slice, so a scan stays here even if the datastore cannot keep it.
_HELD_SECONDS, _HELD_SCANS = 30, 4
_held: dict[str, tuple[Volume, float]] = {}
_holding = threading.Lock()


def describe(site: Site, scan: Scan) -> dict[str, Any]:
    """Where the viewer finds the scan, how its slices lie, and the value of a pixel's step."""
    (volume, step), uid = _volume(site, scan), _uid(scan)
    thickest = max((2, 1, 0), key=lambda axis: volume.spacing_mm[axis].round(2))
    return {
        "root": f"/ohif/scans/{scan.id.encode().hex()}",
        "study": uid,
        "series": f"{uid}.0",
        "instances": [f"{uid}.0.{index}" for index in range(volume.shape[2])],
        "normal": volume.affine[:3, thickest].tolist(),
        "step": step,
        # The viewer stacks slices along their normal, and a file may have them against it.
        "reversed": bool(np.linalg.det(volume.affine) < 0),
    }


@router.get("")
def series(site: TheSite, _: Annotator, key: str, study: str) -> Response:
    return JSONResponse([_as_json(_series(_scan(site, key, study)))])


@router.get("/{series}/metadata")
def metadata(site: TheSite, _: Annotator, key: str, study: str) -> Response:
    scan = _scan(site, key, study)
    volume = _volume(site, scan)[0]
    across, down, apart = volume.spacing_mm.tolist()
    shared = _as_json(_series(scan) | _PIXELS | {
        "SOPClassUID": _STORAGE[volume.modality or "CT"], "FrameOfReferenceUID": f"{study}.1",
        "ImageOrientationPatient": _orientation(volume), "PixelSpacing": [down, across],
        "SliceThickness": apart, "Columns": volume.shape[0], "Rows": volume.shape[1],
    })  # fmt: skip
    return JSONResponse([shared | _slice(volume, study, at) for at in range(volume.shape[2])])


@router.get("/{series}/instances/{instance}/frames/1")
def frame(site: TheSite, _: Annotator, key: str, study: str, instance: str) -> Response:
    volume, step = _volume(site, _scan(site, key, study))
    index = instance.rpartition(".")[2]
    if index not in map(str, range(volume.shape[2])):
        raise NotFoundError("the scan has no such slice")
    boundary = uuid.uuid4().hex
    head = f"--{boundary}\r\nContent-Type: application/octet-stream\r\n\r\n".encode()
    pixels = _stored(volume.array[:, :, int(index)].T, step)
    body = head + pixels + f"\r\n--{boundary}--\r\n".encode()
    return Response(body, media_type=f"{_PART}; boundary={boundary}")


def _uid(scan: Scan) -> str:
    """It changes with the file, so that slices of two versions are never mixed."""
    digest = hashlib.sha256(f"{scan.id}/{scan.fingerprint}".encode()).digest()
    return f"2.25.{int.from_bytes(digest[:16])}"


def _scan(site: Site, key: str, study: str) -> Scan:
    try:
        scan = site.store.scan(bytes.fromhex(key).decode())
    except ValueError as error:
        raise NotFoundError("there is no such scan") from error
    if study != _uid(scan) or scan.modality not in _STORAGE:
        raise NotFoundError("the scan has changed; open it again")
    return scan


def _volume(site: Site, scan: Scan) -> tuple[Volume, float]:
    """The scan, and the value of one step of its stored pixels."""
    uid = _uid(scan)
    with _holding:
        if (found := _held.get(uid)) is None:
            if len(_held) >= _HELD_SCANS:
                del _held[next(iter(_held))]
            volume = site.store.read_scan(scan)
            found = _held[uid] = volume, _step(volume)
            release = threading.Timer(_HELD_SECONDS, _release, [uid])
            release.daemon = True
            release.start()
        return found


def _release(uid: str) -> None:
    with _holding:
        _held.pop(uid, None)


def _step(volume: Volume) -> float:
    if volume.modality != "MR":
        return 1.0
    bright = np.abs(np.nan_to_num(volume.sparse(64).array.astype(float), posinf=0, neginf=0)).max()
    return float(bright) / _MR_BRIGHT or 1.0


def _stored(plane: Array, step: float) -> bytes:
    steps = np.rint(np.nan_to_num(plane / step)).clip(-(2**15), 2**15 - 1)
    return bytes(steps.astype("<i2").tobytes())


def _orientation(volume: Volume) -> list[float]:
    axes = (LPS_TO_RAS @ volume.affine)[:3, :2]
    return list((axes / np.linalg.norm(axes, axis=0)).T.ravel().tolist())


def _series(scan: Scan) -> dict[str, Any]:
    uid = _uid(scan)
    return {
        "StudyInstanceUID": uid,
        "SeriesInstanceUID": f"{uid}.0",
        "SeriesNumber": 1,
        "Modality": scan.modality,
        "PatientID": str(scan.info.get("PatientID") or scan.id),
    }


def _slice(volume: Volume, study: str, index: int) -> dict[str, Any]:
    place = LPS_TO_RAS[:3, :3] @ volume.to_mm(np.array([0, 0, index]))
    own = {"SOPInstanceUID": f"{study}.0.{index}", "InstanceNumber": index + 1}
    return _as_json(own | {"ImagePositionPatient": place.tolist()})


def _as_json(attributes: dict[str, Any]) -> dict[str, Any]:
    """DICOM's JSON (PS3.18 F.2) of values by their keywords."""
    from pydicom.datadict import dictionary_VR, tag_for_keyword

    return {
        f"{tag_for_keyword(keyword):08X}": {
            "vr": dictionary_VR(keyword),
            "Value": value if isinstance(value, list) else [value],
        }
        for keyword, value in attributes.items()
    }
