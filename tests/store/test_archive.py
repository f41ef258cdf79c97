"""Against a real Orthanc, directly and through a gateway that misbehaves."""

import asyncio
import base64
from datetime import datetime, timedelta
from io import BytesIO

import httpx
import numpy as np
import pydicom
import pytest

from renal_core.errors import GeometryError, LabelError, UnavailableError
from renal_core.formats.ct_series import ct_series
from tests.support.dicom import (
    compress,
    foreign_seg,
    multi_frame,
    same_series,
    small_case,
    violations,
    write_files,
)
from tests.support.gateway import gateway_to
from tests.support.orthanc import running_orthanc, stored, upload_scan

SCAN, LABEL = small_case()
THIN = SCAN.crop((slice(None), slice(None), slice(0, 3)))
MASKS = {
    "tumor": LABEL.array == 3,
    "kidney": np.isin(LABEL.array, (1, 2)),
    "cyst": LABEL.array == 4,
}


@pytest.fixture
def gateway(orthanc):
    with gateway_to(orthanc) as gateway:
        yield gateway


def save(store, scan=None, label=LABEL):
    return store.save_label(scan or store.scans()[0], label, tag="final", author="reader1", info={})


def final(store, scan=None):
    return store.read_label(store.label(scan or store.scans()[0], "final")).array


def modalities(orthanc):
    return sorted(pydicom.dcmread(BytesIO(file)).Modality for file in stored(orthanc, Modality="*"))


@pytest.mark.parametrize("page", [None, 2], ids=["Orthanc", "plain DICOMweb in pages of two"])
def test_only_scans_are_cases_and_each_has_its_modality(opened, orthanc, gateway, page):
    gateway.plain_page = page
    scout = ["ORIGINAL", "PRIMARY", "LOCALIZER"]
    for patient, attributes in {
        "ct": {},
        "mr": {"Modality": "MR", "SOPClassUID": pydicom.uid.MRImageStorage},
        "us": {"Modality": "US", "SOPClassUID": pydicom.uid.UltrasoundImageStorage},
        "scout": {"ImageType": scout},
        "dose screen": {"SOPClassUID": pydicom.uid.SecondaryCaptureImageStorage},
        "dose report": {"Modality": "SR", "SOPClassUID": pydicom.uid.XRayRadiationDoseSRStorage},
    }.items():
        upload_scan(orthanc, THIN, patient, **attributes)
    headed = ct_series(THIN, "headed by a scout")
    headed[0].ImageType = scout
    orthanc.upload([*headed, multi_frame(ct_series(THIN, "enhanced")), ct_series(THIN, "one")[0]])
    store = opened(gateway)
    scans = {scan.info["PatientID"]: scan for scan in store.scans()}
    assert {patient: scan.modality for patient, scan in scans.items()} == {
        "ct": "CT", "mr": "MR", "us": "US", "headed by a scout": "CT", "enhanced": "CT",
    }  # fmt: skip
    assert store.read_scan(scans["mr"]).modality == "MR"
    assert np.array_equal(store.read_scan(scans["enhanced"]).array, THIN.array)
    assert store.read_scan(scans["us"]).shape == (*THIN.shape[:2], 1)


def test_the_whole_loop_on_a_plain_dicomweb_server(opened, orthanc, gateway):
    gateway.plain_page = 1
    store = opened(gateway)
    upload_scan(orthanc, SCAN)
    store.sync()
    save(store)
    store.sync()
    assert np.array_equal(final(opened(gateway)), LABEL.array)
    store.withdraw(store.scans()[0], "final")
    store.sync()
    assert opened(gateway).status()["completed"] == 0


def test_a_seg_and_a_report_that_are_valid_arrive_once(opened, orthanc, tmp_path):
    upload_scan(orthanc, SCAN)
    store = opened(orthanc)
    saved = save(store)
    store.sync()
    # As after a crash between sending and noting that it was sent.
    store.workspace.set_label(saved.version, pending=True, reference=None)
    store.sync()
    assert modalities(orthanc) == ["CT"] * 20 + ["SEG", "SR"]
    assert [x.pending for x in store.history(store.scans()[0])] == [False]
    for kind in ("SEG", "SR"):
        (tmp_path / kind).write_bytes(stored(orthanc, Modality=kind)[0])
        assert violations(tmp_path / kind) == []


def test_the_feed_brings_changes_without_searching_everything(opened, orthanc, gateway):
    upload_scan(orthanc, THIN, "first")
    first = opened(gateway)
    gateway.requests.clear()
    upload_scan(orthanc, THIN, "second")
    store = opened(gateway, first.workspace.path)
    assert store.status()["total"] == 2
    assert not [request for request in gateway.requests if "Modality=" in request]
    orthanc.http.delete(f"/series/{orthanc.http.get('/series').json()[0]}")
    store.sync()
    assert store.status()["total"] == 1


def test_a_series_is_not_served_while_it_arrives(opened, orthanc, monkeypatch):
    store, datasets = opened(orthanc), ct_series(SCAN)
    monkeypatch.setattr("renal.store.orthanc_feed.QUIET_SECONDS", 600)
    orthanc.upload(datasets[:5])
    store.sync()
    assert store.scans() == []
    orthanc.upload(datasets[5:])
    monkeypatch.setattr("renal.store.orthanc_feed.QUIET_SECONDS", 0)
    store.sync()
    assert store.read_scan(store.scans()[0]).shape == SCAN.shape


def test_a_label_follows_its_scan_when_more_slices_come(opened, orthanc):
    datasets = ct_series(SCAN)
    orthanc.upload(datasets[2:])
    store = opened(orthanc)
    save(store, label=LABEL.crop((slice(None), slice(None), slice(2, None))))
    orthanc.upload(datasets[:2])
    store.sync()
    assert np.array_equal(final(store), LABEL.array)
    assert np.array_equal(final(opened(orthanc)), LABEL.array)


def test_a_missing_slice_is_refused_until_it_comes(opened, orthanc):
    datasets = ct_series(SCAN)
    orthanc.upload(datasets[:7] + datasets[8:])
    store = opened(orthanc)
    with pytest.raises(GeometryError, match="a slice is missing"):
        store.read_scan(store.scans()[0])
    assert not list(store.workspace.path.glob("tmp/*"))
    orthanc.upload(datasets[7:8])
    store.sync()
    assert np.array_equal(store.read_scan(store.scans()[0]).array, SCAN.array)


def test_a_jpeg_2000_series_that_orthanc_cannot_decode(opened, orthanc, tmp_path):
    for path in write_files(ct_series(THIN), tmp_path):
        compress(path, "JPEG2000Lossless")
        orthanc.http.post("/instances", content=path.read_bytes())
    store = opened(orthanc)
    assert np.array_equal(store.read_scan(store.scans()[0]).array, THIN.array)


def test_two_phases_are_two_cases_with_labels_of_their_own(opened, orthanc):
    first = upload_scan(orthanc, SCAN)
    later = upload_scan(
        orthanc, SCAN.with_array(SCAN.array + 9), AcquisitionNumber=2, **same_series(first)
    )
    store = opened(orthanc)
    assert np.array_equal(store.read_scan(store.scans()[0]).array, SCAN.array)
    store.sync()
    one, two = store.scans()
    assert two.id == f"{one.id}_2"
    assert np.array_equal(store.read_scan(two).array, SCAN.array + 9)
    save(store, two)
    store.sync()
    fresh = opened(orthanc)
    assert [label.scan for label in fresh.labels()] == [two.id]
    assert np.array_equal(final(fresh, two), LABEL.array)
    # Another tool's SEG does not say which phase it is of, until the series has been read.
    orthanc.upload([foreign_seg(later, MASKS)])
    fresh = opened(orthanc)
    with pytest.raises(LabelError, match="another phase"):
        final(fresh, one)
    fresh.sync()
    assert [scan.id for scan in fresh.scans(labelled=True)] == [two.id]


def test_a_phase_that_comes_later_does_not_take_over_the_id(opened, orthanc):
    first = upload_scan(orthanc, THIN, AcquisitionNumber=2)
    store = opened(orthanc)
    store.read_scan(store.scans()[0])
    upload_scan(orthanc, THIN.with_array(THIN.array + 9), **same_series(first))
    store.sync()
    assert np.array_equal(store.read_scan(store.scans()[0]).array, THIN.array)


def test_which_segs_of_other_tools_are_final(opened, orthanc):
    read, drafted, liver = (upload_scan(orthanc, SCAN, x) for x in ("read", "drafted", "liver"))
    upload_scan(orthanc, SCAN, "read", StudyInstanceUID=read[0].StudyInstanceUID)
    orthanc.upload(
        [
            foreign_seg(read, MASKS),
            foreign_seg(drafted, MASKS, algorithm="AUTOMATIC"),
            foreign_seg(liver, {"Liver": MASKS["kidney"], "Mass": MASKS["tumor"]}),
        ]
    )
    store = opened(orthanc)
    assert store.status()["label_tags"] == {"final": 1, "original": 1}
    (scan,) = store.scans(labelled=True)
    assert (scan.id, store.label(scan, "final").author) == (read[0].SeriesInstanceUID, "reader9")
    assert np.array_equal(final(store, scan), LABEL.array)


def test_the_latest_seg_counts_whoever_wrote_it(opened, orthanc):
    series = upload_scan(orthanc, SCAN)
    store = opened(orthanc)
    save(store, label=LABEL.with_array(LABEL.array * 0))
    store.sync()
    later, earlier = foreign_seg(series, MASKS), foreign_seg(series, {"kidney": MASKS["kidney"]})
    earlier.ContentDate = f"{datetime.now() - timedelta(days=2):%Y%m%d}"
    # Viewers copy attributes from the SEG that they loaded.
    later.ImageComments = pydicom.dcmread(BytesIO(stored(orthanc, Modality="SEG")[0])).ImageComments
    orthanc.upload([later, earlier])
    store.sync()
    for each in (store, opened(orthanc)):
        assert np.array_equal(final(each), LABEL.array)


def test_a_long_name_of_an_author_comes_back(opened, orthanc):
    upload_scan(orthanc, SCAN)
    store, author = opened(orthanc), "reader " + "é腎" * 96
    store.save_label(store.scans()[0], LABEL, tag="final", author=author, info={})
    store.sync()
    assert opened(orthanc).labels()[0].author == author


def test_a_label_is_kept_while_orthanc_is_down_and_sent_later(opened, tmp_path):
    with running_orthanc(tmp_path) as orthanc:
        upload_scan(orthanc, SCAN)
        workspace = opened(orthanc).workspace.path
    store = opened(orthanc, workspace)
    save(store, label=LABEL.with_array(LABEL.array * 0))
    store.withdraw(store.scans()[0], "final")
    assert save(store).pending
    store.sync()
    status = store.status()
    assert (status["completed"], status["pending"]) == (1, 2)
    assert "cannot reach the archive" in status["problem"]
    with running_orthanc(tmp_path, orthanc.port):
        store.sync()
        assert (store.status()["pending"], store.status()["problem"]) == (0, None)
        fresh = opened(orthanc)
        assert [label.withdrawn for label in fresh.history(fresh.scans()[0])] == [True, False]
        assert np.array_equal(final(fresh), LABEL.array)


@pytest.mark.parametrize(("fault", "said"), [("swallow", "does not hold it"), ("refuse", "500")])
def test_a_label_that_was_not_stored_is_kept_for_retry(opened, orthanc, gateway, fault, said):
    upload_scan(orthanc, SCAN)
    store, gateway.fault = opened(gateway), fault
    save(store)
    store.sync()
    assert store.labels()[0].pending
    assert said in store.labels()[0].problem
    assert said in store.status()["problem"]
    gateway.fault = None
    store.sync()
    assert np.array_equal(final(opened(orthanc)), LABEL.array)


def test_an_archive_that_stalls_times_out(opened, orthanc, gateway, monkeypatch):
    upload_scan(orthanc, SCAN)
    store, gateway.fault = opened(gateway), "stall"
    store.backend.web.http.timeout = httpx.Timeout(0.3)
    with pytest.raises(UnavailableError, match="timed out"):
        store.read_scan(store.scans()[0])
    gateway.requests.clear()
    save(store)
    assert gateway.requests == []
    store.sync()
    assert "timed out" in store.status()["problem"]
    assert store.status()["total"] == 1


def test_a_download_that_breaks_off_is_not_a_shorter_scan(opened, orthanc, gateway):
    upload_scan(orthanc, SCAN)
    store, gateway.fault = opened(gateway), "break off"
    with pytest.raises(UnavailableError, match="broke off"):
        store.read_scan(store.scans()[0])


def test_a_seg_that_cannot_be_read_now_hides_nothing_and_is_tried_again(
    opened, orthanc, gateway, monkeypatch
):
    monkeypatch.setattr("renal.store.archive_index.RETRY_SECONDS", 0)
    orthanc.upload([foreign_seg(upload_scan(orthanc, SCAN), MASKS)])
    gateway.fault = "no metadata"
    store = opened(gateway)
    assert (store.status()["total"], store.status()["completed"]) == (1, 0)
    gateway.fault = None
    store.sync()
    assert store.status()["completed"] == 1


def test_credentials_are_used_and_never_shown(opened, orthanc, gateway, monkeypatch):
    upload_scan(orthanc, THIN)
    gateway.authorization = "Basic " + base64.b64encode(b"reader1:s@cret").decode()
    monkeypatch.setenv("HTTP_PROXY", gateway.dicomweb_url)
    refused = opened(gateway.dicomweb_url.replace("//", "//reader1:wrong@")).status()["problem"]
    assert "refused access" in refused
    assert "wrong" not in refused
    assert opened(gateway.dicomweb_url.replace("//", "//reader1:s%40cret@")).status()["total"] == 1
    monkeypatch.setenv("MONAI_LABEL_DICOMWEB_USERNAME", "reader1")
    monkeypatch.setenv("MONAI_LABEL_DICOMWEB_PASSWORD", "s@cret")
    assert opened(gateway).status()["total"] == 1
    assert not [request for request in gateway.requests if "http://" in request]


def test_an_address_that_is_not_dicomweb_says_so(opened, orthanc):
    for address in (orthanc.url, f"{orthanc.url}/wrong"):
        assert "DICOMweb" in opened(address).status()["problem"]


def test_the_scan_cache_is_bounded(opened, orthanc, monkeypatch):
    monkeypatch.setenv("RENAL_CACHE_GB", "0.00015")
    for _ in range(4):
        upload_scan(orthanc, SCAN)
    store = opened(orthanc)
    for scan in store.scans() * 2:
        assert np.array_equal(store.read_scan(scan, keep=False).array, SCAN.array)
        assert sum(x.stat().st_size for x in store.workspace.path.glob("scans/*.gz")) <= 150_000
    assert not list(store.workspace.path.glob("tmp/*"))


def test_a_connection_that_the_archive_has_just_closed_is_no_outage(opened, orthanc, gateway):
    async def relayed(web):
        client = httpx.AsyncClient(base_url=web.url, **web.options)
        return (await client.get("series")).status_code

    upload_scan(orthanc, SCAN)
    store = opened(gateway)
    gateway.hang_ups = 1
    assert np.array_equal(store.read_scan(store.scans()[0]).array, SCAN.array)
    gateway.hang_ups = 1
    assert asyncio.run(relayed(store.backend.web)) == 200
