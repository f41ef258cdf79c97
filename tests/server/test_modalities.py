"""One server on a folder of CT, MR, ultrasound and a tile."""

import io
import json

import numpy as np
import pytest
from PIL import Image

from renal.scans import BY_MODALITY
from renal_core.formats.volumes import read_volume, write_volume
from renal_core.labels import PALETTE
from renal_core.models import MODELS
from renal_core.pictures import frames_of
from tests.support.modalities import MODALITY_OF, case, mixed_folder, write_case
from tests.support.server import serving
from tests.support.ultrasound import write_dicom, write_video


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    return mixed_folder(tmp_path_factory.mktemp("studies"))


@pytest.fixture(scope="module")
def http(studies, tmp_path_factory):
    table = tmp_path_factory.mktemp("table") / "patients.csv"
    table.write_text("id,age,height\nmr,40,175\n")
    with serving(studies, um_per_px=1, patients=table) as server:
        assert server.http.post("/scoring/?run_sync=true").json() == {"scored": 4}
        yield server.http


def params(**fields):
    return {"params": json.dumps(fields)}


def test_info_lists_each_model_with_its_own_labels_and_colours(http):
    models = http.get("/info/").json()["models"]
    assert next(iter(models)) == "auto"
    assert [name for name in models if name.endswith("_clicks")] == ["ct_kidney_tumor_clicks"]
    for name, model in MODELS.items():
        assert models[name]["labels"] == model.labels and models[name]["version"]
        assert models[name]["colors"] == {x: list(PALETTE[x]) for x in model.labels}


@pytest.mark.parametrize("name", MODALITY_OF)
def test_each_scan_is_drafted_ranked_and_served_for_its_own_model(http, name):
    model = BY_MODALITY[MODALITY_OF[name]]
    figures = http.post(f"/infer/auto?image={name}&output=json").json()
    assert (figures["model"], figures["label_names"]) == (model.name, model.labels)
    assert f"thumbnail?image={name}&" in http.get("/").text
    thumbnail = Image.open(io.BytesIO(http.get(f"/worklist/thumbnail?image={name}").content))
    assert thumbnail.size == (160, 160)
    assert http.post(f"/infer/uncertainty?image={name}&output=image").status_code == 200
    served = http.post("/activelearning/varied", json={"model": model.name}).json()
    assert (served["id"], served["uncertainty"]) == (name, figures["uncertainty"])
    http.post(f"/activelearning/release?image={name}")


@pytest.mark.parametrize(
    ("route", "cause"),
    [
        ("ct_kidney_tumor?image=mr", "this is MR"),
        ("mr_kidney_liver?image=ct", "this is CT"),
        ("us_kidney?image=tile", "this is SM"),
        ("ct_kidney_tumor_clicks?image=mr", "this is MR"),
        ("mr_kidney_liver_clicks?image=mr", "only CT"),
    ],
)
def test_the_wrong_model_is_refused(http, route, cause):
    reply = http.post(f"/infer/{route}")
    assert reply.status_code == 400 and cause in reply.json()["detail"]


def test_age_and_height_come_from_the_request_or_else_the_table(http):
    route = "/infer/mr_kidney_liver?image=mr&output=json"
    by_table, typed = http.post(route).json(), http.post(route, data=params(age=20)).json()
    assert (by_table["age_years"], by_table["height_m"]) == (40, 1.75) and by_table["mayo_class"]
    assert (typed["age_years"], typed["height_m"]) == (20, 1.75)


def test_an_uploaded_picture_gives_a_png_and_millimetres_only_with_a_scale(http, studies):
    def infer(output, **fields):
        files = {"file": ("a.png", (studies / "frame.png").read_bytes())}
        return http.post(f"/infer/auto?output={output}", files=files, data=params(**fields))

    assert Image.open(io.BytesIO(infer("image").content)).size == (320, 240)
    assert infer("json").json()["mm_per_px"] is None
    assert infer("json", mm_per_px=0.5).json()["mm_per_px"] == [0.5, 0.5]


def test_pictures_and_clips_can_be_added_fetched_and_labelled(http, studies, tmp_path):
    frame, truth = frames_of(case("frame")[0])[0], case("frame")[1]
    files = (
        write_case(tmp_path / "still.jpg", "frame"),
        write_dicom(tmp_path / "exam.dcm", [frame]),
        write_video(tmp_path / "clip.mp4", [frame] * 2),
    )
    for path in files:
        added = http.put("/datastore/image", files={"file": (path.name, path.read_bytes())})
        assert added.json() == {"image": path.stem}
        name = http.get(f"/datastore/image/info?image={path.stem}").json()["name"]
        (tmp_path / name).write_bytes(http.get(f"/datastore/image?image={path.stem}").content)
        scan = read_volume(tmp_path / name)
        label = scan.with_array(truth.array.repeat(scan.shape[2], axis=2))
        write_volume(label, tmp_path / "label.nii.gz")
        sent = {"label": ("label.nii.gz", (tmp_path / "label.nii.gz").read_bytes())}
        saved = http.put(f"/datastore/label?image={path.stem}", files=sent).json()
        assert saved["measurements"]["kidney"]["long_axis_px"] > 50
    fetched = http.get("/datastore/label?label=still&format=png").content
    assert np.array_equal(Image.open(io.BytesIO(fetched)), frames_of(truth)[0])
    finals = {path.name for path in (studies / "labels/final").glob("[!.]*")}
    assert finals >= {"still.png", "exam.png", "clip.nii.gz"}


def test_a_scale_in_a_pictures_info_is_checked_and_renews_its_draft(http):
    def set_scale(value):
        info = {"info": json.dumps({"mm_per_px": value})}
        return http.put("/datastore/image/info?image=frame", data=info).status_code

    assert [set_scale(value) for value in ("wide", 0, 0.4)] == [400, 400, 200]
    assert http.post("/infer/auto?image=frame&output=json").json()["mm_per_px"] == [0.4, 0.4]
    assert set_scale(None) == 200


def test_names_decide_an_mr_labels_values(http, tmp_path):
    truth = case("mr")[1]
    voxels = np.array([0, 3, 2, 1], np.uint8)[truth.array].tobytes("F")

    def submit(*names):
        return http.put(
            "/datastore/label?image=mr&tag=reader1",
            files={"label": ("label.bin", voxels)},
            data=params(label_info=[{"name": name} for name in names]),
        )

    assert "unknown structure 'tumor'" in submit("tumor", "kidney_left", "kidney_right").text
    figures = submit("Liver", "Left Kidney", "Right Kidney").json()["measurements"]
    liver_ml = (truth.array == 3).sum() * truth.voxel_ml
    assert figures["liver"]["volume_ml"] == pytest.approx(liver_ml, 1e-3) and figures["mayo_class"]
    assert (
        b"Name:=liver" in http.get("/datastore/label?label=mr&tag=reader1&format=seg.nrrd").content
    )
