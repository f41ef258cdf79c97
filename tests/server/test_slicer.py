"""A real server, driven by the client code of Slicer's MONAI Label and Reviewer modules."""

import io
import time
import urllib.request
from pathlib import Path
from urllib.parse import quote_plus

import numpy as np
import pydicom
import pytest

from renal.server.accounts import Accounts, Role
from renal_core.formats.volumes import read_volume, write_volume
from renal_core.labels import Ct
from tests.support import orthanc, slicer
from tests.support.guarded import PASSWORD, small_case
from tests.support.server import serving, wait_for

SCAN, TRUTH = small_case()
MASKS = {structure.name: TRUTH.array == structure for structure in Ct}
pytestmark = pytest.mark.filterwarnings("ignore:The .warn. function")

EMPTY = np.zeros(SCAN.shape, bool)


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    write_volume(SCAN, folder / "scan.nii.gz")
    return folder


@pytest.fixture(scope="module")
def server(studies):
    with serving(studies, stock=True) as running:
        yield running


class Seats:
    """Where the annotator and the reviewer sit."""

    def __init__(self, url, keys, folder):
        self.url, self.keys, self.folder, self.token = url, keys, str(folder), None

    def annotator(self):
        """As the module does before each call."""
        client = slicer.MONAILabelClient(self.url, self.folder, "reader1")
        assert client.auth_enabled() == bool(self.keys)
        if self.keys:
            self.token = self.token or client.auth_token("reader1", PASSWORD)
            client.update_auth(self.token)
            assert client.auth_valid_token()
        return client

    def reviewer(self, name="reviewer"):
        controller = slicer.ImageDataController()
        assert controller.connectToMonaiServer(self.url + self.keys.get(name, ""))
        assert controller.initMetaDataProcessing()
        return controller


@pytest.fixture(scope="module", params=["no accounts", "accounts"])
def seats(request, server, studies, tmp_path_factory):
    accounts, keys = Accounts(studies / ".renal"), {}
    if request.param == "accounts":
        for name, role in zip(("reader1", "reviewer", "admin"), Role, strict=True):
            accounts.add(name, role, PASSWORD)
            keys[name] = f"/key/{accounts.new_key(name)}"
    yield Seats(server.url, keys, tmp_path_factory.mktemp("slicer"))
    accounts.path.unlink(missing_ok=True)


@pytest.fixture
def case(seats, studies):
    """The id of a scan that the annotator has just uploaded."""
    name = f"case é {time.monotonic_ns()}"
    return seats.annotator().upload_image(str(studies / "scan.nii.gz"), name)["image"]


def submit(seats, case, segments, path):
    label_info = slicer.export_labelmap(segments, SCAN, path.with_name("label.nii.gz"))
    if path.suffix == ".nrrd":
        slicer.save_segmentation(segments, SCAN, path)
    return seats.annotator().save_label(case, str(path), params={"label_info": label_info})


def stored(seats, case, tag="final"):
    return read_volume(Path(seats.annotator().download_label(case, tag))).array


def only(*structures):
    return np.where(np.isin(TRUTH.array, structures), TRUTH.array, 0)


def named(*names):
    return {name: MASKS.get(name, EMPTY) for name in names}


def download(address, path):
    """Slicer fetches scans without any token."""
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as reply:
        path.write_bytes(reply.read())
    return read_volume(path).array


def test_next_sample_is_downloaded_segmented_and_not_served_again(seats, case, tmp_path):
    strategy = next(iter(seats.annotator().info()["strategies"]))
    sample = seats.annotator().next_sample(strategy, {})
    address = f"{seats.url}/datastore/image?image={quote_plus(sample['id'])}"
    assert np.array_equal(download(address, tmp_path / sample["name"]), SCAN.array)
    options = {"result_extension": ".nrrd", "result_dtype": "uint8"}
    path, params = seats.annotator().infer("ct_kidney_tumor", sample["id"], options)
    assert read_volume(tmp_path / path).same_grid(SCAN)
    assert list(params["label_names"]) == list(MASKS)
    submit(seats, sample["id"], MASKS, tmp_path / "label.nii.gz")
    assert "final" in seats.annotator().datastore()["objects"][sample["id"]]["labels"]
    assert seats.annotator().next_sample(strategy, {}).get("id") != sample["id"]
    assert not seats.annotator().train_status(check_if_running=True)


def test_clicks_bring_back_a_mask_of_the_chosen_segment(seats, case, tmp_path):
    models = seats.annotator().info()["models"]
    model = next(name for name, entry in models.items() if entry["type"] == "deepgrow")
    point = np.argwhere(MASKS["tumor"]).mean(axis=0).round().astype(int).tolist()
    params = {"label": "tumor", "foreground": [point], "background": [], "reset_state": True}
    path, _ = seats.annotator().infer(model, case, params | {"result_extension": ".nrrd"})
    mask = read_volume(tmp_path / path)
    assert mask.same_grid(SCAN)
    assert mask.array[tuple(point)] == mask.array.max() == 1


@pytest.mark.parametrize("seats", ["accounts"], indirect=True)
def test_an_admin_starts_and_stops_training(seats):
    admin = slicer.MONAILabelClient(seats.url + seats.keys["admin"])
    model = next(iter(admin.info()["trainers"]))
    with pytest.raises(slicer.MONAILabelClientException) as refusal:
        seats.annotator().train_start(model, {})
    assert "admin role" in refusal.value.msg
    job = admin.train_start(model, {})
    assert seats.annotator().train_status()["id"] == job["id"]
    admin.train_stop()
    assert wait_for(lambda: not admin.train_status(check_if_running=True))


def test_a_local_volume_goes_through_a_session(seats, studies):
    client = seats.annotator()
    session = client.create_session(str(studies / "scan.nii.gz"))["session_id"]
    path, _ = client.infer("ct_kidney_tumor", "local volume", {}, session_id=session)
    assert read_volume(studies / path).same_grid(SCAN)
    assert client.get_session(session)["name"] == client.remove_session(session)["name"]


@pytest.mark.parametrize("file", ["label.nii.gz", "label.seg.nrrd"])
@pytest.mark.parametrize(
    ("segments", "expected"),
    [
        (named("cyst", "kidney_left", "kidney_right", "tumor"), TRUTH.array),
        ({"background": TRUTH.array == 0} | MASKS, TRUTH.array),
        ({"Background": TRUTH.array == 0} | MASKS, TRUTH.array),
        (MASKS | {"kidney_left": EMPTY, "tumor": EMPTY}, only(1, 4)),
        (named("kidney_right", "background_scribbles", "foreground_scribbles", "cyst"), only(1, 4)),
        ({"kidney": only(1, 2) > 0, "Segment_5": EMPTY, "Tumour": MASKS["tumor"]}, only(1, 2, 3)),
    ],
    ids=["order", "background", "Background", "empty", "scribbles", "spelling"],
)
def test_names_decide_the_values(seats, case, tmp_path, segments, expected, file):
    submit(seats, case, segments, tmp_path / file)
    assert np.array_equal(stored(seats, case), expected)


def test_a_lesion_wins_where_segments_overlap(seats, case, tmp_path):
    segments = named("tumor", "kidney_right", "cyst") | {"kidney_left": only(2, 3) > 0}
    submit(seats, case, segments, tmp_path / "label.seg.nrrd")
    assert np.array_equal(stored(seats, case), TRUTH.array)


def test_a_script_may_state_true_values_with_gaps(seats, case, tmp_path):
    path = tmp_path / "label.nii.gz"
    write_volume(TRUTH.with_array(only(1, 4)), path)
    label_info = [{"name": "kidney_right", "idx": 1}, {"name": "tumor", "idx": 4}]
    seats.annotator().save_label(case, str(path), params={"label_info": label_info})
    assert np.array_equal(stored(seats, case), np.minimum(only(1, 4), Ct.tumor))


@pytest.mark.parametrize(
    ("segments", "cause"),
    [
        ({"Segment_3": MASKS["cyst"]}, "unknown structure 'Segment_3'"),
        (named("background") | MASKS | {"kidney_right": EMPTY}, "ambiguous"),
    ],
)
def test_a_doubtful_label_is_refused_and_changes_nothing(seats, case, tmp_path, segments, cause):
    with pytest.raises(slicer.MONAILabelClientException) as refusal:
        submit(seats, case, segments, tmp_path / "label.nii.gz")
    assert cause in refusal.value.msg
    assert "final" not in seats.annotator().datastore()["objects"][case]["labels"]


def open_for_review(controller, case, tag, folder):
    entry = controller.getMapIdToImageData()[case]
    path = folder / entry.getSegmentationFileName()
    path.write_bytes(controller.reuqestSegmentation(case, tag).content)
    assert path.name.endswith(".seg.nrrd")
    return entry, slicer.load_segmentation(path)


def save_edit(controller, entry, segments, folder):
    tag = entry.getNewVersionName()
    entry.updateSegmentationMetaByVerionTag(tag=tag, approvedBy="reviewer")
    slicer.save_segmentation(segments, SCAN, folder / "edit.nrrd")
    params = entry.obtainUpdatedParams(tag)
    controller.saveLabelInMonaiServer(entry.getName(), folder / "edit.nrrd", tag, params)
    return tag


def judge(controller, entry, tag, status, comment=""):
    entry.updateSegmentationMetaByVerionTag(tag, status, "hard", "reviewer", comment)
    controller.updateLabelInfoOfAllVersionTags(entry, tag, "hard", entry.getMetaByVersionTag(tag))


def history(seats, server, case):
    address = f"{seats.keys.get('reviewer', '')}/datastore/label/history"
    return [
        v for v in server.http.get(address, params={"label": case}).json() if v["tag"] == "final"
    ]


def test_an_approved_edit_becomes_final_with_its_classes(seats, server, case, tmp_path):
    submit(seats, case, named("kidney_right", "cyst"), tmp_path / "label.nii.gz")
    controller = seats.reviewer()
    entry, segments = open_for_review(controller, case, "final", tmp_path)
    scan = download(controller.getDicomDownloadUri(case), tmp_path / entry.getFileName())
    assert np.array_equal(scan, SCAN.array)
    assert entry.getClientId() == "reader1"
    assert [name for name, mask in segments.items() if mask.any()] == ["kidney_right", "cyst"]
    judge(controller, entry, "final", "flagged", "a kidney is missing")
    time.sleep(1)  # The Reviewer's times are whole seconds.

    segments["kidney_left"] |= MASKS["kidney_left"]
    tag = save_edit(controller, entry, segments, tmp_path)
    assert np.array_equal(stored(seats, case, tag), only(1, 2, 4))
    assert np.array_equal(stored(seats, case), only(1, 4))

    judge(controller, entry, tag, "approved")
    assert np.array_equal(stored(seats, case), only(1, 2, 4))
    assert seats.reviewer().getMapIdToImageData()[case].getStatus() == "approved"
    judge(controller, entry, tag, "approved", "a comment makes no further version")
    first, second = history(seats, server, case)
    assert (first["author"], first["review"]["status"]) == ("reader1", "flagged")
    assert second["author"] == second["approval"]["by"] == "reviewer"
    assert (second["approval"]["tag"], second["approval"]["replaces"]) == (tag, first["version"])


def test_the_last_of_several_approvals_stays_approved(seats, server, case, tmp_path):
    submit(seats, case, MASKS, tmp_path / "label.nii.gz")
    controller = seats.reviewer()
    entry, _ = open_for_review(controller, case, "final", tmp_path)
    assert entry.getApprovedVersionTagElseReturnLatestVersion() == "final"
    for side in ("kidney_left", "kidney_right"):
        judge(controller, entry, save_edit(controller, entry, named(side), tmp_path), "approved")
    assert np.array_equal(stored(seats, case), only(Ct.kidney_right))
    assert history(seats, server, case)[-1]["review"]["status"] == "approved"


@pytest.mark.parametrize("seats", ["no accounts"], indirect=True)
def test_the_reviewer_selects_the_final_label_and_numbers_edits_on(seats, case, tmp_path):
    path, tags = tmp_path / "label.nii.gz", ["original", "final", "version_9", "version_10"]
    write_volume(TRUTH, path)
    for tag in reversed(tags):
        seats.annotator().save_label(case, str(path), tag=tag)
    assert seats.reviewer().getMapIdToImageData()[case].getVersionNames() == tags


def test_a_deleted_edit_leaves_the_final_label(seats, case, tmp_path):
    submit(seats, case, MASKS, tmp_path / "label.nii.gz")
    controller = seats.reviewer()
    entry, _ = open_for_review(controller, case, "", tmp_path)
    tag = save_edit(controller, entry, named("kidney_left"), tmp_path)
    assert controller.deleteLabelByVersionTag(case, tag)
    assert controller.getMapIdToImageData()[case].getVersionNames() == ["final"]
    assert np.array_equal(stored(seats, case), TRUTH.array)


@pytest.mark.parametrize("seats", ["accounts"], indirect=True)
def test_only_reviewers_review_and_under_their_own_name(seats, case, tmp_path):
    path, approved = tmp_path / "label.nii.gz", {"status": "approved", "approvedBy": "another"}
    submit(seats, case, MASKS, path)
    params, rest = {"segmentationMeta": approved}, seats.reviewer("reader1").monaiServerREST
    assert rest.updateLabelInfo(case, "final", params) == 403
    assert rest.saveLabel(case, path, "version_1", {}) == 403
    assert rest.deleteLabelByVersionTag(case, "final") == 403
    with pytest.raises(slicer.MONAILabelClientException):
        seats.annotator().save_label(case, str(path), params=dict(params))
    assert seats.reviewer().updateLabelInfo(case, "final", params)
    assert seats.reviewer().getMapIdToImageData()[case].getApprovedBy() == "reviewer"
    assert not slicer.ImageDataController().connectToMonaiServer(seats.url)


@pytest.mark.parametrize("seats", ["no accounts"], indirect=True)
def test_no_review_can_stop_the_reviewer_from_opening(seats, case, tmp_path):
    write_volume(TRUTH, tmp_path / "label.nii.gz")
    seats.annotator().save_label(case, str(tmp_path / "label.nii.gz"), tag="second_read")
    params = {"segmentationMeta": {"status": "approved"}}
    assert seats.reviewer().monaiServerREST.updateLabelInfo(case, "second_read", params) == 400
    assert seats.reviewer().getMapIdToImageData()[case].getVersionNames() == ["second_read"]


def test_an_approved_edit_reaches_the_archive(tmp_path):
    with orthanc.running_orthanc(tmp_path / "orthanc") as archive:
        case = orthanc.upload_scan(archive, SCAN)[0].SeriesInstanceUID
        with serving(archive.dicomweb_url, workspace=tmp_path / "workspace") as running:
            seats = Seats(running.url, {}, tmp_path)
            wait_for(lambda: case in seats.annotator().datastore()["objects"])
            submit(seats, case, named("kidney_right", "cyst"), tmp_path / "label.nii.gz")
            controller = seats.reviewer()
            entry, segments = open_for_review(controller, case, "final", tmp_path)
            segments["kidney_left"] |= MASKS["kidney_left"]
            judge(controller, entry, save_edit(controller, entry, segments, tmp_path), "approved")
            assert np.array_equal(stored(seats, case), only(1, 2, 4))
            wait_for(lambda: not seats.annotator().info()["datastore"]["pending"], 180)
        segs = [pydicom.dcmread(io.BytesIO(seg)) for seg in orthanc.stored(archive, Modality="SEG")]
        assert max(len(seg.SegmentSequence) for seg in segs) == 3
