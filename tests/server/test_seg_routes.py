"""DICOM SEG in and out over HTTP, on a real archive."""

import io

import pydicom

from renal_core.phantom import Phantom
from tests.support.orthanc import running_orthanc, upload_scan
from tests.support.server import serving, wait_for


def test_a_drafts_seg_can_be_submitted_for_its_own_series_only(tmp_path):
    scan, _ = Phantom(shape=(180, 130, 44), spacing_mm=(2, 2, 4)).render()
    with running_orthanc(tmp_path / "orthanc") as orthanc:
        own, other = (upload_scan(orthanc, scan, p)[0].SeriesInstanceUID for p in ("p1", "p2"))
        with serving(orthanc.dicomweb_url, workspace=tmp_path / "workspace") as server:
            http = server.http
            wait_for(lambda: http.get("/datastore/").json()["total"] == 2)
            address = f"/infer/ct_kidney_tumor?image={own}&output="
            seg = http.post(address + "dicom_seg").raise_for_status().content
            assert pydicom.dcmread(io.BytesIO(seg)).Modality == "SEG"
            files = {"label": ("draft.dcm", seg)}
            assert http.put(f"/datastore/label?image={other}", files=files).status_code == 400
            saved = http.put(f"/datastore/label?image={own}", files=files).json()["measurements"]
            drafted = http.post(address + "json").json()
            assert saved["total_kidney_volume_ml"] == drafted["total_kidney_volume_ml"]
