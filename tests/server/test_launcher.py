"""The main job under the stock launcher, driven with MONAI Label's own client."""

import json

import nrrd
import numpy as np
import pytest
from monailabel.client import MONAILabelClient

import renal
from renal.live.packets import jpeg_of
from renal_core.formats.ultrasound_frames import Frame
from renal_core.formats.volumes import read_volume, write_volume
from renal_core.us_phantom import us_phantom
from tests.support.live import Live, header_of, next_packet
from tests.support.server import serving, wait_for

MODEL = "ct_kidney_tumor"


@pytest.fixture(scope="module")
def studies(tmp_path_factory, abdomen):
    folder = tmp_path_factory.mktemp("studies")
    for name in ("a", "b"):
        write_volume(abdomen[0], folder / f"{name}.nii.gz")
    (folder / "broken.nii.gz").write_bytes(b"not a scan")
    return folder


@pytest.fixture(scope="module")
def server(studies):
    with serving(studies, stock=True) as running:
        yield running


@pytest.fixture
def client(server, tmp_path):
    return MONAILabelClient(server.url, tmpdir=str(tmp_path), client_id="reader")


@pytest.fixture(scope="module")
def expected(studies):
    return renal.segment(studies / "a.nii.gz")


def test_info_suits_both_viewers(client):
    info = client.info()
    assert info["labels"] == ["kidney_right", "kidney_left", "tumor", "cyst"]
    assert "config" not in info
    assert info["models"][MODEL]["type"] == "segmentation"
    assert list(info["models"][MODEL]["labels"].values()) == [1, 2, 3, 4]
    assert info["models"]["measure"]["type"] == "others"
    assert info["datastore"]["total"] == 3


def test_slicer_gets_a_named_label_with_geometry(client, expected, tmp_path):
    path, params = client.infer(MODEL, "a", {"result_extension": ".nrrd", "result_dtype": "uint8"})
    label = read_volume(tmp_path / path)
    assert label.same_grid(expected.label)
    assert np.array_equal(label.array, expected.label.array)
    assert params["label_names"] == {"kidney_right": 1, "kidney_left": 2, "tumor": 3, "cyst": 4}
    assert params["kidneys"] == expected.measurements["kidneys"]


def test_ohif_gets_raw_bytes_in_the_scans_voxel_order(server, expected, tmp_path):
    params = {"result_extension": ".nrrd", "result_dtype": "uint8", "result_compress": False}
    reply = server.http.post(
        f"/infer/{MODEL}?image=a&output=image", data={"params": json.dumps(params)}
    )
    assert reply.content.partition(b"\n\n")[2] == expected.label.array.tobytes("F")
    (tmp_path / "reply.nrrd").write_bytes(reply.content)
    assert np.array_equal(nrrd.read(str(tmp_path / "reply.nrrd"))[0], expected.label.array)


def test_an_uploaded_scan_is_segmented(client, studies, expected):
    _, params = client.infer(MODEL, "", {}, file=str(studies / "a.nii.gz"))
    assert params["kidneys"] == expected.measurements["kidneys"]


def test_a_session_is_segmented_until_it_is_removed(client, server, studies, expected):
    session = client.create_session(str(studies / "a.nii.gz"))["session_id"]
    assert client.get_session(session)["expiry"] == 3600
    _, params = client.infer(MODEL, "local volume", {}, session_id=session)
    assert params["kidneys"] == expected.measurements["kidneys"]
    client.remove_session(session)
    assert server.http.post(f"/infer/{MODEL}?session_id={session}").status_code == 404


def test_batch_drafts_every_scan_and_names_the_one_that_failed(server, studies):
    assert server.http.post(f"/batch/infer/{MODEL}").json()["status"] == "RUNNING"
    job = wait_for(lambda: (j := server.http.get("/batch/infer").json())["end_ts"] and j, 200)
    assert job["status"] == "DONE"
    assert "NIfTI" in job["result"]["broken"]["error"]
    assert (studies / "labels/original/b.nii.gz").exists()
    assert server.http.post("/infer/measure?image=b").json()["label"]["tag"] == "original"


def test_a_saved_label_is_measured_afterwards(client, server, studies, abdomen, tmp_path):
    write_volume(abdomen[1], tmp_path / "label.nii.gz")
    saved = client.save_label("a", str(tmp_path / "label.nii.gz"))
    truth = renal.measure(tmp_path / "label.nii.gz", image=studies / "a.nii.gz")
    measured = server.http.post("/infer/measure?image=a").json()
    assert saved["measurements"]["kidneys"] == measured["kidneys"] == truth["kidneys"]
    assert measured["label"]["author"] == "reader"
    assert client.info()["datastore"]["completed"] == 1


@pytest.mark.parametrize(
    ("address", "params", "status", "cause"),
    [
        ("/infer/liver?image=a", "{}", 404, "unknown model 'liver'"),
        (f"/infer/{MODEL}?image=c", "{}", 404, "no scan with the id 'c'"),
        (f"/infer/{MODEL}", "{}", 400, "give an image id"),
        (f"/infer/{MODEL}?image=broken", "{}", 400, "NIfTI"),
        (f"/infer/{MODEL}?image=a", "{", 400, "bad params"),
        (f"/infer/{MODEL}?image=a", '{"result_extension": "/x"}', 400, "result_extension"),
        (f"/infer/{MODEL}?image=b", '{"save_label": true, "label_tag": "final"}', 400, "draft"),
        ("/infer/measure?image=broken", "{}", 404, "no label"),
    ],
)
def test_bad_requests_get_their_cause(server, address, params, status, cause):
    reply = server.http.post(address, data={"params": params})
    assert reply.status_code == status
    assert cause in reply.json()["detail"]


def test_a_path_is_not_an_image_id(server, studies):
    reply = server.http.post(f"/infer/{MODEL}", params={"image": str(studies / "a.nii.gz")})
    assert reply.status_code == 404


def test_no_temporary_file_is_left(server, studies):
    assert wait_for(lambda: not [p for p in (studies / ".renal/tmp").rglob("*") if p.is_file()], 5)


def test_live_ultrasound_works_under_the_launcher_too(server):
    live, frame = Live(server.url, server.http), us_phantom("coronal")[0]
    assert "Live ultrasound" in server.http.get("/live/").text
    with live.connect("main/watch") as viewer, live.pusher("main") as pusher:
        pusher.send(jpeg_of(Frame(frame)))
        assert header_of(next_packet(viewer))["kidney"]["view"] == "coronal"
